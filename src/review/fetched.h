/* The changes of a fleet's run. Its stage and its workspace stayed in the pod, so all that is here
 * is what `scant diff` printed there. */
#pragma once

#include "base/options.h"
#include "review/review.h"

bool fetched_is(const struct review *review);
/* Returns 1 if it has no patch. */
int fetched_diff(const struct review *review, const struct arguments *arguments, struct error *err);
