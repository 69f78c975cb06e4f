/* For the transports' targets: a device of any kind, and guest memory that the input writes at
 * will.
 */
#pragma once

#include "driver.h"
#include "fuse/fuse.h"
#include "virtio/layer.h"

#define RAW_RAM 0x6000
#define RAW_QUEUE_SIZE 8

/* What a device stands on. */
struct raw_parts {
    int image, file, folder;
    struct layer *layer;
    struct fuse_server *server;
};

/* One byte chooses among the balloon, the disk, vsock, and the workspace with no server or one. */
struct device *raw_open(struct raw_parts *parts, struct input *in);
/* After the device is closed. */
void raw_close(struct raw_parts *parts);

/* Where raw_scribble expects the rings of a queue, in memory that starts at address 0. */
struct queue_layout raw_layout(unsigned queue);
/* One byte chooses among writing a descriptor, offering a chain, and writing a number. */
void raw_scribble(char *ram, struct input *in);
