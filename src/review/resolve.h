/* The ways out of a conflict: merging the two versions, and taking the guest's. */
#pragma once

#include "review/review.h"

/* Merges each selected file that is in conflict, if it can. With `markers`, also where the edits
 * overlap. It writes nothing. */
int resolve_by_merging(struct review *review, bool markers, struct error *err);

/* For the paths in `overwrites`. The first adds the folders that the host no longer has to the
 * changes, before they are compared. The second lifts the conflicts of what is selected. */
int resolve_add_folders(struct review *review, struct error *err);
int resolve_by_overwriting(struct review *review, struct error *err);
/* Copies the host's files that are about to be overwritten to a new folder in the record, and adds
 * its path to `where` if there are any. */
int resolve_keep_hosts(const struct review *review, struct buffer *where, struct error *err);
