/* The event loop: epoll, with a callback for each descriptor. A loop belongs to one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/error.h"

#define LOOP_BATCH 32

/* Embed one in the object that owns the descriptor, and get back to it with CONTAINER_OF. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t events);
    uint32_t events; /* what the loop waits for now; 0 when it is not in the loop */
};

struct loop {
    int fd;
    struct epoll_event batch[LOOP_BATCH];
    int batch_size;
    bool eager; /* set by its owner: while events come back to back, it polls before it sleeps */
    unsigned rest, next_rest; /* in waits without polling */
};

int loop_open(struct loop *loop, struct error *err);
void loop_close(struct loop *loop);
/* Sets what to wait for; 0 takes the watch out, after which it may be freed, even in a callback.
 * Reports through errno. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
/* Takes the watch out and closes its descriptor. */
void loop_drop(struct loop *loop, struct watch *watch);
/* Waits up to `timeout_ms` (-1: for ever) and runs the callbacks. Returns how many were due. */
int loop_step(struct loop *loop, int timeout_ms);
