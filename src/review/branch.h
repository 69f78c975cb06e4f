/* apply --branch: the commits that the guest made, as a new branch of the host's repository. Only
 * objects cross, and only those that the guest's HEAD reaches. */
#pragma once

#include "review/review.h"

int branch_apply(const struct review *review, const char *name, bool dry_run, bool json,
                 struct error *err);
