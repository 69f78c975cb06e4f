/* What a path's spelling alone says about how the host's tools treat it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hold {
    const char *reason; /* NULL if the path is not held */
    size_t size;        /* how much of the path it is about */
};

/* How much it matters that a command, left to itself, wrote there. */
enum stake {
    STAKE_NONE,
    STAKE_HELD,   /* it only has a held shape, as many caches do */
    STAKE_OBEYED, /* a known tool takes commands or instructions from it */
    STAKE_HOOK,   /* git runs it */
};

enum stake shape_stake(const char *path);
/* The same for a change to a file, which is "added", "deleted" or another of report_kind's words.
 */
enum stake shape_stake_of_change(const char *path, const char *kind, bool made_obeyed);
/* Whether it is in a folder that an installer fills with other people's trees, dotfiles and all. */
bool shape_is_in_package(const char *path);

/* The innermost name in the path that host tools run or obey unasked. */
struct hold shape_hold(const char *path);
/* How much of the path leads up to and includes ".git", or 0. */
size_t shape_git_folder(const char *path);
/* Whether a path inside a .git folder is one that git writes in the course of any commit. */
bool shape_is_git_bookkeeping(const char *inside);
/* Whether git gives this name a meaning in a repository's own folder. */
bool shape_is_repository_part(const char *name, size_t size);
bool shape_is_build_file(const char *path);
