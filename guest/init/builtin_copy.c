/* The guest's half of `scant cp`. It trusts the host's parcel. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "builtin.h"
#include "protocol/parcel.h"

int builtin_pack(char **words, struct error *err)
{
    return parcel_write(STDOUT_FILENO, words[0], err);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* By way of another name, so that a copy which fails leaves the old file whole. */
static int unpack_file(const struct parcel_entry *entry, const char *path, struct error *err)
{
    char temporary[PATH_MAX + 32];
    const char *slash = strrchr(path, '/');
    snprintf(temporary, sizeof temporary, "%.*s.scant-cp-%d", slash ? (int)(slash + 1 - path) : 0,
             path, getpid());
    AUTO_CLOSE int fd = -1;
    if (S_ISLNK(entry->mode)
            ? symlink(entry->target, temporary) < 0
            : (fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL, entry->mode & ACCESSPERMS)) < 0)
        return fail_errno(err, "%s", path);
    if (parcel_copy(STDIN_FILENO, fd, entry->size, err) < 0)
        error_prefix(err, "%s", path);
    else if (rename(temporary, path) < 0)
        error_set_errno(err, "%s", path);
    else
        return 0;
    unlink(temporary);
    return -1;
}

static int unpack_entry(const struct parcel_entry *entry, const char *top, struct error *err)
{
    static bool warned;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", top, entry->path[0] ? "/" : "", entry->path);
    if (S_ISREG(entry->mode) || S_ISLNK(entry->mode))
        return unpack_file(entry, path, err);
    if (S_ISDIR(entry->mode) && !is_folder(path) &&
        mkdir(path, (entry->mode & ACCESSPERMS) | S_IRWXU) < 0)
        return fail_errno(err, "%s", path);
    if (!S_ISDIR(entry->mode) && !entry->path[0])
        return fail(err, "only a file or a folder can be copied");
    if (!S_ISDIR(entry->mode) && !warned)
        warned = printf("devices, FIFOs and sockets were left out, such as %s", path) > 0;
    return 0;
}

int builtin_unpack(char **words, struct error *err)
{
    AUTO_BUFFER struct buffer top = {0};
    if (builtin_make_parents(words[0], BUILTIN_SAME_OWNER, err) < 0)
        return -1;
    buffer_printf(&top, "%s%s%s", words[0], is_folder(words[0]) ? "/" : "",
                  is_folder(words[0]) ? words[1] : "");
    if (top.failed)
        return fail_memory(err);
    struct parcel_entry entry;
    int more;
    while ((more = parcel_next(STDIN_FILENO, &entry, err)) > 0)
        if (unpack_entry(&entry, top.data, err) < 0)
            return -1;
    return more;
}
