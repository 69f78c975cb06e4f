/* An untrusted archive as a workspace. No code on the host parses it: a guest of its own unpacks it
 * and sends the tree, which is then kept in that run's record. */
#pragma once

#include "plan/plan.h"

#define ARCHIVE_FILES_MAX 1000000
#define ARCHIVE_DEPTH_MAX 256

/* Makes the tree the workspace of a plan that has none. It may be as large as the plan's disk. */
int archive_unpack(struct plan *plan, const char *path, struct error *err);
/* Removes the tree, if the plan has one. */
void archive_discard(const struct plan *plan);
