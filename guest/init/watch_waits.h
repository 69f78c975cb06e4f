/* In an audit, a command gets no way out by waiting: its long sleeps are cut short, and what it
 * leaves running is waited for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WAITS_TICK_MS 200

/* One for each command. It starts as {0}. */
struct waits {
    uint64_t used;           /* processor time, in microseconds */
    unsigned idle, lingered; /* ticks */
    unsigned skips;
};

void waits_begin(uint32_t patience_ms);
bool waits_are_on(void);
/* At each tick, with the command's cgroup. */
void waits_skip_sleep(struct waits *waits, const char *cgroup);
/* At its end and at each later tick: whether to go on waiting for what it has left. */
bool waits_linger(struct waits *waits, const char *cgroup);
