/* The virtio-fs device: carries requests to the FUSE server, which does all the checking. */
#pragma once

#include "fuse/fuse.h"
#include "virtio/device.h"

#define FS_QUEUE_SIZE 512

struct device *fs_open(struct error *err);
/* Does not take the server. Without one, as when a template is made, requests stay in the queue. */
int fs_attach(struct device *device, struct fuse_server *server, struct error *err);
/* Between these two, any thread may use the server, and requests wait. */
struct fuse_server *fs_lock(struct device *device);
void fs_unlock(struct device *device);
