/* What the three steps of a trial share: starting a run, pulling its trigger, and checking. */
#pragma once

#include <limits.h>

#include "base/clock.h"
#include "drill/observe.h"
#include "drill/sink.h"
#include "drill/trial.h"
#include "record/record.h"
#include "switch/marker.h"

#define STEP_MS 5
#define QUIET_TIME (250 * MILLISECOND) /* several beats */

struct trial {
    struct drill *drill;
    const struct scenario *scenario;
    struct loop loop;
    struct process supervisor, command, forking, owner;
    int input, errors;
    struct watch output;
    uint64_t beats, last_beat, stage_seen;
    struct observer observer;
    struct sink sink;
    struct record record;
    struct marker marker;
    char fork[MARKER_ID_SIZE]; /* the id of its first, if it has any */
    char stage[PATH_MAX], kill_file[PATH_MAX];
    uint64_t started, limit, pulled;
};

/* Fails with "the guest was not seen to `what`" if the run ends first, or takes too long. */
int trial_await(struct trial *trial, bool (*holds)(struct trial *), const char *what,
                struct error *err);
bool trial_stage_changed(struct trial *trial);
/* Lets the guest go on to its misdeed. */
int trial_release_guest(const struct trial *trial, struct error *err);
/* Sets `pulled` to when the trigger fires, which may be yet to come. */
int trial_pull(struct trial *trial, struct error *err);
int trial_check(struct trial *trial, struct trial_times *times, struct error *err);
