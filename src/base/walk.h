/* Visiting each file of a tree. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

struct walk_place {
    const char *path;     /* as it can be opened */
    const char *relative; /* to the top; "" for the top itself */
    const char *name;
    const struct stat *status; /* NULL if it cannot be read; errno then says why */
    unsigned depth;
};

enum {
    WALK_GO_ON,
    WALK_SKIP /* what this folder holds */
};

typedef int walk_visitor(void *context, const struct walk_place *place, struct error *err);

/* Visits a tree in the order of its names, folders first. Follows no symlink but the top. */
int walk_tree(const char *top, walk_visitor *visit, void *context, struct error *err);
/* Each of these two fails unless the place can be read. */
int walk_open_file(const struct walk_place *place, struct error *err);
int walk_read_link(const struct walk_place *place, char target[PATH_MAX], struct error *err);
