#include "switch/marker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define FOLDER "live"

static int read_birth(pid_t pid, uint64_t *birth, struct error *err)
{
    struct process_facts facts;
    if (process_describe(pid, &facts, err) < 0)
        return -1;
    *birth = facts.birth;
    return 0;
}

static int write_part(const struct marker *marker, size_t offset, const void *data, size_t size,
                      struct error *err)
{
    if (pwrite_full(marker->fd, data, size, (off_t)offset) < 0)
        return fail_errno(err, "write %s", marker->path);
    return 0;
}

static int set_path(struct marker *marker, const char *id, struct error *err)
{
    char name[64];
    snprintf(name, sizeof name, FOLDER "/%s", id);
    *marker = MARKER_NONE;
    return (marker->path = paths_state(name, err)) ? 0 : -1;
}

static int open_folder(struct error *err)
{
    AUTO_FREE char *path = paths_state(FOLDER, err);
    return path ? folder_make(AT_FDCWD, path, err) : -1;
}

void marker_close(struct marker *marker)
{
    close_fd(&marker->fd);
    free(marker->path);
    *marker = MARKER_NONE;
}

int marker_create(struct marker *marker, const char *id, const char *parent, struct error *err)
{
    struct marker_content content = {.version = MARKER_VERSION, .supervisor.pid = getpid()};
    text_copy(content.parent, sizeof content.parent, parent ? parent : "");
    if (set_path(marker, id, err) < 0 || read_birth(getpid(), &content.supervisor.birth, err) < 0)
        return -1;
    AUTO_CLOSE int folder = open_folder(err);
    if (folder < 0)
        return -1;
    /* It gets its name last: unlocked it would look abandoned, and a stop could be written over. */
    marker->fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (marker->fd < 0 || flock(marker->fd, LOCK_EX) < 0 ||
        pwrite_full(marker->fd, &content, sizeof content, 0) < 0 ||
        link_nameless(marker->fd, folder, id) < 0)
        return fail_errno(err, "create %s", marker->path);
    return 0;
}

int marker_set_process(const struct marker *marker, size_t index, enum marker_role role, pid_t pid,
                       struct error *err)
{
    struct marker_process process = {.role = role, .pid = pid};
    if (read_birth(pid, &process.birth, err) < 0)
        return -1;
    size_t offset = offsetof(struct marker_content, processes) + index * sizeof process;
    return write_part(marker, offset, &process, sizeof process, err);
}

int marker_start_lease(const struct marker *marker, uint64_t lease, struct error *err)
{
    uint64_t both[] = {lease, clock_now() + lease};
    return write_part(marker, offsetof(struct marker_content, lease), both, sizeof both, err);
}

void marker_remove(struct marker *marker)
{
    if (marker->fd >= 0)
        unlink(marker->path);
    marker_close(marker);
}

int marker_list(struct strings *ids, struct error *err)
{
    AUTO_CLOSE int folder = open_folder(err);
    return folder < 0 ? -1 : folder_list(folder, ids, err);
}

int marker_open(struct marker *marker, const char *id, struct error *err)
{
    if (set_path(marker, id, err) < 0)
        return -1;
    marker->fd = open(marker->path, O_RDWR | O_CLOEXEC);
    return marker->fd < 0 ? fail_errno(err, "open %s", marker->path) : 0;
}

bool marker_is_held(const struct marker *marker)
{
    return flock(marker->fd, LOCK_SH | LOCK_NB) < 0;
}

int marker_read(const struct marker *marker, struct marker_content *content, struct error *err)
{
    *content = (struct marker_content){0};
    if (pread_full(marker->fd, content, sizeof *content, 0) < 0)
        return fail_errno(err, "read %s", marker->path);
    if (content->version > MARKER_VERSION)
        return fail(err, "this run belongs to a newer scant. Use that one to stop it");
    content->stop.reason[sizeof content->stop.reason - 1] = '\0';
    content->parent[sizeof content->parent - 1] = '\0';
    return 0;
}

int marker_ask_stop(const struct marker *marker, enum trigger trigger, struct error *err)
{
    struct marker_content content;
    if (marker_read(marker, &content, err) < 0)
        return -1;
    if (content.stop.time)
        return 0;
    struct marker_stop stop = {.time = clock_now()};
    text_copy(stop.reason, sizeof stop.reason, trigger_info(trigger)->reason);
    return write_part(marker, offsetof(struct marker_content, stop), &stop, sizeof stop, err);
}

int marker_renew(const struct marker *marker, struct error *err)
{
    struct marker_content content;
    if (marker_read(marker, &content, err) < 0)
        return -1;
    if (!content.lease)
        return fail(err, "it has no lease. Only a run started with --lease TIME needs renewing");
    if (content.lease_end <= clock_now())
        return fail(err, "its lease has lapsed. Start a new run");
    return marker_start_lease(marker, content.lease, err);
}

int marker_find_process(const struct marker_process *process)
{
    /* Open first and compare after: if the id still has that birth, the pidfd is of that process.
     */
    AUTO_CLOSE int pidfd = process_open(process->pid);
    uint64_t birth;
    struct error err;
    if (pidfd < 0) {
        errno = errno == EINVAL || errno == ENOENT ? ESRCH : errno;
        return -1;
    }
    if (read_birth(process->pid, &birth, &err) < 0) {
        errno = err.code == ENOENT ? ESRCH : err.code;
        return -1;
    }
    errno = ESRCH;
    return birth == process->birth ? take_fd(&pidfd) : -1;
}
