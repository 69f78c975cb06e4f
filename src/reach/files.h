/* What `scant reach` says of the workspace's files. It judges them with the FUSE server's own view,
 * and opens only regular files, through no symlink. */
#pragma once

#include "plan/plan.h"

#define REACH_FILES_MAX 500000 /* looked at */
#define REACH_LISTED_MAX 1000  /* of the hidden ones, and of those that look like credentials */

/* Sets "files" in `reach`, and adds to `warnings`. */
int reach_files(cJSON *reach, cJSON *warnings, const struct plan *plan, struct error *err);
