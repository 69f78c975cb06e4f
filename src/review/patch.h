/* Changes as a patch in git's format, from what the host has now to what apply would write. */
#pragma once

#include "base/memory.h"
#include "review/print.h"
#include "review/review.h"

/* The content of a larger file is left out. */
#define PATCH_FILE_MAX (64 * MIB)

struct line_counts {
    size_t added, removed;
    bool binary; /* or too large to compare */
};

/* Whether the change is one that a patch can hold: not only a folder, FIFO, socket or device. */
bool patch_can_show(const struct item *item);
int patch_count(const struct review *review, const struct item *item, struct line_counts *out,
                struct error *err);
int patch_print(const struct review *review, const struct item *item, const struct printer *printer,
                struct error *err);
/* Prints those that are selected, with files that were only moved as renames. */
int patch_print_selected(const struct review *review, const struct printer *printer,
                         struct error *err);
