/* Writing the selected changes to the workspace, all or none. docs/stage-format.md has the steps.
 */
#pragma once

#include "review/review.h"

/* On failure the workspace is as it was, or the error says how to make it so. */
int transaction_run(struct review *review, struct error *err);
bool transaction_was_interrupted(const struct review *review);
/* Finishes an interrupted apply if it had put every file in place, and else undoes it. */
int transaction_recover(struct review *review, struct error *err);
/* Drops what is known of one that can no longer be settled. */
int transaction_forget(const struct review *review, struct error *err);
