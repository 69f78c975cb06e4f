/* Paths held by value, so that one can be built in an argument list. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/text.h"

struct path {
    char text[PATH_MAX];
};

/* A result that does not fit is "", which names no file. */
struct path path_format(const char *format, ...) PRINTF_LIKE(1);
/* Of an absolute path. The folder of "/x" is "", so that "/" and a name can always follow. */
struct path path_folder(const char *path);
const char *path_name(const char *path);
bool path_read_link(const char *path, struct path *target);
/* Where the host's symlink `real` leads in one step. False if it is not a symlink. */
bool path_follow(const char *real, struct path *next);
