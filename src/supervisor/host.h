/* What the supervisor lends to its modules: the doors, the watching and the copies. They see
 * nothing else of it. All of it is used on its one thread. */
#pragma once

#include "base/loop.h"
#include "base/process.h"
#include "decoy/decoy.h"
#include "plan/plan.h"
#include "switch/trigger.h"

struct host {
    const struct plan *plan;
    struct loop *loop;
    void *context;
    /* Takes `fields`. On failure the switch has tripped, and what was to be logged must not go on.
     */
    int (*log)(void *context, const char *event, cJSON *fields);
    void (*trip)(void *context, enum trigger trigger, const char *detail);
    /* Hands over a door's process: the switch kills and reaps it, and trips if it dies early. */
    int (*adopt)(void *context, struct process *process, struct error *err);
    /* Queues a frame of guest_protocol.h, to reach init before any command. */
    void (*send)(void *context, uint32_t type, const void *body, size_t size);
    const struct decoys *decoys; /* or NULL */
};
