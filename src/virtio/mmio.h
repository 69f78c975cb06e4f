/* The virtio-mmio transport, version 2. A device is set up once: after the driver has started it,
 * its settings are frozen, and a reset stops it for good. It trusts no access. */
#pragma once

#include <pthread.h>

#include "virtio/device.h"

#define MMIO_SIZE 0x1000

/* Plain data, so that it can be saved. */
struct mmio_state {
    uint32_t status, device_feature_page, driver_feature_page, selected;
    uint64_t features;
    struct {
        struct queue_layout layout;
        uint16_t ready, next;
    } queues[DEVICE_QUEUES_MAX];
};

struct mmio {
    struct device *device;
    const struct guest_memory *memory;
    pthread_mutex_t lock; /* any vCPU may come */
    struct mmio_state state;
    bool started;
};

/* Gives the device an eventfd for each queue's notifications. */
int mmio_open(struct mmio *mmio, struct device *device, const struct guest_memory *memory,
              struct error *err);
void mmio_read(struct mmio *mmio, uint64_t offset, void *data, size_t size);
void mmio_write(struct mmio *mmio, uint64_t offset, const void *data, size_t size);

/* With the vCPUs and the device at rest. */
void mmio_save(const struct mmio *mmio, struct buffer *out);
bool mmio_restore(struct mmio *mmio, struct span *in);
