#include "engine/templates.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "engine/internal.h"

/* A finished template's modification time. Any later write changes it, which shows damage without
 * reading the whole file at every start. */
#define SEAL_SECONDS 1
#define NOTE_PREFIX "failed-"

/* A host is a build of scant on one kernel and CPU. The boot id stands for its KVM settings and its
 * clock's rate. */
static int make_keys(struct cached_template *cached, const struct plan *plan,
                     const struct digest *image)
{
    struct digest build;
    struct utsname system = {0};
    AUTO_BUFFER struct buffer facts = {0};
    if (engine_resume_id(&build, &cached->why) < 0)
        return -1;
    uname(&system);
    buffer_printf(&facts, "%s %s %s ", build.hex, system.release, system.version);
    cached->host = digest_of(facts.data, facts.size);
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &facts, &cached->why) < 0)
        return -1;
    buffer_printf(&facts, "%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %d %d %d", image->hex, plan->cpus,
                  plan->memory, plan->disk, plan_has_mount(plan), plan->verbose, plan->sudo);
    cached->key = digest_of(facts.data, facts.size);
    return facts.failed ? fail_memory(&cached->why) : 0;
}

struct note_path {
    char text[PATH_MAX];
};

static struct note_path note_path(const struct cached_template *cached, const struct digest *key)
{
    struct note_path path;
    snprintf(path.text, sizeof path.text, "%s/" NOTE_PREFIX "%.16s", cached->folder, key->hex);
    return path;
}

/* A note is a symlink to its text, which a full disk has the best chance of taking. */
static bool read_note(struct cached_template *cached, const struct digest *key)
{
    char text[ERROR_TEXT_MAX] = "";
    if (readlink(note_path(cached, key).text, text, sizeof text - 1) < 0)
        return false;
    error_set(&cached->why, "%s. Runs boot cold until you remove %s", text,
              note_path(cached, key).text);
    return true;
}

/* Of the failure in `why`. */
static int write_note(struct cached_template *cached, const struct digest *key)
{
    cached->is_news =
        symlink(cached->why.text, note_path(cached, key).text) == 0 || errno != EEXIST;
    read_note(cached, key);
    return -1;
}

