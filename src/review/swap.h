/* One path's part in an apply. What replaces it is made under a temporary name nearby and renamed
 * in; what was there is renamed out, and removed only when the whole apply has succeeded. */
#pragma once

#include "review/review.h"

struct swap {
    const struct review *review;
    /* Every path of this apply. In this list `before` is what was prepared for the path. */
    struct changes *steps;
    size_t index;
};

/* `flush` is for when there are too few files to make syncing the file system worth it. */
int swap_prepare(struct swap swap, const struct item *item, bool flush, struct error *err);
/* All paths go through the first, innermost first, and then through the second, outermost first. */
int swap_take_out(struct swap swap, const struct item *item, struct error *err);
int swap_put_in(struct swap swap, const struct item *item, struct error *err);
/* The way back, in the same two orders. They go by what they find, so they can be run again. */
int swap_undo_put_in(struct swap swap, struct error *err);
int swap_undo_take_out(struct swap swap, struct error *err);
/* Removes whatever has the temporary names. */
int swap_clean(struct swap swap, struct error *err);
/* Brings the renames to the disk. */
int swap_flush(struct swap swap, struct error *err);
