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

struct parcel_place {
    const char *path;     /* as it can be opened */
    const char *relative; /* to the top; "" for the top itself */
    const char *name;
    const struct stat *status; /* NULL if it cannot be read; errno then says why */
    unsigned depth;
};

enum {
    PARCEL_GO_ON,
    PARCEL_SKIP /* what this folder holds */
};

typedef int parcel_visitor(void *context, const struct parcel_place *place, struct error *err);

/* Visits a tree in the order of its names, folders first. Follows no symlink but the top. */
int parcel_walk(const char *top, parcel_visitor *visit, void *context, struct error *err);
/* Each of these two fails unless the place can be read. */
int parcel_open_file(const struct parcel_place *place, struct error *err);
int parcel_read_link(const struct parcel_place *place, char target[PATH_MAX], struct error *err);

int parcel_write(int to, const char *top, struct error *err);
/* Returns 1, or 0 at the end. One that stops short fails with EPIPE, here and below. */
int parcel_next(int from, struct parcel_entry *entry, struct error *err);
int parcel_copy(int from, int to, uint64_t size, struct error *err);
