/* Copies one descriptor to another without blocking. It reads only when it has nothing left to
 * write, so a slow receiver slows the sender. The end of either side passes on as a half-close. */
#pragma once

#include <stddef.h>

#include "base/loop.h"

struct pump {
    struct loop *loop;
    struct watch from, to;
    void (*done)(struct pump *pump); /* may free the pump */
    char *data;
    size_t start, end;
    bool draining;
    size_t drain_left;
};

/* Takes both descriptors, and makes them non-blocking. To copy both ways between two sockets, give
 * the second pump duplicates. `done` is called once, from the loop or from the two calls below, and
 * never from this one. On failure both descriptors are closed and `done` is not called. */
int pump_start(struct pump *pump, struct loop *loop, int from, int to,
               void (*done)(struct pump *pump));
bool pump_is_running(const struct pump *pump);
/* Ends it once what can be read now has been written. */
void pump_drain(struct pump *pump);
/* Ends it now. Does nothing to a pump that is not running. */
void pump_stop(struct pump *pump);
