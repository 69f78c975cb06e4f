/* The little that scant reads of git without a library: where the repository is, and whether its
 * index lists a path. Whatever cannot be understood counts as not tracked. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/buffer.h"

struct repository_place {
    char top[PATH_MAX];     /* the top of the work tree */
    char git_dir[PATH_MAX]; /* its .git folder, or where its .git file points */
    const char *prefix;     /* the workspace as seen from the top; points into `workspace` */
};

/* Finds the repository that holds the absolute path `workspace`. */
bool tracked_find_repository(const char *workspace, struct repository_place *out);
/* Returns a descriptor of the repository's index, or -1. */
int tracked_open_index(const struct repository_place *place);
/* The same for a repository or submodule whose top is `folder`, reading only beneath `top`. */
int tracked_open_inner_index(int top, const char *folder);
/* Reads the index, which is sorted, only as far as `path`. */
bool tracked_in_index(int index, const char *path);
/* Adds the paths in the index, in the order of strcmp, until they take this much memory: some
 * millions of them. A small index can stand for far more. */
#define TRACKED_LIST_BYTES_MAX (512u << 20)
void tracked_list(int index, struct strings *out);
/* Whether two indexes stage the same, whatever they remember of the files' times. */
bool tracked_same_entries(int one, int other);
