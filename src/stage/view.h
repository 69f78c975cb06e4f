/* Which of the host's files exist for the guest. A file is judged by its path on the host, so
 * nothing that the guest renames or links can change the answer. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct view {
    struct strings hide, only;
    int top;       /* the workspace; not owned */
    int index;     /* git's index, or -1; not owned */
    char *prefix;  /* the workspace as that index sees it, or NULL */
    bool is_extra; /* another folder than the workspace, whose inode numbers may be in use */
    /* If not NULL, this is a work tree's top. Only the `tracked` paths are shown then, which are
     * sorted, and empty places for .git and for the workspace, whose path this is. Not owned. */
    const char *around;
    struct strings tracked;
};

enum view_verdict {
    VIEW_SHOWN,
    VIEW_HIDDEN,
    VIEW_SECRET, /* hidden by default: an untracked .env file */
};

void view_free(struct view *view);

/* The patterns and the prefix as plain data, for another process. */
int view_pack(const struct view *view, char *out, size_t capacity, struct error *err);
int view_unpack(struct view *view, const char *packed, size_t capacity, struct error *err);

/* Judges a path whose folder is shown. */
enum view_verdict view_judge(const struct view *view, const char *path, bool is_folder);
/* Judges each folder on the way as well. */
bool view_shows(const struct view *view, const char *path, bool is_folder);

/* The --only patterns for a git folder: git's own names, and none of what else may lie there. */
void view_add_git_names(struct strings *only);
