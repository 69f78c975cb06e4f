/* Reading the host's folder. Every path is resolved afresh from the top, through no symlink, so a
 * folder that is swapped or moved away leads nowhere. These report through errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Enough of a file's status to tell later whether it has changed. Part of the stored format. */
struct host_state {
    uint64_t inode, size;
    uint64_t modified, changed; /* nanoseconds; `changed` is 0 if the file has other names */
    uint32_t mode;              /* 0 if there is no such file */
    uint32_t unused;
};

struct host_state host_state_of(const struct stat *status);
bool host_state_same(const struct host_state *before, const struct host_state *now);

/* Whether it is a file, a folder or a symlink. Nothing else of the host's exists for the guest. */
static inline bool host_is_ordinary(mode_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

/* What apply's temporary files start with. */
#define HOST_TEMPORARY_PREFIX ".scant-"

/* Whether this is one component of a path, and neither "." nor "..". */
bool host_name_is_valid(const char *name, size_t size);
bool host_path_is_valid(const char *path);
/* Writes "folder/name", or whichever is not empty, to PATH_MAX bytes at `out`. */
int host_path_join(char *out, const char *folder, const char *name);
/* Follows `relative` from `folder` by its text alone. Fails with EXDEV if it leaves the top. */
int host_path_follow(char *out, const char *folder, const char *relative);

/* Whether an errno says that nothing is at a path, as far as it can be followed. */
bool host_is_gone(int code);

/* "" is the top itself. */
int host_open_folder(int top, const char *path);
/* Opens the folder that holds `path`, for use with the *at calls. */
int host_open_parent(int top, const char *path);
/* Opens a regular file for reading. Anything else is ESTALE. */
int host_open_file(int top, const char *path, struct stat *status);
int host_status(int top, const char *path, struct stat *status);
/* Writes a symlink's target to PATH_MAX bytes at `out`. */
int host_read_link(int top, const char *path, char *out);

/* Calls `visit` for each file, folder and symlink, with its S_IFMT bits, until one returns -1. */
int host_list(int folder, int (*visit)(void *context, const char *name, mode_t type),
              void *context);
/* Makes the empty file `to` a copy of the first `size` bytes of `from`. Keeps holes, and shares
 * blocks where the file system can. */
int host_copy(int from, int to, uint64_t size);
/* Whether two files start with the same `size` bytes. */
bool host_same_bytes(int one, int other, uint64_t size);
