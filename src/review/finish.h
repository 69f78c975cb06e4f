/* What becomes of the stages when a run ends, and what is said of them. */
#pragma once

#include "base/options.h"
#include "review/review.h"

/* A tree built to be slow to judge must not keep an unattended run from ending. */
#define FINISH_SECONDS_MAX 600

/* For a review that has been judged. Returns the exit status, or -1. */
int finish_review(struct review *review, const struct arguments *arguments, struct error *err);
