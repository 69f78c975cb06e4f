/* The supervisor: one run's life, from its record to the confirmed death of its processes. This is
 * all that other folders see of it. It happens on the calling thread, and the kernel ends the run
 * if that thread ends. A run that outlives its caller is started through client.h instead. */
#pragma once

#include "plan/plan.h"
#include "record/record.h"

struct supervisor_options {
    /* An empty file, or -1. After exit status 0 it gets the guest's disk, as a sparse raw ext4. */
    int keep_disk;
    /* Whether the user may leave the run going. If so, the call may return in a child process. */
    bool may_leave;
};

/* Runs the plan's command on this process's own streams. Returns the exit status, or -1 if the run
 * was refused. `record`, unless NULL, gets the final record. */
int supervisor_run(const struct plan *plan, const struct supervisor_options *options,
                   struct record *record, struct error *err);

enum build_mode {
    BUILD_ALWAYS,
    BUILD_IF_CHANGED,
    BUILD_IF_CHANGED_SILENTLY
};

/* Makes the image `name`, by a run that has the plan's doors and limits. Returns that run's status.
 */
int supervisor_build(const struct plan *plan, const struct recipe *recipe, const char *name,
                     enum build_mode mode, struct error *err);

/* What --result and --on-exit ask for once a run is over. */
struct ending {
    int file;
    const char *hook;
    struct record record; /* for supervisor_run to fill in */
};

/* `result` and `hook` may be NULL. */
int ending_begin(struct ending *ending, const char *result, const char *hook, struct error *err);
/* `status` is the run's, or -1 if it was refused. Returns the same, unless the result is lost. */
int ending_finish(struct ending *ending, int status, const struct error *refusal);
