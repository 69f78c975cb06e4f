/* What is in files. A host file is read where it is until the first write, which copies it into a
 * content file. A new file has none while it is empty. */
#include "stage/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define BLOCK_SIZE 4096

static struct open_file *find_open(struct stage *stage, const struct node *node)
{
    struct open_file *file = &stage->open_files[node->open_file];
    return file->node == node ? file : NULL;
}

void content_close(struct stage *stage, struct node *node)
{
    struct open_file *file = find_open(stage, node);
    if (file) {
        close_fd(&file->fd);
        *file = (struct open_file){0};
    }
}

/* Takes `fd`, in place of the one that has gone unused for longest. */
static int keep_open(struct stage *stage, struct node *node, int fd)
{
    content_close(stage, node);
    struct open_file *oldest = stage->open_files;
    for (size_t i = 1; i < OPEN_FILES_MAX; i++)
        if (stage->open_files[i].used < oldest->used)
            oldest = &stage->open_files[i];
    if (oldest->node)
        content_close(stage, oldest->node);
    *oldest = (struct open_file){node, fd, ++stage->uses};
    node->open_file = (unsigned char)(oldest - stage->open_files);
    return fd;
}

static int reuse_open(struct stage *stage, const struct node *node)
{
    struct open_file *file = find_open(stage, node);
    if (!file)
        return -1;
    file->used = ++stage->uses;
    return file->fd;
}

static int host_failure(void)
{
    return host_is_gone(errno) ? -ESTALE : -errno;
}

/* Passes on the failure of a write to the stage. The guest alone would see a full disk. */
static int write_failure(struct stage *stage, int result)
{
    if (means_full_disk(-result))
        stage_notice(stage, &stage->told_full, STAGE_NOTICE_FULL, "disk");
    return result;
}

/* Under --follow a file may grow while it is read, and git only ever adds to or freshens its own.
 */
static bool is_as_shown(const struct stage *stage, const struct node *node, const char *path,
                        const struct stat *status)
{
    struct host_state now = host_state_of(status);
    if (now.size == node->attributes.size && now.modified == node->shown.modified)
        return true;
    if (node->held >= 0)
        return now.size >= node->attributes.size;
    /* A file that is open here may since have been given a hidden name, or have left the folder. */
    struct stat named;
    return stage->setup.path && now.inode == node->shown.inode &&
           now.size > node->attributes.size && !node->orphan &&
           view_judge(stage->setup.view, path, false) == VIEW_SHOWN &&
           host_status(stage->setup.view->top, path, &named) == 0 &&
           named.st_ino == status->st_ino && named.st_dev == status->st_dev;
}

static int open_as_shown(struct stage *stage, struct node *node, const char *path)
{
    struct stat status;
    int fd = node->held >= 0 ? node->held : reuse_open(stage, node);
    if (fd < 0) {
        if ((fd = host_open_file(stage->setup.view->top, path, &status)) < 0)
            return host_failure();
        keep_open(stage, node, fd);
    } else if (fstat(fd, &status) < 0) {
        return -errno;
    }
    if (is_as_shown(stage, node, path, &status))
        return fd;
    content_close(stage, node);
    close_fd(&node->held);
    return -ESTALE;
}

static int open_stage_file(struct stage *stage, struct node *node, uint64_t number)
{
    int fd = reuse_open(stage, node);
    if (fd >= 0)
        return fd;
    int access = number == node->content && !node->frozen ? O_RDWR : O_RDONLY;
    fd = open_beneath(stage->setup.folder, journal_content_name(number).text, access, 0);
    return fd < 0 ? -EIO : keep_open(stage, node, fd);
}

/* The guest caches sizes. Reading a file that the host has changed since would give it new bytes
 * cut to the old size. So it gets the old bytes if they were kept, and else the read fails until it
 * has asked for the attributes again. */
static int open_host_file(struct stage *stage, struct node *node)
{
    char path[PATH_MAX];
    int fd = node_host_path(node, path);
    if (fd < 0)
        return fd;
    fd = node->reads_base ? -ESTALE : open_as_shown(stage, node, path);
    if (fd == -ESTALE && !node->outdated && base_keep(stage, node)) {
        node->reads_base = true;
        return open_stage_file(stage, node, node->base);
    }
    if (fd == -ESTALE) {
        node->stale = true;
        if (!stage->setup.path)
            stage_notice(stage, &stage->told_stale, STAGE_NOTICE_STALE, path);
    }
    if (fd < 0)
        return fd;
    if (stage->setup.tells_reads && !node->was_read)
        stage->setup.notice(stage->setup.context, STAGE_NOTICE_READ, path);
    node->kept = node->was_read = true;
    return fd;
}

int content_open(struct stage *stage, struct node *node)
{
    return node->content ? open_stage_file(stage, node, node->content)
                         : open_host_file(stage, node);
}

