/* The virtio-fs device: carries requests to the FUSE server, which does all the checking. */
#pragma once

#include "fuse/fuse.h"
#include "virtio/device.h"

#define FS_QUEUE_SIZE 512

struct device *fs_open(struct error *err);
/* Does not take the server. Without one, as when a template is made, any request is a fault. */
int fs_attach(struct device *device, struct fuse_server *server, struct error *err);
/* fuse_server_sync, from any thread. */
int fs_sync(struct device *device, int applied, struct error *err);
