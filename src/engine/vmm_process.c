/* Starting one scant-vmm and talking to it, whatever it is for. */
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
#include "base/paths.h"
#include "base/text.h"
#include "engine/internal.h"
#include "guest_protocol.h"
#include "jail/jail.h"

#define GROUP_BYTES ((uint64_t)GUEST_GROUP_BLOCKS * GUEST_BLOCK_SIZE)
#define GROUP_OVERHEAD (4 * MIB) /* its inode table and bitmaps, and ext4's reserve */

static int size_disk(struct vmm_config *config, const struct plan *plan, int file,
                     struct error *err)
{
    struct stat image;
    if (fstat(file, &image) < 0)
        return fail_errno(err, "measure the image");
    uint64_t usable = GROUP_BYTES - GROUP_OVERHEAD;
    uint64_t groups = round_up((uint64_t)image.st_size + plan->disk, usable) / usable;
    if (groups > GUEST_GROUPS_MAX)
        return fail(err, "the image and --disk together are more than %s. Lower --disk",
                    text_size(GUEST_GROUPS_MAX * usable).text);
    config->disk_limit = groups * GROUP_BYTES;
    snprintf(config->kernel_arguments, sizeof config->kernel_arguments,
             "%s panic=-1 page_reporting.page_reporting_order=9 " GUEST_DISK_GROUPS "=%" PRIu64
             " " GUEST_DISK_FREE "=%" PRIu64 "%s%s",
             plan->verbose ? "loglevel=7" : "", groups, plan->disk,
             config->mode == VMM_TEMPLATE ? " " GUEST_FOR_TEMPLATE "=1" : "",
             plan->sudo ? "" : " cgroup_disable=memory,cpu,cpuset,io");
    return 0;
}

int vmm_configure(struct vmm_config *config, const struct plan *plan, int image,
                  const struct guest_parts *parts, struct error *err)
{
    config->cpus = (uint32_t)plan->cpus;
    config->memory = plan->memory;
    config->port_count = (uint32_t)parts->port_count;
    config->has_mount = plan_has_mount(plan);
    config->has_extra = parts->extra >= 0;
    text_copy(config->stage, sizeof config->stage, parts->stage ? parts->stage : "");
    if (parts->fuse) {
        text_copy(config->workspace, sizeof config->workspace,
                  plan->workspace ? plan->workspace : "");
        config->fuse = *parts->fuse;
    }
    return size_disk(config, plan, image, err);
}

int vmm_open_layer(int folder, struct error *err)
{
    int fd = openat(folder, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0)
        return fd;
    error_set_errno(err, "create the guest's disk as a nameless file in the state folder");
    return fail_advise(err, "Set XDG_STATE_HOME to a folder with room on a local file system");
}

struct vmm_files vmm_no_files(size_t count, int console)
{
    struct vmm_files files = {.count = count};
    memset(files.fds, -1, sizeof files.fds);
    files.fds[STDOUT_FILENO] = files.fds[STDERR_FILENO] = console;
    return files;
}

int vmm_spawn(struct vmm_files *files, struct process *process, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(VMM_PROGRAM, err);
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (!path)
        return -1;
    if (message_pair(&ours, &theirs) < 0)
        return fail_errno(err, "make the VMM's control socket");
    files->fds[VMM_FD_CONTROL] = theirs;
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){VMM_PROGRAM, NULL},
                                .fds = files->fds,
                                .fd_count = files->count};
    return jail_spawn(&spec, false, process, err) < 0 ? -1 : take_fd(&ours);
}

int vmm_send_config(int control, const struct vmm_config *config, const struct message_fds *fds,
                    struct error *err)
{
    if (message_send(control, config, sizeof *config, fds, 0) < 0)
        return fail_errno(err, "configure the VMM");
    return 0;
}

int vmm_ask(int control, char request, const struct message_fds *files)
{
    return message_send(control, &request, 1, files, MSG_DONTWAIT);
}

int vmm_open_pagemap(pid_t vmm, struct error *err)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/pagemap", vmm);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno(err, "open %s", path) : fd;
}

int vmm_next_event(int control, struct vmm_event *event, struct message_fds *fds)
{
    *event = (struct vmm_event){0};
    ssize_t size = message_receive(control, event, sizeof *event, fds, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -1;
    event->kind[sizeof event->kind - 1] = event->text[sizeof event->text - 1] = '\0';
    return 1;
}

int engine_try_disk(int folder, struct error *err)
{
    AUTO_CLOSE int layer = vmm_open_layer(folder, err);
    return layer < 0 ? -1 : 0;
}

int engine_try_jail(struct error *err)
{
    struct vmm_files files = vmm_no_files(VMM_FD_CONTROL + 1, -1);
    struct process process;
    struct vmm_event event;
    AUTO_CLOSE int control = vmm_spawn(&files, &process, err);
    if (control < 0)
        return -1;
    if (vmm_send_config(control, &(struct vmm_config){VMM_TRY_JAIL}, NULL, err) < 0)
        process_signal(process.pidfd, SIGKILL);
    int status = process_wait(&process);
    if (vmm_next_event(control, &event, NULL) > 0)
        error_set(err, "%s", event.text);
    else
        error_set(err, "the VMM ended with status %d. Build or install scant again", status);
    return status == 0 ? 0 : -1;
}
