#include "unit.h"

#include "driver.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#include "base/memory.h"
#include "base/text.h"

#define AGREED (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER | VIRTIO_CONFIG_S_FEATURES_OK)
#define RING_SPACING 0x4000
#define STEPS_MAX 10000

static struct driver *current;

static void on_fault(struct device *device, enum device_cause cause, const char *text)
{
    (void)device, (void)cause;
    text_copy(current->fault, sizeof current->fault, text);
}

void driver_write(struct driver *driver, uint64_t offset, uint32_t value)
{
    mmio_write(&driver->mmio, offset, &value, sizeof value);
}

uint32_t driver_read(struct driver *driver, uint64_t offset)
{
    uint32_t value;
    mmio_read(&driver->mmio, offset, &value, sizeof value);
    return value;
}

struct driver *driver_open(struct device *device)
{
    struct error err;
    struct driver *driver = current = calloc(1, sizeof *driver);
    char *ram = calloc(1, DRIVER_MEMORY);
    if (!driver || !ram || !device)
        abort();
    *driver = (struct driver){device, .memory = {{{0, DRIVER_MEMORY, ram}}, 1}, .ram = ram};
    device->on_fault = on_fault;
    assert_int_equal(mmio_open(&driver->mmio, device, &driver->memory, &err), 0);
    driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1);
    driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES, 1u << (VIRTIO_F_VERSION_1 - 32));
    driver_write(driver, VIRTIO_MMIO_STATUS, AGREED);
    for (unsigned i = 0; i < device->type->queue_count; i++) {
        struct vring *ring = &driver->rings[i];
        vring_init(ring, DRIVER_QUEUE_SIZE, ram + i * RING_SPACING, 16);
        driver_write(driver, VIRTIO_MMIO_QUEUE_SEL, i);
        driver_write(driver, VIRTIO_MMIO_QUEUE_NUM, DRIVER_QUEUE_SIZE);
        driver_write(driver, VIRTIO_MMIO_QUEUE_DESC_LOW, (uint32_t)((char *)ring->desc - ram));
        driver_write(driver, VIRTIO_MMIO_QUEUE_AVAIL_LOW, (uint32_t)((char *)ring->avail - ram));
        driver_write(driver, VIRTIO_MMIO_QUEUE_USED_LOW, (uint32_t)((char *)ring->used - ram));
        driver_write(driver, VIRTIO_MMIO_QUEUE_READY, 1);
    }
    return driver;
}

void driver_start(struct driver *driver)
{
    driver_write(driver, VIRTIO_MMIO_STATUS, AGREED | VIRTIO_CONFIG_S_DRIVER_OK);
}

void driver_close(struct driver *driver)
{
    device_close(driver->device);
    free(driver->ram);
    free(driver);
}

void driver_settle(struct driver *driver)
{
    int steps = 0;
    while (loop_step(&driver->device->loop, 0) > 0)
        assert_true(++steps < STEPS_MAX);
}

void driver_offer(struct driver *driver, unsigned queue, uint16_t head)
{
    struct vring_avail *available = driver->rings[queue].avail;
    available->ring[available->idx++ % DRIVER_QUEUE_SIZE] = head;
    driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, queue);
    driver_settle(driver);
}

void driver_submit(struct driver *driver, unsigned queue, const struct vring_desc *parts,
                   size_t count)
{
    uint16_t *next = &driver->next_descriptor[queue], head = *next;
    for (size_t i = 0; i < count; i++) {
        struct vring_desc *descriptor = &driver->rings[queue].desc[*next];
        *descriptor = parts[i];
        descriptor->next = *next = (*next + 1) % DRIVER_QUEUE_SIZE;
        descriptor->flags |= i + 1 < count ? VRING_DESC_F_NEXT : 0;
    }
    driver_offer(driver, queue, head);
}
