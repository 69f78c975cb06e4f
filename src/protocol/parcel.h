/* Trees of files on their way into or out of a guest. Needs only libc; init uses it too.
 *
 * A parcel is a run of entries, each a struct parcel_header, a path without its NUL, and a file's
 * content or a symlink's target. The first is the top, with an empty path. A mode of 0 ends it. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

struct parcel_header {
    uint32_t mode, path_size;
    uint64_t size;
};

struct parcel_entry {
    uint32_t mode;
    uint64_t size;         /* of a regular file's content, which is still to be read */
    char path[PATH_MAX];   /* untrusted, and not checked here */
    char target[PATH_MAX]; /* of a symlink */
};

int parcel_write(int to, const char *top, struct error *err);
/* Returns 1, or 0 at the end. One that stops short fails with EPIPE, here and below. */
int parcel_next(int from, struct parcel_entry *entry, struct error *err);
int parcel_copy(int from, int to, uint64_t size, struct error *err);
