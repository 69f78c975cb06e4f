/* Finds the staged changes that hold the value of one of the run's decoys. None is ever applied. */
#pragma once

#include "review/review.h"

int decoys_judge(struct review *review, struct error *err);
/* The first such change, or NULL. */
const struct item *decoys_first_holder(const struct review *review);
