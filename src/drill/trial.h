/* One scenario, played against a real `scant run` whose state folder is the drill's own. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "drill/scenarios.h"

struct drill {
    const char *program, *engine;
    const char *folder; /* scratch; XDG_STATE_HOME points into it while trials run */
    uint64_t deadline;
    /* The most that a guest has needed so far to get to work. Limits are set well beyond it. */
    uint64_t time_to_work, cpu_to_work;
};

/* How long after the trigger each was gone, or TRIAL_NEVER. */
struct trial_times {
    uint64_t doors, processes, disk;
};

#define TRIAL_NEVER UINT64_MAX

/* Fails with what was missed. */
int trial_play(struct drill *drill, const struct scenario *scenario, struct trial_times *times,
               struct error *err);
