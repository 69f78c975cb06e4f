/* The disk and its layer, against a model. The input is a list of requests, each a type, a sector,
 * a size and where its buffers are split. Every block is filled with one byte. */
#include "driver.h"

#include <linux/virtio_blk.h>

#include "virtio/blk.h"

#define IMAGE_BLOCKS 3
#define WRITABLE_BLOCKS 80
#define REQUEST_BLOCKS_MAX 40
#define SECTORS_PER_BLOCK (LAYER_BLOCK / 512)

static uint8_t model[WRITABLE_BLOCKS];
static int image;

void fuzz_setup(void)
{
    static char content[IMAGE_BLOCKS * LAYER_BLOCK];
    image = scratch_file(memset(content, 'i', sizeof content), sizeof content);
}

static void check_blocks(const char *data, uint64_t block, size_t size)
{
    for (const char *at = data; at < data + size; at += LAYER_BLOCK, block++)
        require((uint8_t)*at == (block < WRITABLE_BLOCKS ? model[block] : 0) &&
                memcmp(at, at + 1, LAYER_BLOCK - 1) == 0);
}

static void make_request(struct driver *driver, struct input *in, uint8_t fill)
{
    struct virtio_blk_outhdr header = {.type = (uint32_t)input_edgy(in)};
    header.sector = input_edgy(in);
    unsigned shape = input_choice(in, 256);
    size_t size = shape <= REQUEST_BLOCKS_MAX ? shape * LAYER_BLOCK : input_number(in, 2);
    bool writes = header.type == VIRTIO_BLK_T_OUT, is_whole = shape < 0xfe;
    AUTO_BUFFER struct buffer request = {0}, reply = {0};
    buffer_add(&request, &header, sizeof header - (shape == 0xfe));
    if (writes) {
        memset(buffer_reserve(&request, size), fill, size);
        buffer_resize(&request, request.size + size);
    }
    size_t room = (writes ? 0 : size) + (shape != 0xff);
    require(driver_offer(driver, 0, &request, room, (uint8_t)input_number(in, 1)));
    driver_settle(driver->device);
    if (driver->device->broken)
        return;
    require(driver_take(driver, 0, &reply));
    uint64_t block = header.sector / SECTORS_PER_BLOCK, count = size / LAYER_BLOCK;
    bool is_valid = is_whole && (writes || header.type == VIRTIO_BLK_T_IN) &&
                    header.sector % SECTORS_PER_BLOCK == 0 && size % LAYER_BLOCK == 0 &&
                    block + count <= LAYER_BLOCKS;
    bool succeeded = reply.size == room && room > 0 && reply.data[room - 1] == VIRTIO_BLK_S_OK;
    require(!is_whole || succeeded == is_valid);
    if (!is_whole)
        device_halt(driver->device, DEVICE_MISUSED, "the model cannot follow this");
    else if (succeeded && writes && count > 0)
        require(block + count <= WRITABLE_BLOCKS), memset(model + block, fill, count);
    else if (succeeded && !writes)
        check_blocks(reply.data, block, size);
}

static void check_export(struct layer *layer)
{
    static char data[WRITABLE_BLOCKS * LAYER_BLOCK];
    struct error err;
    AUTO_CLOSE int copy = scratch_file("", 0);
    require(layer_export(layer, copy, &err) == 0);
    require(pread_full(copy, data, sizeof data, 0) == sizeof data);
    check_blocks(data, 0, sizeof data);
}

void fuzz_one(struct input *in)
{
    struct error err;
    struct driver driver;
    AUTO_CLOSE int file = scratch_file("", 0);
    struct layer *layer = layer_open(image, file, WRITABLE_BLOCKS * LAYER_BLOCK, &err);
    require(layer);
    memset(model, 0, sizeof model);
    memset(model, 'i', IMAGE_BLOCKS);
    unsigned options = input_choice(in, 256);
    driver_start(&driver, blk_open(layer, &err), options & 1);
    for (uint8_t fill = 1; in->size > 0 && !driver.device->broken; fill++)
        make_request(&driver, in, fill);
    if (options == 0xff && !driver.device->broken)
        check_export(layer);
    driver_close(&driver);
    layer_close(layer);
}
