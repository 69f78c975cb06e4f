/* Patterns as .gitignore has them, matched against paths that are relative to the workspace. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Whether the pattern, whose leading "!" is passed over, matches this very path. */
bool glob_matches(const char *pattern, const char *path, bool is_folder);
/* Whether it could match something inside this folder. */
bool glob_leads_into(const char *pattern, const char *folder);
/* The last of the patterns that matches this very path, or NULL. */
const char *glob_last_match(const struct strings *patterns, const char *path, bool is_folder);
/* Whether the path, or else the nearest folder above it that any pattern matches, is matched last
 * by a pattern with no "!". */
bool glob_covers(const struct strings *patterns, const char *path, bool is_folder);

/* Cuts off the last name. Returns whether anything is left. */
bool path_go_up(char *path);

static inline const char *path_last_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}
