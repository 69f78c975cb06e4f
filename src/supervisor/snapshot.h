/* A run's live snapshots, and its forks. A snapshot is a link of the guest's chain, which only
 * processes hold, and a folder in the record with hard links to the stages' files. */
#pragma once

#include "supervisor/state.h"

#define SNAPSHOTS_MAX 64 /* of one run, at once */

struct snapshot {
    struct snapshot *next;
    char name[PLAN_NAME_MAX + 1];
    struct saved_link *link;
    cJSON *about;
    int folder;
};

/* snapshot.c */
struct snapshot *snapshot_find(const struct run *run, const char *name, struct error *err);
void snapshot_drop(struct run *run, struct snapshot *snapshot);
void snapshots_drop_all(struct run *run);

/* snapshot_stages.c: fills a snapshot's folder, while the VMM has the stages pinned. */
int stages_share(struct run *run, int state, int folder, struct error *err);
/* Gives a new run's stages what that folder has. */
int stages_take(struct run *run, int folder, struct error *err);
/* The same for a run whose guest stands still, in two steps. The first can fail, and changes
 * nothing that a review would see. The second is for when that guest has been killed. */
int stages_prepare_return(struct run *run, int folder, struct error *err);
int stages_return(struct run *run, int folder, struct error *err);

/* fork.c: the first stops all descendants and confirms their guests dead. The second waits until
 * their records are closed. */
void forks_stop(struct run *run);
void forks_await(struct run *run);
