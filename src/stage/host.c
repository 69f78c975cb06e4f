#include "stage/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "stage/glob.h"

#define LIST_STEP (16 * KIB)
#define COPY_STEP (64 * KIB)
#define COMPARE_STEP (32 * KIB)

static int refuse(int code)
{
    errno = code;
    return -1;
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

struct host_state host_state_of(const struct stat *status)
{
    /* Replacing one name of a file moves the change time that its other names show. */
    return (struct host_state){
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .modified = nanoseconds(status->st_mtim),
        .changed = status->st_nlink > 1 ? 0 : nanoseconds(status->st_ctim),
        .mode = status->st_mode,
    };
}

bool host_state_same(const struct host_state *before, const struct host_state *now)
{
    if (S_ISDIR(before->mode) || !before->mode)
        return (before->mode & S_IFMT) == (now->mode & S_IFMT);
    return before->mode == now->mode && before->inode == now->inode && before->size == now->size &&
           before->modified == now->modified &&
           (!before->changed || !now->changed || before->changed == now->changed);
}

bool host_name_is_valid(const char *name, size_t size)
{
    return size > 0 && size <= NAME_MAX && !memchr(name, '/', size) && !memchr(name, '\0', size) &&
           !(size <= 2 && name[0] == '.' && name[size - 1] == '.');
}

bool host_path_is_valid(const char *path)
{
    for (const char *at = path, *end;; at = end + 1) {
        end = strchrnul(at, '/');
        if (!host_name_is_valid(at, (size_t)(end - at)))
            return false;
        if (!*end)
            return end - path < PATH_MAX;
    }
}

int host_path_join(char *out, const char *folder, const char *name)
{
    size_t size = strlen(folder), slash = size && *name, name_size = strlen(name);
    if (size + slash + name_size >= PATH_MAX)
        return refuse(ENAMETOOLONG);
    memmove(out, folder, size + 1);
    out[size] = '/';
    memcpy(out + size + slash, name, name_size + 1);
    return 0;
}

int host_path_follow(char *out, const char *folder, const char *relative)
{
    if (*relative == '/')
        return refuse(EXDEV);
    if (host_path_join(out, folder, "") < 0)
        return -1;
    for (size_t size; *relative; relative += size + strspn(relative + size, "/")) {
        char name[NAME_MAX + 1];
        if ((size = strcspn(relative, "/")) > NAME_MAX)
            return refuse(ENAMETOOLONG);
        *(char *)mempcpy(name, relative, size) = '\0';
        if (strcmp(name, "..") == 0) {
            if (!*out)
                return refuse(EXDEV);
            path_go_up(out);
        } else if (strcmp(name, ".") != 0 && host_path_join(out, out, name) < 0) {
            return -1;
        }
    }
    return 0;
}

bool host_is_gone(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

int host_open_folder(int top, const char *path)
{
    return open_beneath(top, *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
}

int host_open_parent(int top, const char *path)
{
    char folder[PATH_MAX] = ".";
    size_t size = (size_t)(path_last_name(path) - path);
    if (size >= sizeof folder)
        return refuse(ENAMETOOLONG);
    if (size)
        *(char *)mempcpy(folder, path, size - 1) = '\0';
    return open_beneath(top, folder, O_PATH | O_DIRECTORY, 0);
}

int host_open_file(int top, const char *path, struct stat *status)
{
    /* The flags keep the open harmless if a FIFO or a terminal has just taken the file's place. */
    AUTO_CLOSE int fd = open_beneath(top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0 || fstat(fd, status) < 0)
        return -1;
    return S_ISREG(status->st_mode) ? take_fd(&fd) : refuse(ESTALE);
}

int host_status(int top, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = open_beneath(top, *path ? path : ".", O_PATH, 0);
    return fd < 0 ? -1 : fstat(fd, status);
}

int host_read_link(int top, const char *path, char *out)
{
    AUTO_CLOSE int fd = open_beneath(top, path, O_PATH, 0);
    ssize_t size = fd < 0 ? -1 : readlinkat(fd, "", out, PATH_MAX - 1);
    if (size < 0)
        return -1;
    out[size] = '\0';
    return 0;
}

static mode_t type_of(int folder, const struct dirent64 *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return DTTOIF(entry->d_type);
    if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return status.st_mode & S_IFMT;
}

int host_list(int folder, int (*visit)(void *context, const char *name, mode_t type), void *context)
{
    AUTO_FREE char *batch = malloc(LIST_STEP);
    if (!batch)
        return -1;
    ssize_t got;
    while ((got = getdents64(folder, batch, LIST_STEP)) > 0) {
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(batch + at);
            at += entry->d_reclen;
            if (!host_name_is_valid(entry->d_name, strlen(entry->d_name)))
                continue;
            mode_t type = type_of(folder, entry);
            if (host_is_ordinary(type) && visit(context, entry->d_name, type) < 0)
                return -1;
        }
    }
    return got < 0 ? -1 : 0;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    for (off_t out = start; start < end;)
        if (copy_file_range(from, &start, to, &out, (size_t)(end - start), 0) <= 0)
            break;
    if (start == end)
        return 0;
    /* The kernel would not do it, or hit an error that this will hit again. */
    AUTO_FREE char *chunk = malloc(COPY_STEP);
    if (!chunk)
        return -1;
    for (ssize_t got; start < end; start += got) {
        got = pread_full(from, chunk, min_u64(COPY_STEP, (uint64_t)(end - start)), start);
        if (got <= 0)
            return got < 0 ? -1 : refuse(ESTALE);
        if (pwrite_full(to, chunk, (size_t)got, start) < 0)
            return -1;
    }
    return 0;
}

int host_copy(int from, int to, uint64_t size)
{
    off_t done = 0;
    while ((uint64_t)done < size) {
        off_t start = lseek(from, done, SEEK_DATA);
        if (start < 0 ? errno == ENXIO : (uint64_t)start >= size)
            break;
        off_t end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        if (end <= start || (uint64_t)end > size)
            end = (off_t)size;
        if (copy_range(from, to, start < 0 ? done : start, end) < 0)
            return -1;
        done = end;
    }
    return (uint64_t)done == size ? 0 : ftruncate(to, (off_t)size);
}

static uint64_t next_data(int fd, uint64_t offset, uint64_t size)
{
    off_t found = lseek(fd, (off_t)offset, SEEK_DATA);
    return found >= 0 ? (uint64_t)found : errno == ENXIO ? size : offset;
}

/* Passes over holes that both have, so that a huge sparse file takes no time. */
bool host_same_bytes(int one, int other, uint64_t size)
{
    char a[COMPARE_STEP], b[COMPARE_STEP];
    for (uint64_t at = 0; at < size;) {
        if (size > COMPARE_STEP &&
            (at = min_u64(next_data(one, at, size), next_data(other, at, size))) >= size)
            break;
        ssize_t got = pread_full(one, a, sizeof a, (off_t)at);
        if (got <= 0 || pread_full(other, b, sizeof b, (off_t)at) != got ||
            memcmp(a, b, (size_t)got) != 0)
            return false;
        at += (uint64_t)got;
    }
    return true;
}
