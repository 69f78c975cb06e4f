/* The virtio-mmio transport and the virtqueue. The input chooses a device, and is then a list of
 * steps: accesses to registers, writes to guest memory, and a driver's whole start in one. */
#include "raw.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <unistd.h>

#define HIGH_RAM_AT (UINT64_C(1) << 32)

static void access_register(struct driver *driver, struct input *in, bool writes)
{
    uint64_t offset = input_edgy(in) % MMIO_SIZE, value = input_edgy(in);
    size_t size = 1 + input_choice(in, sizeof value);
    AUTO_FREE char *data = malloc(size);
    require(data);
    memcpy(data, &value, size);
    if (writes)
        mmio_write(&driver->mmio, offset, data, size);
    else
        mmio_read(&driver->mmio, offset, data, size);
}

/* The options say whether to use event indexes, and which setting to spoil, if any. */
static void activate(struct driver *driver, struct input *in)
{
    struct queue_layout layouts[] = {raw_layout(0), raw_layout(1), raw_layout(2)};
    uint64_t *rings[] = {&layouts[0].descriptors, &layouts[0].available, &layouts[0].used};
    unsigned options = input_choice(in, 16), spoilt = options >> 1;
    if (spoilt == 4)
        layouts[0].size = (uint32_t)input_edgy(in);
    else if (spoilt > 4)
        *rings[spoilt - 5] = input_edgy(in);
    driver_activate(driver, layouts, options & 1);
}

static void take_step(struct driver *driver, struct input *in)
{
    unsigned step = input_choice(in, 8);
    if (step < 2) {
        access_register(driver, in, step);
    } else if (step == 2) {
        uint64_t offset = 4 * input_choice(in, VIRTIO_MMIO_CONFIG / 4);
        driver_write(driver, offset, (uint32_t)input_edgy(in));
    } else if (step == 3) {
        activate(driver, in);
    } else if (step == 4) {
        driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, input_choice(in, DEVICE_QUEUES_MAX));
        driver_settle(driver->device);
    } else {
        raw_scribble(driver->memory.regions[0].host, in);
    }
}

static void *zeroed_pages(void)
{
    void *pages;
    require(posix_memalign(&pages, (size_t)getpagesize(), RAW_RAM) == 0);
    return memset(pages, 0, RAW_RAM);
}

void fuzz_one(struct input *in)
{
    AUTO_FREE char *low = zeroed_pages(), *high = zeroed_pages();
    struct raw_parts parts;
    struct driver driver;
    driver_open(&driver, raw_open(&parts, in));
    driver.memory = (struct guest_memory){{{0, RAW_RAM, low}, {HIGH_RAM_AT, RAW_RAM, high}}, 2};
    while (in->size > 0) {
        struct queue before = driver.device->queues[0].ring;
        bool was_broken = driver.device->broken;
        take_step(&driver, in);
        const struct queue *after = &driver.device->queues[0].ring;
        /* A queue that has started never moves, and a halted device does nothing more. */
        require(!before.size || (after->size == before.size && after->used == before.used));
        require(!was_broken || (driver.device->broken && after->finished == before.finished));
    }
    driver_settle(driver.device);
    uint32_t status;
    mmio_read(&driver.mmio, VIRTIO_MMIO_STATUS, &status, sizeof status);
    require(!driver.device->broken || status & VIRTIO_CONFIG_S_NEEDS_RESET);
    driver_close(&driver);
    raw_close(&parts);
}
