/* What becomes of the stages when a run ends, and what is said of them. */
#pragma once

#include "base/options.h"
#include "review/review.h"

/* For a review that has been judged. Returns the exit status, or -1. */
int finish_review(struct review *review, const struct arguments *arguments, struct error *err);
