#include "engine/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/paths.h"
#include "base/text.h"
#include "engine/libvirt/engine.h"
#include "guest_protocol.h"
#include "jail/jail.h"

#define GROUP_BYTES ((uint64_t)GUEST_GROUP_BLOCKS * GUEST_BLOCK_SIZE)
#define GROUP_OVERHEAD (4 * MIB) /* its inode table and bitmaps, and ext4's reserve */
#define VHOST_SOCKETS (VMM_FD_FIRST_PORT - VMM_FD_FIRST_VHOST)

static int size_disk(struct vmm_config *config, const struct guest_parts *parts, struct error *err)
{
    const struct plan *plan = parts->plan;
    struct stat image;
    if (fstat(parts->image, &image) < 0)
        return fail_errno(err, "measure the image");
    uint64_t usable = GROUP_BYTES - GROUP_OVERHEAD;
    uint64_t groups = round_up((uint64_t)image.st_size + plan->disk, usable) / usable;
    if (groups > GUEST_GROUPS_MAX)
        return fail(err, "the image and --disk together are more than %s. Lower --disk",
                    text_size(GUEST_GROUPS_MAX * usable).text);
    config->disk_limit = groups * GROUP_BYTES;
    snprintf(config->kernel_arguments, sizeof config->kernel_arguments,
             "%s panic=-1 page_reporting.page_reporting_order=9 " GUEST_DISK_GROUPS "=%" PRIu64
             " " GUEST_DISK_FREE "=%" PRIu64,
             plan->verbose ? "loglevel=7" : "quiet", groups, plan->disk);
    return 0;
}

static int configure(struct vmm_config *config, const struct engine *engine,
                     const struct guest_parts *parts, struct error *err)
{
    config->cpus = (uint32_t)parts->plan->cpus;
    config->memory = parts->plan->memory;
    config->port_count = (uint32_t)parts->port_count;
    config->has_workspace = parts->plan->workspace != NULL;
    config->has_extra = parts->extra >= 0;
    config->has_template = parts->template_file >= 0;
    text_copy(config->qemu, sizeof config->qemu, engine->qemu ? engine->qemu : "");
    text_copy(config->stage, sizeof config->stage, parts->stage ? parts->stage : "");
    if (parts->fuse) {
        text_copy(config->workspace, sizeof config->workspace, parts->plan->workspace);
        config->fuse = *parts->fuse;
    }
    return size_disk(config, parts, err);
}

