/* What the supervisor lends to its modules: the doors, the watching and the copies. They see
 * nothing else of it. All of it is used on its one thread. */
#pragma once

#include "base/loop.h"
#include "base/process.h"
#include "decoy/decoy.h"
#include "image/account.h"
#include "plan/plan.h"
#include "record/record.h"
#include "switch/trigger.h"

struct host {
    const struct plan *plan;
    struct loop *loop;
    void *context;
    /* Takes `fields`. On failure the switch has tripped, and what was to be logged must not go on.
     */
    int (*log)(void *context, const char *event, cJSON *fields);
    void (*trip)(void *context, enum trigger trigger, const char *detail);
    /* Hands over a door's process: the switch kills and reaps it, and trips if it dies early.
     * Returns the number by which `release` knows it. */
    int (*adopt)(void *context, struct process *process, struct error *err);
    /* Queues a frame of guest_protocol.h, to reach init before any command. */
    void (*send)(void *context, uint32_t type, const void *body, size_t size);
    const struct decoys *decoys; /* or NULL */
    const struct account *account;
    const struct record *record;
    /* Kills and reaps a door, and trips nothing. */
    void (*release)(void *context, int held);
    /* Whether the switch has tripped, for whoever waits outside the loop. */
    bool (*is_over)(void *context);
};

/* Queues a file for the guest, in pieces if need be. */
int host_send_file(const struct host *host, const char *path, struct guest_file file,
                   const char *data, size_t size, struct error *err);
/* The same for a text of root's that everyone may read. `flags` are GUEST_FILE_*. */
int host_send_text(const struct host *host, const char *path, uint32_t flags, const char *text,
                   struct error *err);
