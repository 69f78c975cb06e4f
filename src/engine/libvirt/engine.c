/* The libvirt engine, as far as it is in the supervisor, which links nothing of libvirt. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "engine/internal.h"
#include "engine/libvirt/protocol.h"
#include "kvm/probe.h"

#define FOLDER_PREFIX "scant-libvirt-"
#define STALE_SECONDS (2 * GUEST_BOOT_SECONDS)
#define VERDICT_PATIENCE_MS 10000

enum {
    MEMBER_VMM,
    MEMBER_CLIENT
};

/* "system" or "session" for a QEMU driver on this host, or NULL. */
static const char *daemon_kind(const char *uri)
{
    static const char *const kinds[] = {"system", "session"};
    const char *path = text_starts_with(uri, "qemu:///") || text_starts_with(uri, "qemu+unix:///")
                           ? strchr(uri, '/') + 3
                           : "";
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (text_starts_with(path, kinds[i]) && strcspn(path, "?") == strlen(kinds[i]))
            return kinds[i];
    return NULL;
}

static int open_libvirt(struct engine *engine, struct error *err)
{
    AUTO_FREE char *helper = paths_libexec(LIBVIRT_PROGRAM, err);
    if (!helper)
        return -1;
    if (!SCANT_HAS_LIBVIRT || access(helper, X_OK) < 0)
        return fail(err, "this scant was built without libvirt. Use another --engine, or install "
                         "libvirt's headers (on Debian: libvirt-dev) and build with "
                         "-Dlibvirt=enabled");
    const char *uri = getenv(LIBVIRT_URI_VARIABLE);
    engine->uri = uri && uri[0] ? uri : geteuid() == 0 ? "qemu:///system" : "qemu:///session";
    if (!daemon_kind(engine->uri) || strlen(engine->uri) >= LIBVIRT_URI_MAX)
        return fail(err,
                    LIBVIRT_URI_VARIABLE " is '%.200s', but the guest must run under a libvirtd of "
                                         "this host. Set it to qemu:///session or qemu:///system",
                    engine->uri);
    int kvm = kvm_probe(&engine->fallback); /* only to learn why QEMU would have to emulate */
    close_fd(&kvm);
    return 0;
}

#define AS_YOU "QEMU runs outside scant's jail as you, with your files and network"
#define AS_DAEMON "QEMU runs outside scant's jail as libvirt's user, with the host's network"
#define POLICY ", under libvirt's seccomp filter and its AppArmor or SELinux policy, if it has one"
#define HARDWARE "the boundary is the CPU's virtualization; behind it, "
#define EMULATOR "an emulator is no security boundary, and "

static const char *boundary(const struct engine *engine)
{
    bool as_daemon = geteuid() == 0 && strcmp(daemon_kind(engine->uri), "system") == 0;
    if (engine->fallback.text[0])
        return as_daemon ? EMULATOR AS_DAEMON POLICY : EMULATOR AS_YOU POLICY;
    return as_daemon ? HARDWARE AS_DAEMON POLICY : HARDWARE AS_YOU POLICY;
}

/* A supervisor that was killed while QEMU started has left a folder of dead sockets. */
static void sweep(const char *path)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = {0};
    struct error ignored;
    folder_list(folder, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (text_starts_with(names.items[i], FOLDER_PREFIX) &&
            strlen(names.items[i]) == strlen(FOLDER_PREFIX "XXXXXX") &&
            fstatat(folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_uid == geteuid() && time(NULL) - status.st_mtime > STALE_SECONDS)
            tree_remove(folder, names.items[i], &ignored);
    }
}

/* Not in the state folder, whose path may be too long for a socket, and which is closed to
 * libvirt's user. */
static int make_folder(struct libvirt_config *config, struct error *err)
{
    const char *chosen = getenv("TMPDIR"), *top = chosen && chosen[0] == '/' ? chosen : "/tmp";
    char path[LIBVIRT_FOLDER_MAX];
    if ((size_t)snprintf(path, sizeof path, "%s/" FOLDER_PREFIX "XXXXXX", top) >= sizeof path)
        return fail(err, "the path of TMPDIR is too long for QEMU's sockets. Set a shorter one");
    sweep(top);
    if (!mkdtemp(path)) {
        error_set_errno(err, "make a folder for QEMU's sockets in %s", top);
        return fail_advise(err, "Set TMPDIR to a folder that you can write");
    }
    text_copy(config->folder, sizeof config->folder, path);
    return 0;
}

static void remove_folder(struct libvirt_config *config)
{
    struct error ignored;
    if (config->folder[0])
        tree_remove(AT_FDCWD, config->folder, &ignored);
    config->folder[0] = '\0';
}

/* The client has no jail: it must share a PID namespace with QEMU, and may have to start a session
 * daemon that outlives it. It stays awake in a pause, since libvirtd drops one that stops
 * answering. */
