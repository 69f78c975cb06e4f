/* `apply -i`: asks about each selected file, and on request about each of its hunks. */
#pragma once

#include "review/review.h"

/* Returns whether to go on. */
int choose_changes(struct review *review, struct error *err);
