/* Time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* The clock for every deadline: it cannot be set, and it counts while the host sleeps. */
static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_BOOTTIME);
}

static inline struct timespec clock_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
}

static inline void clock_sleep(uint64_t nanoseconds)
{
    struct timespec span = clock_timespec(nanoseconds);
    nanosleep(&span, NULL);
}