static int spawn(struct guest *guest, struct vmm_files *files, const char *id, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(LIBVIRT_PROGRAM, err);
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (!path || guest_add_vmm(guest, (struct member){.name = "the VMM"}, files, err) < 0)
        return -1;
    struct libvirt_config *config = guest->own = calloc(1, sizeof *config);
    if (!config)
        return fail_memory(err);
    config->guest = guest->config;
    config->uses_kvm = !guest->engine->fallback.text[0];
    text_copy(config->id, sizeof config->id, id);
    text_copy(config->uri, sizeof config->uri, guest->engine->uri);
    if (message_pair(&ours, &theirs) < 0)
        return fail_errno(err, "make a socket for " LIBVIRT_PROGRAM);
    int console = files->fds[STDOUT_FILENO];
    struct process client;
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){LIBVIRT_PROGRAM, NULL},
                                .fds = (int[]){-1, console, console, [VMM_FD_CONTROL] = theirs},
                                .fd_count = VMM_FD_CONTROL + 1,
                                .own_session = true};
    if (process_spawn(&spec, &client, err) < 0)
        return -1;
    struct member member = {
        .name = "libvirt's client", .control.fd = take_fd(&ours), .stays_awake = true};
    return guest_add(guest, member, &client, err);
}

/* This leads only to LIBVIRT_QEMU_STARTED, with the domain paused. */
static int release(struct guest *guest, struct error *err)
{
    struct libvirt_config *config = guest->own;
    if (make_folder(config, err) < 0)
        return -1;
    if (message_send(guest->members[MEMBER_CLIENT].control.fd, config, sizeof *config, NULL, 0) < 0)
        return fail_errno(err, "configure " LIBVIRT_PROGRAM);
    return 0;
}

/* Only libvirt knows how its child ended. Its client says so and exits, which trips the switch. The
 * guest is dead meanwhile, and any other trip ends the wait, since it kills that client. */
static void on_qemu_death(struct watch *watch, uint32_t events)
{
    (void)events;
    struct guest *guest = CONTAINER_OF(watch, struct member, death)->guest;
    loop_watch(guest->listener->loop, watch, 0);
    if (!wait_for(guest->members[MEMBER_CLIENT].control.fd, POLLIN, VERDICT_PATIENCE_MS))
        guest_stop(guest, TRIGGER_HELPER, "QEMU died, and libvirt did not say why");
    guest_hear(guest);
}

/* No guest code runs until the switch holds QEMU too. */
static int adopt_qemu(struct guest *guest, struct message_fds *fds, struct error *err)
{
    struct process qemu = {libvirt_peer(fds->fds[LIBVIRT_FD_CONSOLE]),
                           take_fd(&fds->fds[LIBVIRT_FD_QEMU])};
    struct member member = {
        .name = "QEMU", .control.fd = -1, .death.ready = on_qemu_death, .is_foreign = true};
    if (guest_add(guest, member, &qemu, err) < 0 ||
        guest_listen_to_log(guest, take_fd(&fds->fds[LIBVIRT_FD_CONSOLE]), err) < 0)
        return -1;
    int may = guest->listener->may_run(guest->listener->context, err);
    if (may <= 0)
        return may;
    struct message_fds devices = {0};
    for (size_t i = LIBVIRT_FD_FIRST_VHOST; i < fds->count; i++)
        devices.fds[devices.count++] = fds->fds[i];
    remove_folder(guest->own);
    if (vmm_send_config(guest->members[MEMBER_VMM].control.fd, &guest->config, &devices, err) < 0)
        return -1;
    /* If the client has gone, what it said last gives the cause. */
    message_send(guest->members[MEMBER_CLIENT].control.fd, "", 1, NULL, 0);
    return 0;
}

static void hear(struct guest *guest, const struct vmm_event *event, struct message_fds *fds)
{
    struct error err;
    if (event->type == LIBVIRT_DESTROYED) {
        guest_stop(guest, TRIGGER_DESTROY, NULL);
    } else if (event->type != LIBVIRT_QEMU_STARTED || fds->count < LIBVIRT_FD_FIRST_VHOST ||
               guest->count == ENGINE_MEMBERS_MAX) {
        guest_stop(guest, TRIGGER_HELPER, event->text[0] ? event->text : NULL);
    } else if (guest->ended) {
        process_signal(fds->fds[LIBVIRT_FD_QEMU], SIGKILL);
        wait_for(fds->fds[LIBVIRT_FD_QEMU], POLLIN, -1);
    } else if (adopt_qemu(guest, fds, &err) < 0) {
        guest_stop(guest, TRIGGER_FAILURE, err.text);
    }
}

static void close_libvirt(struct guest *guest)
{
    if (guest->own)
        remove_folder(guest->own);
    free(guest->own);
}

const struct engine_ops engine_libvirt = {
    .name = ENGINE_LIBVIRT,
    .mode = VMM_DEVICES,
    .warning = "libvirt will emulate the guest outside scant's jail, which is no security boundary",
    .open = open_libvirt,
    .boundary = boundary,
    .spawn = spawn,
    .release = release,
    .hear = hear,
    .close = close_libvirt,
};

bool engine_delegated(pid_t pid, const char *process_name, const char *id)
{
    if (!text_starts_with(process_name, "qemu") && !text_starts_with(process_name, "kvm"))
        return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    AUTO_BUFFER struct buffer words = {0}, wanted = {0};
    struct error ignored;
    buffer_add(&wanted, "-uuid", sizeof "-uuid");
    buffer_add_text(&wanted, id);
    return file_read(AT_FDCWD, path, MIB, &words, &ignored) == 0 && words.data && !wanted.failed &&
           memmem(words.data, words.size, wanted.data, wanted.size);
}
