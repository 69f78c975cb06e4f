#include "virtio/fs.h"

#include <linux/virtio_fs.h>
#include <linux/virtio_ids.h>
#include <string.h>

#include "guest_protocol.h"

struct fs {
    struct device device;
    struct fuse_server *server;
};

static void notified(struct device *device, unsigned queue)
{
    struct fuse_server *server = ((struct fs *)device)->server;
    for (struct chain *chain; (chain = device_next(device, queue));) {
        if (!server) {
            device_fault(device, "a request came before there was a workspace");
            return;
        }
        struct fuse_buffers request = {chain->readable.parts, chain->readable.count};
        struct fuse_buffers reply = {chain->writable.parts, chain->writable.count};
        device_finish(device, queue, fuse_server_handle(server, request, reply));
        device_announce(device, queue);
    }
    if (server)
        fuse_server_idle(server);
}

static const struct device_type fs_type = {
    .name = "workspace",
    .id = VIRTIO_ID_FS,
    .queue_count = 2, /* the high-priority queue, and one for requests */
    .queue_size = FS_QUEUE_SIZE,
    .notified = notified,
};

struct device *fs_open(struct error *err)
{
    struct fs *fs = device_create(&fs_type, sizeof *fs, err);
    if (!fs)
        return NULL;
    struct virtio_fs_config config = {.tag = GUEST_FS_TAG, .num_request_queues = 1};
    memcpy(fs->device.config, &config, sizeof config);
    return &fs->device;
}

void fs_attach(struct device *device, struct fuse_server *server)
{
    ((struct fs *)device)->server = server;
}
