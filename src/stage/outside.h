/* What `--repo` adds to a workspace whose repository lies outside it. A .git file is the work of
 * whoever wrote the workspace, so a folder that it names counts only if that folder agrees. */
#pragma once

#include "plan/plan.h"
#include "stage/tracked.h"

struct outside {
    char git_folder[PATH_MAX]; /* with the objects; "" if the workspace has it already */
    char index[PATH_MAX];      /* as seen from there */
    char work_tree[PATH_MAX];  /* its top, if the workspace is further down; or "" */
};

int outside_for_plan(const struct plan *plan, struct outside *out, struct error *err);
