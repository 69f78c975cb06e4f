#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

#define READ_STEP 16384

static int read_to_end(int fd, const char *path, size_t limit, struct buffer *out,
                       struct error *err)
{
    for (size_t total = 0;;) {
        char *end = buffer_reserve(out, READ_STEP);
        if (!end)
            return fail_memory(err);
        ssize_t got = read_full(fd, end, READ_STEP);
        if (got < 0)
            return fail_errno(err, "read %s", path);
        buffer_resize(out, out->size + (size_t)got);
        total += (size_t)got;
        if (total > limit)
            return fail(err, "%s is larger than the limit of %zu bytes", path, limit);
        if (got < READ_STEP)
            return 0;
    }
}

int file_read(int dir, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? fail_errno(err, "open %s", path) : read_to_end(fd, path, limit, out, err);
}

int file_read_plain(int dir, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    struct stat status;
    if (fstatat(dir, path, &status, 0) == 0 && !S_ISREG(status.st_mode))
        return fail(err, "%s is not a plain file", path);
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return fd < 0 ? fail_errno(err, "open %s", path) : read_to_end(fd, path, limit, out, err);
}

static int replace(int dir, const char *name, const void *data, size_t size, bool syncs,
                   struct error *err)
{
    char temporary[PATH_MAX];
    snprintf(temporary, sizeof temporary, "%s.%d.new", name, gettid());
    AUTO_CLOSE int fd =
        openat(dir, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd >= 0 && write_full(fd, data, size) == 0 && (!syncs || fsync(fd) == 0) &&
        renameat(dir, temporary, dir, name) == 0 && (!syncs || fsync(dir) == 0 || errno == EINVAL))
        return 0;
    error_set_errno(err, "write %s", name);
    unlinkat(dir, temporary, 0);
    return -1;
}

int file_replace(int dir, const char *name, const void *data, size_t size, struct error *err)
{
    return replace(dir, name, data, size, false, err);
}

int file_replace_synced(int dir, const char *name, const void *data, size_t size, struct error *err)
{
    return replace(dir, name, data, size, true, err);
}

int file_write_setting(int dir, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : write_full(fd, text, strlen(text));
}

int folder_make(int dir, const char *path, struct error *err)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    AUTO_FREE char *part = strdup(path);
    if (!part)
        return fail_memory(err);
    for (char *end = part; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        if (mkdirat(dir, part, 0700) < 0 && errno != EEXIST)
            return fail_errno(err, "make the folder %s", part);
        *end = kept;
    }
    fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? fd : fail_errno(err, "open the folder %s", path);
}

int folder_list(int dir, struct strings *out, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return fail_errno(err, "list a folder");
    take_fd(&fd);
    struct dirent *entry;
    while (errno = 0, (entry = readdir(stream)))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            strings_add(out, entry->d_name);
    int result = errno ? fail_errno(err, "list a folder") : out->failed ? fail_memory(err) : 0;
    closedir(stream);
    return result;
}

int tree_remove(int dir, const char *name, struct error *err)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return fail_errno(err, "remove %s", name);
    AUTO_CLOSE int inner = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open the folder %s", name);
    AUTO_STRINGS struct strings names = {0};
    if (folder_list(inner, &names, err) < 0)
        return fail_within(err, "remove %s", name);
    for (size_t i = 0; i < names.count; i++)
        if (tree_remove(inner, names.items[i], err) < 0)
            return -1;
    if (unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return fail_errno(err, "remove the folder %s", name);
    return 0;
}

char *program_find(const char *name)
{
    const char *search = getenv("PATH");
    for (const char *at = search ? search : "/usr/bin:/bin"; *at; at += strspn(at, ":")) {
        int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        struct stat status;
        /* A relative entry would look in the workspace. */
        if (*at == '/' &&
            snprintf(path, sizeof path, "%.*s/%s", length, at, name) < (int)sizeof path &&
            stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return strdup(path);
        at += length;
    }
    return NULL;
}
