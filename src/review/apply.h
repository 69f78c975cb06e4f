/* Applying what is named and allowed, and saying what became of each change. */
#pragma once

#include "review/print.h"
#include "review/review.h"

struct apply_options {
    bool dry_run, interactive, skip_conflicts, json, quiet;
    bool merge, markers;
    FILE *list; /* where the list of files goes */
};

/* Returns the exit status, or -1. */
int apply_review(struct review *review, const struct apply_options *options, struct error *err);
/* Whether a stage with only the changes that are not selected would be worth keeping. */
bool apply_leaves_changes(const struct review *review);
