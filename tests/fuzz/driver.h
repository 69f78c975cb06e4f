/* Plays a guest's driver against a real device, on one thread.
 *
 * After driver_start the rings and chains are always well formed, and only the bytes in them come
 * from the input. Guest addresses are then this process's own, so that each ring and each piece of
 * a chain is an allocation, at whose ends ASan watches. raw.h is for malformed rings. */
#pragma once

#include <linux/virtio_ring.h>

#include "fuzz.h"
#include "virtio/mmio.h"

#define DRIVER_QUEUE_SIZE 16
#define DRIVER_PIECES 3 /* in each direction */

struct driver_queue {
    struct vring ring;
    uint16_t taken;
    struct vring_desc *chains[DRIVER_QUEUE_SIZE]; /* the indirect table of each that is out */
    size_t out;
};

struct driver {
    struct device *device;
    struct guest_memory memory;
    struct mmio mmio;
    struct driver_queue queues[DEVICE_QUEUES_MAX];
};

/* Takes the device. `driver->memory` is the caller's to fill in. */
void driver_open(struct driver *driver, struct device *device);
void driver_close(struct driver *driver);
void driver_write(struct driver *driver, uint64_t offset, uint32_t value);
/* All of a driver's steps up to DRIVER_OK, with a layout for each queue. */
void driver_activate(struct driver *driver, const struct queue_layout *layouts, bool event_index);
/* Runs the device until it is idle, which it must become. */
void driver_settle(struct device *device);

/* Both driver_open and driver_activate, with rings of the driver's own. */
void driver_start(struct driver *driver, struct device *device, bool event_index);
/* Offers a copy of `request` and `room` bytes for a reply, unless the queue is full. `cuts` says
 * where they are split. */
bool driver_offer(struct driver *driver, unsigned queue, const struct buffer *request, size_t room,
                  uint8_t cuts);
/* Takes back the next finished chain, if there is one, and sets `reply` to what was written. */
bool driver_take(struct driver *driver, unsigned queue, struct buffer *reply);
