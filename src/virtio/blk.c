#include "virtio/blk.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>
#include <string.h>

#define SECTORS_PER_BLOCK (LAYER_BLOCK / 512)
#define QUEUE_SIZE 256

struct blk {
    struct device device;
    struct layer *layer;
};

static uint8_t transfer(struct blk *blk, const struct virtio_blk_outhdr *header, struct span *data)
{
    uint64_t block = header->sector / SECTORS_PER_BLOCK;
    if (header->sector % SECTORS_PER_BLOCK || data->size % LAYER_BLOCK || block > LAYER_BLOCKS ||
        data->size / LAYER_BLOCK > LAYER_BLOCKS - block)
        return VIRTIO_BLK_S_IOERR;
    struct error err;
    if ((header->type == VIRTIO_BLK_T_IN ? layer_read : layer_write)(blk->layer, block, data,
                                                                     &err) == 0)
        return VIRTIO_BLK_S_OK;
    device_halt(&blk->device, DEVICE_FULL, err.text);
    return VIRTIO_BLK_S_IOERR;
}

static bool serve(struct blk *blk, struct chain *chain)
{
    struct virtio_blk_outhdr header;
    if (!span_read(&chain->readable, &header, sizeof header) || chain->writable.size == 0)
        return device_fault(&blk->device, "a request has no header, or no room for its status");
    const struct iovec *last = &chain->writable.parts[chain->writable.count - 1];
    uint8_t *status = (uint8_t *)last->iov_base + last->iov_len - 1;
    size_t room = chain->writable.size;
    span_limit(&chain->writable, room - 1);

    uint8_t result = VIRTIO_BLK_S_UNSUPP;
    if (header.type == VIRTIO_BLK_T_IN)
        result = transfer(blk, &header, &chain->writable);
    else if (header.type == VIRTIO_BLK_T_OUT)
        result = transfer(blk, &header, &chain->readable);
    *status = result;
    device_finish(&blk->device, 0, chain->writable.size == 0 ? room : 0);
    return true;
}

static void notified(struct device *device, unsigned queue)
{
    for (struct chain *chain; (chain = device_next(device, queue));)
        if (serve((struct blk *)device, chain))
            device_announce(device, queue);
}

/* There is no flush: nothing on this disk outlives the process. */
static const struct device_type blk_type = {
    .name = "disk",
    .id = VIRTIO_ID_BLOCK,
    .features = 1 << VIRTIO_BLK_F_SEG_MAX | 1 << VIRTIO_BLK_F_BLK_SIZE,
    .queue_count = 1,
    .queue_size = QUEUE_SIZE,
    .notified = notified,
};

struct device *blk_open(struct layer *layer, struct error *err)
{
    struct blk *blk = device_create(&blk_type, sizeof *blk, err);
    if (!blk)
        return NULL;
    struct virtio_blk_config config = {
        .capacity = LAYER_BLOCKS * SECTORS_PER_BLOCK,
        .seg_max = QUEUE_SIZE - 2,
        .blk_size = LAYER_BLOCK,
        .num_queues = 1,
    };
    _Static_assert(sizeof config <= DEVICE_CONFIG_MAX, "the configuration fits");
    memcpy(blk->device.config, &config, sizeof config);
    blk->layer = layer;
    return &blk->device;
}
