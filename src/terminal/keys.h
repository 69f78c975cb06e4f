/* The keys that are scant's own, among all that is typed for a command. */
#pragma once

#include "base/buffer.h"

#define KEYS_ESCAPE 0x1d /* Ctrl-] */
#define KEYS_KILL_PRESSES 3
#define KEYS_LEAVE 'd'
/* Where a run can be left, an escape is kept from the command so long, in case KEYS_LEAVE follows.
 */
#define KEYS_HOLD_MS 500

enum keys_order {
    KEYS_NO_ORDER,
    KEYS_ORDER_KILL,
    KEYS_ORDER_LEAVE,
};

struct keys {
    bool may_leave;
    unsigned presses; /* of the escape, in a row */
    unsigned held;    /* how many of those the command has not had */
};

/* Adds what is for the command to `passed`. What follows an order is dropped. */
enum keys_order keys_feed(struct keys *keys, const char *data, size_t size, struct buffer *passed);
/* Adds what was held. */
void keys_release(struct keys *keys, struct buffer *passed);
