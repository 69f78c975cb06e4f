/* Snapshots that outlast their run: one folder each in the state folder; see docs/stage-format.md.
 * A live snapshot's folder, in its run's record, has the same description. */
#pragma once

#include "plan/from.h"
#include "record/record.h"

#define SNAPSHOT_VERSION 1
#define SNAPSHOT_ABOUT "about.json"

/* What a snapshot has besides its folder. */
struct kept_files {
    int state, disk, image;
};

/* Fails if one of that name is kept already. */
int kept_check_free(const char *name, struct error *err);
/* Makes one from a run's live snapshot, but only if `still_lives` is true when it is whole. */
int kept_save(const struct record *record, const char *name, struct kept_files files,
              bool (*still_lives)(void *context), void *context, struct error *err);
/* Opens its folder, and reads its description. */
int kept_open(const char *name, cJSON **about, struct error *err);
int kept_open_image(int kept, struct error *err);
/* Fills `folder` as a live snapshot's, and makes the two files, which have no names. */
int kept_unpack(int kept, int folder, int *state, int *disk, struct error *err);
/* Fails with ENOENT if there is none. */
int kept_remove(const char *name, struct error *err);
/* Adds the descriptions of a run's live snapshots, or with NULL of the kept ones, to an array. */
int snapshots_list(const struct record *record, cJSON *list, struct error *err);
