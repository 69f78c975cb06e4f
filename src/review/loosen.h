/* Folders that their owner may not write are opened for the time of an apply. */
#pragma once

#include "review/review.h"

/* Whether every folder that applying the item changes can be written, or opened so. */
bool loosen_is_possible(const struct review *review, const struct item *item);
/* Opens those of the selected items, once their modes are in the record. */
int loosen_folders(const struct review *review, struct error *err);
/* Gives back the modes that the record has, if any. */
int loosen_undo(const struct review *review, struct error *err);