static int check_regular(const struct node *node, uint64_t offset, uint64_t size)
{
    if (!S_ISREG(node->attributes.mode))
        return node->folder ? -EISDIR : -EINVAL;
    return offset > INT64_MAX || size > INT64_MAX - offset ? -EFBIG : 0;
}

/* Counts blocks, not sizes, so that a sparse file costs the stage what it costs the host. */
static int recount(struct stage *stage, struct node *node, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    stage->bytes -= node->charged;
    node->charged = node->attributes.bytes_used = (uint64_t)status.st_blocks * S_BLKSIZE;
    stage->bytes += node->charged;
    node->attributes.size = (uint64_t)status.st_size;
    return 0;
}

/* The folder comes first, since the journal names its files. */
static int sync_journal(struct stage *stage)
{
    int result = stage_flush(stage);
    if (result < 0 || stage->journal < 0 || stage->synced_size == stage->journal_size)
        return result;
    if ((fsync(stage->setup.folder) < 0 && errno != EINVAL) || fdatasync(stage->journal) < 0)
        return write_failure(stage, -errno);
    stage->synced_size = stage->journal_size;
    return 0;
}

int stage_persist(struct stage *stage, struct node *node)
{
    if (stage->setup.folder >= 0)
        stage_notice(stage, &stage->told_persisted, STAGE_NOTICE_PERSISTED, "");
    if (node->content) {
        int fd = content_open(stage, node);
        if (fd < 0 || fdatasync(fd) < 0)
            return fd < 0 ? fd : write_failure(stage, -errno);
        node->synced = true;
    }
    return sync_journal(stage);
}

int content_adopt(struct stage *stage, struct node *node, uint64_t number, int fd, int result)
{
    uint64_t former = node->content;
    if (result < 0 || ((node->from_host || node->attributes.size || former) &&
                       (result = recount(stage, node, fd)) < 0)) {
        unlinkat(stage->setup.folder, journal_content_name(number).text, 0);
        close(fd);
        return write_failure(stage, result);
    }
    node->content = number;
    node->stale = node->frozen = false;
    stage->files += node->from_host && !former;
    uint64_t id = node_journal_id(stage, node);
    stage_record(stage, &(struct journal_record){JOURNAL_CONTENT, id, .number = number});
    if (former && (node->synced ? fdatasync(fd) || sync_journal(stage) : stage_flush(stage)) == 0)
        stage_remove_file(stage, former);
    base_forget(stage, node);
    close_fd(&node->held);
    return keep_open(stage, node, fd);
}