int guest_open_layer(int folder, struct error *err)
{
    int fd = openat(folder, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;
    error_set_errno(err, "create the guest's disk as a nameless file in the state folder");
    return fail_advise(err, "Set XDG_STATE_HOME to a folder with room on a local file system");
}

/* `fds` has all but the standard streams and the control socket filled in. */
static int spawn(struct guest *guest, int *fds, size_t count, int console, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(VMM_PROGRAM, err);
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (!path)
        return -1;
    if (message_pair(&ours, &theirs) < 0)
        return fail_errno(err, "make the VMM's control socket");
    fds[STDOUT_FILENO] = fds[STDERR_FILENO] = console;
    fds[VMM_FD_CONTROL] = theirs;
    struct process_spec spec = {
        .path = path, .argv = (char *[]){VMM_PROGRAM, NULL}, .fds = fds, .fd_count = count};
    if (jail_spawn(&spec, false, &guest->processes[guest->count], err) < 0)
        return -1;
    guest->controls[guest->count++] = take_fd(&ours);
    return 0;
}

/* QEMU gets its ends of the device sockets, and none of the run's files. */
static int spawn_with_qemu(struct guest *guest, int *fds, size_t count, int console,
                           struct error *err)
{
    int qemu_fds[VMM_FD_FIRST_PORT];
    AUTO_FDS struct message_fds sockets = {0};
    memset(qemu_fds, -1, sizeof qemu_fds);
    for (int i = 0; i < VHOST_SOCKETS; i++, sockets.count += 2) {
        int *pair = &sockets.fds[sockets.count];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
            return fail_errno(err, "make a socket for QEMU");
        fds[VMM_FD_FIRST_VHOST + i] = pair[0];
        qemu_fds[VMM_FD_FIRST_VHOST + i] = pair[1];
    }
    if (spawn(guest, fds, count, console, err) < 0)
        return -1;
    return spawn(guest, qemu_fds, ARRAY_SIZE(qemu_fds), console, err);
}

static int spawn_in_mode(struct guest *guest, enum vmm_mode mode, const struct engine *engine,
                         const struct guest_parts *parts, struct error *err)
{
    int fds[PROCESS_FDS_MAX], console[2];
    *guest = (struct guest){.console = -1, .config.mode = mode};
    if (configure(&guest->config, engine, parts, err) < 0)
        return -1;
    AUTO_CLOSE int layer = guest_open_layer(parts->folder, err);
    if (layer < 0)
        return -1;
    if (pipe2(console, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe for the guest's log");
    AUTO_CLOSE int console_writer = console[1];
    guest->console = console[0];
    set_nonblocking(guest->console);

    memset(fds, -1, sizeof fds);
    fds[VMM_FD_KVM] = engine->kvm;
    fds[VMM_FD_IMAGE] = parts->image;
    fds[VMM_FD_LAYER] = layer;
    fds[VMM_FD_TEMPLATE] = parts->template_file;
    fds[VMM_FD_EXTRA] = parts->extra;
    for (size_t i = 0; i < parts->port_count; i++)
        fds[VMM_FD_FIRST_PORT + i] = parts->ports[i];
    size_t count = VMM_FD_FIRST_PORT + parts->port_count;
    if (engine->name == ENGINE_QEMU)
        return spawn_with_qemu(guest, fds, count, console_writer, err);
    if (spawn(guest, fds, count, console_writer, err) < 0)
        return -1;
    return engine->name == ENGINE_LIBVIRT
               ? managed_spawn(guest, engine, parts->id, console_writer, err)
               : 0;
}

int guest_spawn(struct guest *guest, const struct engine *engine, const struct guest_parts *parts,
                struct error *err)
{
    return spawn_in_mode(guest, engine->name == ENGINE_KVM ? VMM_KVM : VMM_DEVICES, engine, parts,
                         err);
}

int guest_spawn_for_template(struct guest *guest, const struct engine *engine,
                             const struct guest_parts *parts, struct error *err)
{
    return spawn_in_mode(guest, VMM_TEMPLATE, engine, parts, err);
}

int guest_release(struct guest *guest, struct error *err)
{
    struct vmm_config *config = &guest->config;
    if (guest->managed)
        return managed_start(guest, err);
    for (size_t i = 0; i < guest->count; i++) {
        if (i > 0)
            config->mode = VMM_QEMU;
        if (message_send(guest->controls[i], config, sizeof *config, NULL, 0) < 0)
            return fail_errno(err, "configure the VMM");
    }
    return 0;
}

int guest_resume(struct guest *guest, struct error *err)
{
    return managed_resume(guest, err);
}

int guest_next_event(struct guest *guest, size_t process, struct vmm_event *event)
{
    AUTO_FDS struct message_fds fds = {0};
    *event = (struct vmm_event){0};
    ssize_t size =
        message_receive(guest->controls[process], event, sizeof *event, &fds, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -1;
    event->kind[sizeof event->kind - 1] = event->text[sizeof event->text - 1] = '\0';
    /* A VMM that a guest has taken over must not name a process for the switch, nor its reason. */
    if (event->type >= VMM_QEMU_STARTED && !(guest->managed && process == GUEST_LIBVIRT))
        *event = (struct vmm_event){VMM_FAULT, "device", "the VMM sent a misshapen message"};
    if (event->type == VMM_QEMU_STARTED)
        managed_take_qemu(guest, &fds);
    return 1;
}

const char *guest_process_name(const struct guest *guest, pid_t pid)
{
    for (size_t i = 0; i < guest->count; i++)
        if (guest->processes[i].pid == pid)
            return i == GUEST_VMM ? "the VMM" : guest->managed ? "libvirt's client" : "QEMU";
    return NULL;
}

void guest_close(struct guest *guest)
{
    while (guest->count > 0)
        close_fd(&guest->controls[--guest->count]);
    close_fd(&guest->console);
    managed_close(guest);
}

int guest_try_jail(struct error *err)
{
    AUTO_FREE struct guest *guest = malloc(sizeof *guest);
    int fds[VMM_FD_CONTROL + 1] = {-1};
    if (!guest)
        return fail_memory(err);
    *guest = (struct guest){.console = -1, .config.mode = VMM_TRY_JAIL};
    if (spawn(guest, fds, ARRAY_SIZE(fds), -1, err) < 0)
        return -1;
    if (guest_release(guest, err) < 0)
        process_signal(guest->processes[0].pidfd, SIGKILL);
    int status = process_wait(&guest->processes[0]);
    struct vmm_event event;
    if (guest_next_event(guest, GUEST_VMM, &event) > 0)
        error_set(err, "%s", event.text);
    else
        error_set(err, "the VMM ended with status %d. Build or install scant again", status);
    guest_close(guest);
    return status == 0 ? 0 : -1;
}
