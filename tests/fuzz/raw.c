#include "raw.h"

#include "virtio/balloon.h"
#include "virtio/blk.h"
#include "virtio/fs.h"
#include "virtio/vsock.h"

#define QUEUE_SPACING 0x200

static struct device *open_workspace(struct raw_parts *parts, struct error *err)
{
    static const struct fuse_settings settings;
    struct device *device = fs_open(err);
    parts->folder = scratch_folder("empty");
    parts->server = fuse_server_open(&(struct fuse_setup){&settings, parts->folder, -1, -1}, err);
    require(device && parts->server && fs_attach(device, parts->server, err) == 0);
    return device;
}

struct device *raw_open(struct raw_parts *parts, struct input *in)
{
    struct error err;
    *parts = (struct raw_parts){-1, -1, -1};
    switch (input_choice(in, 5)) {
    case 0:
        return balloon_open(&err);
    case 1:
        parts->image = scratch_file("image", 5);
        parts->file = scratch_file("", 0);
        require((parts->layer = layer_open(parts->image, parts->file, MIB, &err)));
        return blk_open(parts->layer, &err);
    case 2:
        return vsock_open(NULL, 0, &err);
    case 3:
        return fs_open(&err);
    default:
        return open_workspace(parts, &err);
    }
}

void raw_close(struct raw_parts *parts)
{
    if (parts->layer)
        layer_close(parts->layer);
    fuse_server_close(parts->server);
    close_fd(&parts->image);
    close_fd(&parts->file);
    close_fd(&parts->folder);
}

struct queue_layout raw_layout(unsigned queue)
{
    uint64_t start = queue * QUEUE_SPACING;
    return (struct queue_layout){start, start + 0x100, start + 0x180, RAW_QUEUE_SIZE};
}

void raw_scribble(char *ram, struct input *in)
{
    unsigned kind = input_choice(in, 3);
    if (kind == 0) {
        struct vring_desc descriptor;
        size_t index = input_number(in, 1);
        descriptor.addr = input_edgy(in);
        descriptor.len = (uint32_t)input_edgy(in);
        descriptor.flags = (uint16_t)input_number(in, 1);
        descriptor.next = (uint16_t)input_edgy(in);
        memcpy(ram + index * sizeof descriptor, &descriptor, sizeof descriptor);
    } else if (kind == 1) {
        struct vring_avail *available =
            (void *)(ram + raw_layout(input_choice(in, DEVICE_QUEUES_MAX)).available);
        available->ring[available->idx++ % RAW_QUEUE_SIZE] = (uint16_t)input_edgy(in);
    } else {
        size_t at = input_number(in, 2) % RAW_RAM;
        uint64_t number = input_edgy(in);
        memcpy(ram + at, &number, min_u64(sizeof number, RAW_RAM - at));
    }
}
