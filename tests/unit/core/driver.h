/* Plays a guest's driver against a real device, over the virtio-mmio transport, in process. */
#pragma once

#include <linux/virtio_ring.h>

#include "virtio/mmio.h"

#define DRIVER_MEMORY (4u << 20)
#define DRIVER_QUEUE_SIZE 16
#define DRIVER_BUFFERS_AT 0x10000

struct driver {
    struct device *device;
    struct mmio mmio;
    struct guest_memory memory;
    char *ram;
    struct vring rings[DEVICE_QUEUES_MAX];
    uint16_t next_descriptor[DEVICE_QUEUES_MAX];
    char fault[256]; /* "" until the device halts */
};

/* Takes the device. `driver_open` stops short of DRIVER_OK, and `driver_start` sets it. */
struct driver *driver_open(struct device *device);
void driver_start(struct driver *driver);
void driver_close(struct driver *driver);
void driver_write(struct driver *driver, uint64_t offset, uint32_t value);
uint32_t driver_read(struct driver *driver, uint64_t offset);

/* Links the descriptors into a chain, offers it, and lets the device run until it is idle. */
void driver_submit(struct driver *driver, unsigned queue, const struct vring_desc *parts,
                   size_t count);
/* Offers whatever chain the table holds at `head`. */
void driver_offer(struct driver *driver, unsigned queue, uint16_t head);
void driver_settle(struct driver *driver);