static int open_sealed(int folder, const char *name)
{
    AUTO_CLOSE int fd = open_beneath(folder, name, O_RDONLY, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    if (status.st_mtim.tv_sec != SEAL_SECONDS || status.st_uid != geteuid()) {
        unlinkat(folder, name, 0);
        return -1;
    }
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return take_fd(&fd);
}

/* Removes the one used longest ago, until there is room for one more. Running clones keep theirs.
 */
static void make_room(int folder, uint64_t needed)
{
    for (;;) {
        AUTO_STRINGS struct strings names = {0};
        struct error ignored;
        folder_list(folder, &names, &ignored);
        const char *oldest = NULL;
        uint64_t bytes = needed, count = 1;
        time_t oldest_use = 0;
        for (size_t i = 0; i < names.count; i++) {
            struct stat status;
            if (fstatat(folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0 ||
                status.st_mtim.tv_sec != SEAL_SECONDS)
                continue;
            bytes += (uint64_t)status.st_size;
            count++;
            if (!oldest || status.st_atime < oldest_use) {
                oldest = names.items[i];
                oldest_use = status.st_atime;
            }
        }
        if (!oldest || (count <= TEMPLATES_MAX && bytes <= TEMPLATES_BYTES_MAX) ||
            unlinkat(folder, oldest, 0) < 0)
            return;
    }
}

/* A guest that does not get as far as being saved is no matter for a note: the cold boot that
 * follows fails too, and says why. */
static int await_saved(struct cached_template *cached, int control)
{
    struct vmm_event event = {0};
    if (wait_for(control, POLLIN, GUEST_BOOT_SECONDS * 1000) &&
        vmm_next_event(control, &event, NULL) > 0 && event.type == VMM_SAVED)
        return 0;
    error_set(&cached->why, "the guest was not saved%s%s", event.text[0] ? ": " : "", event.text);
    if (event.type != VMM_BAD_TEMPLATE)
        return -1;
    return write_note(cached,
                      strcmp(event.kind, VMM_HOSTS_FAULT) == 0 ? &cached->host : &cached->key);
}

/* `files` lacks only the disk's layer. */
static int boot_and_save(struct cached_template *cached, const struct plan *plan,
                         struct vmm_files *files, int folder)
{
    struct vmm_config config = {VMM_TEMPLATE};
    struct error *why = &cached->why;
    struct process process;
    AUTO_CLOSE int layer = files->fds[VMM_FD_LAYER] = vmm_open_layer(folder, why);
    if (layer < 0 || vmm_configure(&config, plan, files->fds[VMM_FD_IMAGE],
                                   &(struct guest_parts){.extra = -1}, why) < 0)
        return -1;
    AUTO_CLOSE int control = vmm_spawn(files, &process, why);
    if (control < 0)
        return -1;
    int result =
        vmm_send_config(control, &config, NULL, why) < 0 ? -1 : await_saved(cached, control);
    process_end(&process);
    return result;
}

static int store(int folder, int file, const char *name, struct error *err)
{
    struct stat status;
    if (fstat(file, &status) < 0 || (uint64_t)status.st_size > TEMPLATES_BYTES_MAX)
        return fail(err, "it is larger than the cache may be");
    make_room(folder, (uint64_t)status.st_size);
    /* It need not be synced: its key does not outlive this boot of the host. */
    if (futimens(file, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {SEAL_SECONDS, 0}}) < 0 ||
        (link_nameless(file, folder, name) < 0 && errno != EEXIST))
        return fail_errno(err, "store it");
    return 0;
}

/* The file gets its name only when it is whole, and its writer is dead. */
static void make(struct cached_template *cached, const struct plan *plan, struct vmm_files *files,
                 int folder)
{
    struct error *why = &cached->why;
    if (flock(folder, LOCK_EX | LOCK_NB) < 0) {
        error_set(why, "another run is making one");
        return;
    }
    AUTO_CLOSE int file = files->fds[VMM_FD_TEMPLATE] =
        openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        error_set_errno(why, "create its file");
    if (file < 0 || boot_and_save(cached, plan, files, folder) < 0)
        return;
    template_rehearse(plan, files, folder, file);
    if (store(folder, file, cached->key.hex, why) == 0 &&
        (cached->fd = open_sealed(folder, cached->key.hex)) < 0)
        error_set(why, "its file system does not keep a file's time and owner");
    if (cached->fd < 0)
        write_note(cached, &cached->key);
}

void template_open(struct cached_template *cached, int kvm, const struct plan *plan, int image,
                   const struct digest *image_digest)
{
    *cached = (struct cached_template){.fd = -1};
    const char *chosen = getenv("SCANT_TEMPLATE_DIR");
    cached->folder = chosen && chosen[0] ? strdup(chosen) : paths_cache("templates", &cached->why);
    AUTO_CLOSE int folder =
        cached->folder ? folder_make(AT_FDCWD, cached->folder, &cached->why) : -1;
    if (folder < 0 || make_keys(cached, plan, image_digest) < 0 || read_note(cached, &cached->host))
        return;
    cached->fd = open_sealed(folder, cached->key.hex);
    if (cached->fd >= 0 || read_note(cached, &cached->key))
        return;
    struct vmm_files files = vmm_no_files(VMM_FD_FIRST_PORT, -1);
    files.fds[VMM_FD_KVM] = kvm;
    files.fds[VMM_FD_IMAGE] = image;
    make(cached, plan, &files, folder);
}

void template_reject(struct cached_template *cached, bool is_hosts_fault, const char *why)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", cached->folder, cached->key.hex);
    unlink(path);
    close_fd(&cached->fd);
    error_set(&cached->why, "%s", why);
    if (is_hosts_fault)
        write_note(cached, &cached->host);
    else
        error_append(&cached->why, "The next run makes another");
}

void template_close(struct cached_template *cached)
{
    close_fd(&cached->fd);
    free(take_pointer(&cached->folder));
}
