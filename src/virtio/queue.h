/* A split virtqueue, from the device's side. All ring walking is here. It trusts nothing in guest
 * memory: each descriptor is copied once and checked, and every chain is bounded. */
#pragma once

#include <stdint.h>

#include "virtio/memory.h"
#include "virtio/span.h"

#define QUEUE_SIZE_MAX 1024
#define CHAIN_PARTS_MAX 1024
#define CHAIN_BYTES_MAX (1u << 30) /* a report of free pages is the largest */

/* What the driver chooses. It is checked once, by queue_start, and cannot change afterwards. */
struct queue_layout {
    uint64_t descriptors, available, used; /* guest addresses */
    uint32_t size;
};

struct queue {
    const struct guest_memory *memory;
    struct vring_desc *descriptors;
    struct vring_avail *available;
    struct vring_used *used;
    uint16_t size;
    uint16_t next;      /* of the available ring */
    uint16_t finished;  /* of the used ring; behind `next` by the chains that are set aside */
    uint16_t announced; /* `finished` when the driver was last told */
    bool event_index;
};

struct chain {
    uint16_t head;
    bool was_set_aside;
    struct span readable, writable;
    struct iovec parts[CHAIN_PARTS_MAX];
};

/* These return NULL, or what the driver did wrong. */
const char *queue_start(struct queue *queue, const struct guest_memory *memory,
                        const struct queue_layout *layout, uint64_t features, uint16_t next);
/* Finds the next chain, without using it up. If there is none, the driver is asked to notify. */
const char *queue_peek(struct queue *queue, struct chain *chain, bool *found);
/* Walks a chain that was set aside anew, since the driver may have changed it. */
const char *queue_take_up(struct queue *queue, struct chain *chain, uint16_t head);

/* Moves past the chain that queue_peek found, leaving it unfinished. */
void queue_set_aside(struct queue *queue);
/* Hands back the chain that was found or taken up, with `written` bytes in it. */
void queue_finish(struct queue *queue, const struct chain *chain, size_t written);
/* Whether the driver wants an interrupt for the chains finished since the last call. */
bool queue_wants_interrupt(struct queue *queue);
