/* Joins a connection in the guest to one with a door. */
#pragma once

#include "base/loop.h"

enum relay_kind {
    RELAY_HTTP,
    RELAY_RAW,
    RELAY_INWARD
};

/* `accepted` is the client's, unless it is inward. Both sockets stay the caller's. */
void relay_start(struct loop *loop, int accepted, int onward, enum relay_kind kind);
bool relays_are_open(void);
