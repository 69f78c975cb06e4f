/* Changes as a patch in git's format, from what the host has now to what apply would write. For a
 * file in conflict, it is from what the guest started with. */
#pragma once

#include "review/print.h"
#include "review/sides.h"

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
/* A callback for libgit2, whose context is a printer. */
int patch_print_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                     const git_diff_line *line, void *context);
int patch_print_selected(const struct review *review, const struct printer *printer,
                         struct error *err);
