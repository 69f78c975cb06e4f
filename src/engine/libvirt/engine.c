#include "engine/libvirt/engine.h"

#include <fcntl.h>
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
#include "engine/libvirt/protocol.h"
#include "kvm/probe.h"

#define FOLDER_PREFIX "scant-libvirt-"
#define STALE_SECONDS (2 * ENGINE_BOOT_SECONDS)

struct managed {
    struct libvirt_config config;
    struct message_fds devices; /* QEMU's connections, on their way to the VMM */
    int first_console;          /* kept open, so that the caller can take it out of its loop */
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

int managed_choose(struct engine *engine, struct error *err)
{
    engine->name = ENGINE_LIBVIRT;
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

const char *managed_boundary(const struct engine *engine)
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

/* It has no jail: it must share a PID namespace with QEMU, and may have to start a session daemon
 * that outlives it. */
int managed_spawn(struct guest *guest, const struct engine *engine, const char *id, int console,
                  struct error *err)
{
    AUTO_FREE char *path = paths_libexec(LIBVIRT_PROGRAM, err);
    AUTO_CLOSE int ours = -1, theirs = -1;
    if (!path)
        return -1;
    if (!(guest->managed = calloc(1, sizeof *guest->managed)))
        return fail_memory(err);
    struct libvirt_config *config = &guest->managed->config;
    guest->managed->first_console = -1;
    config->guest = guest->config;
    config->uses_kvm = !engine->fallback.text[0];
    text_copy(config->id, sizeof config->id, id);
    text_copy(config->uri, sizeof config->uri, engine->uri);
    if (message_pair(&ours, &theirs) < 0)
        return fail_errno(err, "make a socket for " LIBVIRT_PROGRAM);
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){LIBVIRT_PROGRAM, NULL},
                                .fds = (int[]){-1, console, console, [VMM_FD_CONTROL] = theirs},
                                .fd_count = VMM_FD_CONTROL + 1,
                                .own_session = true};
    if (process_spawn(&spec, &guest->processes[GUEST_LIBVIRT], err) < 0)
        return -1;
    guest->controls[guest->count++] = take_fd(&ours);
    return 0;
}

int managed_start(struct guest *guest, struct error *err)
{
    struct libvirt_config *config = &guest->managed->config;
    if (make_folder(config, err) < 0)
        return -1;
    if (message_send(guest->controls[GUEST_LIBVIRT], config, sizeof *config, NULL, 0) < 0)
        return fail_errno(err, "configure " LIBVIRT_PROGRAM);
    return 0;
}

void managed_take_qemu(struct guest *guest, struct message_fds *fds)
{
    struct message_fds *devices = &guest->managed->devices;
    guest->qemu = (struct process){libvirt_peer(fds->fds[LIBVIRT_FD_CONSOLE]),
                                   take_fd(&fds->fds[LIBVIRT_FD_QEMU])};
    guest->managed->first_console = guest->console;
    guest->console = take_fd(&fds->fds[LIBVIRT_FD_CONSOLE]);
    set_nonblocking(guest->console);
    for (size_t i = LIBVIRT_FD_FIRST_VHOST; i < fds->count; i++)
        devices->fds[devices->count++] = take_fd(&fds->fds[i]);
}

int managed_resume(struct guest *guest, struct error *err)
{
    AUTO_FDS struct message_fds devices = guest->managed->devices;
    guest->managed->devices.count = 0;
    remove_folder(&guest->managed->config);
    if (message_send(guest->controls[GUEST_VMM], &guest->config, sizeof guest->config, &devices, 0))
        return fail_errno(err, "configure the VMM");
    /* If the helper has gone, what it said last gives the cause. */
    message_send(guest->controls[GUEST_LIBVIRT], "", 1, NULL, 0);
    return 0;
}

void managed_close(struct guest *guest)
{
    if (!guest->managed)
        return;
    remove_folder(&guest->managed->config);
    message_fds_close(&guest->managed->devices);
    close_fd(&guest->managed->first_console);
    free(take_pointer(&guest->managed));
}
