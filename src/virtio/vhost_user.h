/* The vhost-user transport: serves one device to QEMU over a socket, on the device's own thread. An
 * emulator is no security boundary, so QEMU is trusted no more than the guest. */
#pragma once

#include "virtio/device.h"

struct vhost_user {
    struct device *device;
    struct watch socket;
    uint64_t features;
    struct guest_memory memory;
    struct {
        void *start;
        size_t size;
        uint64_t peer_address; /* where QEMU has the region, which is how it names the rings */
    } mappings[MEMORY_REGIONS_MAX];
    struct {
        struct queue_layout layout; /* in QEMU's addresses */
        uint16_t next;
    } queues[DEVICE_QUEUES_MAX];
};

/* Takes the socket. */
int vhost_user_open(struct vhost_user *vhost, struct device *device, int socket, struct error *err);
void vhost_user_close(struct vhost_user *vhost);
