/* Pairs files that are gone with those that came in their place, for people to read. */
#pragma once

#include "review/review.h"

#define RENAME_SAME 100 /* the similarity of two files with the same bytes, and of no others */

/* Sets `renamed` and `similarity` in both items of each pair among those that are selected. */
int renames_find(struct review *review, struct error *err);
