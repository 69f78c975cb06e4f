/* Every way in which a run can end: the one place that lists the kill switch's triggers. */
#pragma once

#include <stdbool.h>

enum trigger {
    TRIGGER_NONE,
    /* These two end a run through the same switch, but are not trips. */
    TRIGGER_EXIT,
    TRIGGER_FAILURE,
    /* From the user */
    TRIGGER_KILL,
    TRIGGER_HALT,
    TRIGGER_SIGINT,
    TRIGGER_SIGTERM,
    TRIGGER_SIGHUP,
    TRIGGER_KEYS,
    TRIGGER_OWNER,
    TRIGGER_DESTROY,
    TRIGGER_PARENT,
    /* From the warden */
    TRIGGER_TIMEOUT,
    TRIGGER_CPU_TIME,
    TRIGGER_KILL_FILE,
    TRIGGER_LEASE,
    /* From the supervisor and its helpers */
    TRIGGER_DISK,
    TRIGGER_STAGE,
    TRIGGER_LOG,
    TRIGGER_HELPER,
    TRIGGER_DEVICE,
    TRIGGER_BUDGET,
    TRIGGER_TRIPWIRE,
    TRIGGER_COUNT,
};

struct trigger_info {
    const char *reason;  /* in records and logs */
    const char *message; /* for people, if there is no more detail */
    int status;
};

const struct trigger_info *trigger_info(enum trigger trigger);
/* For what was stored. TRIGGER_NONE if there is none of that name. */
enum trigger trigger_named(const char *reason);

static inline bool trigger_is_trip(enum trigger trigger)
{
    return trigger > TRIGGER_FAILURE;
}
