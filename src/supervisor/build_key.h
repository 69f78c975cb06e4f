/* All that a Dockerfile's build can learn of the host, as one digest. It follows no symlink. */
#pragma once

#include <limits.h>

#include "base/digest.h"
#include "plan/plan.h"

struct build_key {
    struct digest digest;
    char ignore_file[PATH_MAX]; /* which the build must obey, as the digest has; or "" */
};

int build_key_make(struct build_key *key, const struct plan *plan, const struct recipe *recipe,
                   struct error *err);
