/* What git ignores, by the rules that are on the host. libgit2 can answer this too, but drops a
 * "!" rule that undoes one in another file, and would leave real work behind. */
#pragma once

#include <sys/types.h>

#include "review/review.h"

struct ignore;

struct ignore *ignore_open(const struct review *review, struct error *err);
void ignore_close(struct ignore **ignore);
#define AUTO_IGNORE __attribute__((cleanup(ignore_close)))

/* Returns how much of the path is the outermost name that is ignored: 0 if none is, or if git
 * tracks the file all the same, and -1 if memory ran out. */
ssize_t ignore_match(struct ignore *ignore, const char *path, bool is_folder);