static int make_content(struct stage *stage, struct node *node, uint64_t keep)
{
    keep = min_u64(keep, node->attributes.size);
    int source = keep ? content_open(stage, node) : 0;
    if (source < 0)
        return source;
    int result = node->content ? 0
                               : stage_admit(stage, min_u64(keep, node->attributes.bytes_used),
                                             node->from_host);
    if (result < 0)
        return result;
    uint64_t number = ++stage->last_file;
    struct content_name name = journal_content_name(number);
    AUTO_CLOSE int fd =
        open_beneath(stage->setup.folder, name.text, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return write_failure(stage, -errno);
    result = keep ? slow_copy(stage, node, number, source, fd, keep) : 0;
    return result == -EINPROGRESS ? result
                                  : content_adopt(stage, node, number, take_fd(&fd), result);
}

/* Opens the content file, making it from the first `keep` bytes of the host's or the
 * frozen one if need be. */
static int open_writable(struct stage *stage, struct node *node, uint64_t keep)
{
    int result = stage_admit(stage, 0, 0);
    if (result < 0 || (result = slow_await_copy(stage, node)) < 0)
        return result;
    return node->content && !node->frozen ? content_open(stage, node)
                                          : make_content(stage, node, keep);
}

void content_remove(struct stage *stage, struct node *node)
{
    content_close(stage, node);
    if (!node->content)
        return;
    /* The journal on disk must never name a file whose content is gone. */
    if ((node->synced ? sync_journal : stage_flush)(stage) == 0)
        stage_remove_file(stage, node->content);
    stage->bytes -= node->charged;
    stage->files -= node->from_host;
    node->content = node->charged = 0;
    node->frozen = false;
}

/* Lets a full stage be written where that takes no more room. That is partly a guess, since a file
 * with as many blocks as its size needs can still have holes, so it is believed only so far. */
static int admit_range(struct stage *stage, const struct node *node, int fd, uint64_t offset,
                       uint64_t size)
{
    uint64_t start = offset / BLOCK_SIZE * BLOCK_SIZE, end = round_up(offset + size, BLOCK_SIZE);
    struct stage_usage usage = stage_usage(stage);
    if (usage.bytes + (end - start) <= usage.bytes_max)
        return 0;
    if (usage.bytes > usage.bytes_max + STAGE_OVERDRAFT)
        return stage_admit(stage, 1, 0);
    uint64_t covered = round_up(node->attributes.size, BLOCK_SIZE);
    if (node->charged < covered) {
        off_t hole = lseek(fd, (off_t)start, SEEK_HOLE);
        covered = hole < 0 ? 0 : round_up((uint64_t)hole, BLOCK_SIZE);
    }
    return stage_admit(stage, end - min_u64(end, max_u64(start, covered)), 0);
}

static bool is_unwritten(const struct node *node)
{
    return !node->from_host && !node->content;
}

ssize_t stage_read(struct stage *stage, struct node *node, const struct iovec *parts, int count,
                   uint64_t offset)
{
    int fd = check_regular(node, offset, 0);
    if (fd < 0 || is_unwritten(node) || (fd = content_open(stage, node)) < 0)
        return fd;
    if (!node->content) {
        base_catch_up(stage, node);
        ssize_t got = slow_read(stage, fd, parts, count, offset, node->attributes.size);
        if (got >= 0)
            base_remember(stage, node, fd);
        return got;
    }
    ssize_t got = preadv(fd, parts, count, (off_t)offset);
    return got < 0 ? -errno : got;
}

ssize_t stage_write(struct stage *stage, struct node *node, const struct iovec *parts, int count,
                    uint64_t offset)
{
    uint64_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    int result = check_regular(node, offset, size);
    if (result < 0 || size == 0)
        return result;
    /* Any other write may put back what the guest read before. */
    if (offset > 0 && offset >= node->attributes.size && !node->copying)
        base_catch_up(stage, node);
    int fd = open_writable(stage, node, UINT64_MAX);
    if ((result = fd) < 0 || (result = admit_range(stage, node, fd, offset, size)) < 0)
        return result;
    ssize_t put = pwritev(fd, parts, count, (off_t)offset);
    if (put < 0)
        return write_failure(stage, -errno);
    node_touch(stage, node, true);
    result = recount(stage, node, fd);
    return result < 0 ? result : put;
}

int content_resize(struct stage *stage, struct node *node, uint64_t size)
{
    int fd = check_regular(node, size, 0);
    if (fd < 0 || (size == 0 && is_unwritten(node)) || (fd = open_writable(stage, node, size)) < 0)
        return fd;
    if (size == node->attributes.size && size == 0 && node->charged == 0)
        return 0;
    return ftruncate(fd, (off_t)size) < 0 ? -errno : recount(stage, node, fd);
}

static int allocate(struct stage *stage, struct node *node, int fd, int mode, uint64_t offset,
                    uint64_t size)
{
    /* One that fails may still have taken blocks. */
    int failure = fallocate(fd, mode, (off_t)offset, (off_t)size) < 0 ? -errno : 0;
    node_touch(stage, node, true);
    int result = recount(stage, node, fd);
    return failure ? write_failure(stage, failure) : result;
}

int stage_allocate(struct stage *stage, struct node *node, int mode, uint64_t offset, uint64_t size)
{
    if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    int fd = check_regular(node, offset, size);
    if (fd < 0 || (fd = open_writable(stage, node, UINT64_MAX)) < 0)
        return fd;
    if ((mode & FALLOC_FL_PUNCH_HOLE) || size == 0)
        return allocate(stage, node, fd, mode, offset, size);
    /* What is not sure to fit goes in steps, so that a wrong guess is found out in time. */
    int result = 0;
    for (uint64_t step; result == 0 && size > 0; offset += step, size -= step) {
        struct stage_usage usage = stage_usage(stage);
        uint64_t spare = usage.bytes_max - min_u64(usage.bytes, usage.bytes_max);
        step = min_u64(size, max_u64(spare, STAGE_OVERDRAFT));
        if ((result = admit_range(stage, node, fd, offset, size)) == 0)
            result = allocate(stage, node, fd, mode, offset, step);
    }
    return result;
}

off_t stage_seek(struct stage *stage, struct node *node, uint64_t offset, int whence)
{
    if (check_regular(node, 0, 0) < 0 || (whence != SEEK_DATA && whence != SEEK_HOLE))
        return -EINVAL;
    if (offset >= node->attributes.size)
        return -ENXIO;
    int fd = content_open(stage, node);
    if (fd < 0)
        return fd;
    off_t found = lseek(fd, (off_t)offset, whence);
    return found < 0 ? -errno : found;
}

int stage_read_link(struct stage *stage, struct node *node, char *out)
{
    if (!S_ISLNK(node->attributes.mode))
        return -EINVAL;
    if (node->target) {
        text_copy(out, PATH_MAX, node->target);
        return 0;
    }
    char path[PATH_MAX];
    int result = node_host_path(node, path);
    if (result < 0)
        return result;
    node->kept = node->was_read = true;
    return host_read_link(stage->setup.view->top, path, out) < 0 ? host_failure() : 0;
}
