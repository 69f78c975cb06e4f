/* Slow work on files, done on a thread of its own while the stage serves other requests. An errand
 * touches nothing but its two descriptors, so the stage itself needs no lock. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct errand {
    uint64_t ticket;   /* 0 while this slot is free */
    struct node *node; /* for a copy; NULL for a read */
    uint64_t number;   /* of the content file that it makes */
    uint64_t reserved; /* bytes of the stage's cap */
    int from, to; /* its own; with `to` at -1, it only brings the range into the host's cache */
    uint64_t offset, size;
    int bell; /* an eventfd, rung at the end; not its own */
    int result;
    atomic_bool done;
    pthread_t thread;
};

/* Returns whether it has started. */
bool errand_start(struct errand *errand);
/* Waits for its end, and returns 0 or a negated errno. */
int errand_join(struct errand *errand);
