/* What every virtio device has, and the seam between a device and its transport. A device does all
 * its work on one thread, in its own loop; only device_start_queue, device_stop_queue and a type's
 * `notified_on_cpu` may be called from another. */
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "virtio/queue.h"

#define DEVICE_QUEUES_MAX 3
#define DEVICE_CONFIG_MAX 96

/* Why a device has stopped for good. */
enum device_cause {
    DEVICE_MISUSED,
    DEVICE_FULL,
    DEVICE_HOST_FAILED, /* the guest is not to blame */
};

struct device;

struct device_type {
    const char *name;
    uint32_t id;
    uint64_t features; /* its own; device_features adds those of the ring */
    unsigned queue_count, queue_size;
    /* The driver has added to this queue. */
    void (*notified)(struct device *device, unsigned queue);
    /* The same, on the thread of the vCPU that added to it, which stands still meanwhile. If this
     * is NULL, the vCPU only wakes the device's thread. */
    void (*notified_on_cpu)(struct device *device, unsigned queue);
    /* Finishes every chain that is set aside. May be NULL. */
    void (*drain)(struct device *device);
    void (*close)(struct device *device);
    /* What it holds besides its queues, while it is at rest. Both may be NULL. */
    void (*save)(const struct device *device, struct buffer *out);
    bool (*restore)(struct device *device, struct span *in);
};

struct device_queue {
    struct device *device;
    struct queue ring;
    atomic_bool running;
    struct watch notification; /* an eventfd from the driver */
    int interrupt;             /* an eventfd to it */
};

/* The first member of each device's own struct. */
struct device {
    const struct device_type *type;
    struct loop loop;
    struct device_queue queues[DEVICE_QUEUES_MAX];
    uint8_t config[DEVICE_CONFIG_MAX];
    atomic_bool broken;
    /* Set by the owner. */
    void (*on_fault)(struct device *device, enum device_cause cause, const char *text);
    void (*interrupt)(void *line); /* in place of the queues' eventfds, or NULL */
    void *line;
    struct chain chain; /* the one that device_next found */
};

/* Allocates `size` zeroed bytes that start with a struct device. */
void *device_create(const struct device_type *type, size_t size, struct error *err);
void device_close(struct device *device);

/* For transports. The two setters take the descriptor. */
uint64_t device_features(const struct device *device);
int device_set_notification(struct device *device, unsigned queue, int eventfd);
void device_set_interrupt(struct device *device, unsigned queue, int eventfd);
bool device_start_queue(struct device *device, unsigned queue, const struct guest_memory *memory,
                        const struct queue_layout *layout, uint64_t features, uint16_t next);
void device_stop_queue(struct device *device, unsigned queue);

/* For devices. The next chain of a running queue, or NULL; the same again until it is finished. */
struct chain *device_next(struct device *device, unsigned queue);
/* Has device_next move on from its chain, which device_take_up gives again later, or NULL. */
void device_set_aside(struct device *device, unsigned queue);
struct chain *device_take_up(struct device *device, unsigned queue, uint16_t head);
void device_finish(struct device *device, unsigned queue, size_t written);
/* Interrupts the driver if it wants to hear of what has been finished. */
void device_announce(struct device *device, unsigned queue);
/* Has `notified` called again, after the loop's other work. */
void device_revisit(struct device *device, unsigned queue);
/* Stops the device for good, because the driver broke the protocol. Returns false. */
bool device_fault(struct device *device, const char *text);
/* The same for another cause. */
bool device_halt(struct device *device, enum device_cause cause, const char *text);
