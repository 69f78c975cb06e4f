#include "engine/templates.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "kvm/probe.h"

/* A finished template's modification time. Any later write changes it, which shows damage without
 * reading the whole file at every start. */
#define SEAL_SECONDS 1

/* The host's boot id stands for its kernel, its KVM settings and its clock's rate. */
static int make_key(struct digest *key, const struct plan *plan, const struct digest *image,
                    struct error *err)
{
    struct digest build;
    AUTO_BUFFER struct buffer facts = {0};
    if (engine_build_id(&build, err) < 0 ||
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &facts, err) < 0)
        return -1;
    buffer_printf(&facts, "%s %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %d %d", build.hex, image->hex,
                  plan->cpus, plan->memory, plan->disk, plan->workspace != NULL, plan->verbose);
    kvm_cpu_identity(&facts);
    *key = digest_of(facts.data, facts.size);
    return facts.failed ? fail_memory(err) : 0;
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

static int await_saved(struct guest *guest, struct error *err)
{
    struct vmm_event event = {0};
    if (!wait_for(guest->controls[0], POLLIN, ENGINE_BOOT_SECONDS * 1000) ||
        guest_next_event(guest, GUEST_VMM, &event) <= 0 || event.type != VMM_SAVED)
        return fail(err, "the guest was not saved%s%s", event.text[0] ? ": " : "", event.text);
    return 0;
}

static int boot_and_save(const struct engine *engine, const struct guest_parts *parts,
                         struct error *err)
{
    AUTO_FREE struct guest *guest = malloc(sizeof *guest);
    if (!guest)
        return fail_memory(err);
    int result = guest_spawn_for_template(guest, engine, parts, err);
    close_fd(&guest->console);
    if (result == 0)
        result = guest_release(guest, err) < 0 ? -1 : await_saved(guest, err);
    if (guest->count > 0)
        process_end(&guest->processes[0]);
    guest_close(guest);
    return result;
}

/* The file gets its name only when it is whole, and its writer is dead. */
static int make(int folder, const char *name, const struct engine *engine, const struct plan *plan,
                int image, struct error *err)
{
    if (flock(folder, LOCK_EX | LOCK_NB) < 0)
        return fail(err, "another run is making one");
    AUTO_CLOSE int file = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(err, "create its file");
    struct guest_parts parts = {
        .plan = plan, .image = image, .template_file = file, .folder = folder, .extra = -1};
    if (boot_and_save(engine, &parts, err) < 0)
        return -1;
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

void template_open(struct cached_template *cached, const struct engine *engine,
                   const struct plan *plan, int image, const struct digest *image_digest,
                   struct error *why)
{
    *cached = (struct cached_template){.fd = -1};
    *why = (struct error){0};
    if (engine->name != ENGINE_KVM || plan->no_template)
        return;
    const char *chosen = getenv("SCANT_TEMPLATE_DIR");
    AUTO_FREE char *usual = chosen && chosen[0] ? NULL : paths_cache("templates", why);
    const char *path = chosen && chosen[0] ? chosen : usual;
    struct digest key;
    AUTO_CLOSE int folder = path ? folder_make(AT_FDCWD, path, why) : -1;
    if (folder < 0 || make_key(&key, plan, image_digest, why) < 0)
        return;
    cached->fd = open_sealed(folder, key.hex);
    if (cached->fd < 0 && make(folder, key.hex, engine, plan, image, why) == 0)
        cached->fd = open_sealed(folder, key.hex);
    if (cached->fd >= 0 && asprintf(&cached->path, "%s/%s", path, key.hex) < 0)
        cached->path = NULL;
}

void template_discard(const struct cached_template *cached)
{
    if (cached->path)
        unlink(cached->path);
}

void template_close(struct cached_template *cached)
{
    close_fd(&cached->fd);
    free(take_pointer(&cached->path));
}
