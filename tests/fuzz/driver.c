#include "driver.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#define AGREED (VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER | VIRTIO_CONFIG_S_FEATURES_OK)
#define LOWEST_ADDRESS 4096
#define STEPS_MAX 100000
#define UNWRITTEN 0xee

static void on_fault(struct device *device, enum device_cause cause, const char *text)
{
    require(device->broken && cause <= DEVICE_HOST_FAILED && text[0]);
}

void driver_open(struct driver *driver, struct device *device)
{
    struct error err;
    *driver = (struct driver){device};
    require(device && mmio_open(&driver->mmio, device, &driver->memory, &err) == 0);
    device->on_fault = on_fault;
}

static char *host_address(uint64_t address)
{
    return (char *)(uintptr_t)address;
}

static void free_chain(struct vring_desc **chain)
{
    for (size_t i = 0; *chain && i < 2 * DRIVER_PIECES; i++)
        free(host_address((*chain)[i].addr));
    free(take_pointer(chain));
}

void driver_close(struct driver *driver)
{
    device_close(driver->device);
    for (struct driver_queue *at = driver->queues; at < driver->queues + DEVICE_QUEUES_MAX; at++) {
        for (size_t i = 0; i < DRIVER_QUEUE_SIZE; i++)
            free_chain(&at->chains[i]);
        free(at->ring.desc);
        free(at->ring.avail);
        free(at->ring.used);
    }
}

void driver_write(struct driver *driver, uint64_t offset, uint32_t value)
{
    mmio_write(&driver->mmio, offset, &value, sizeof value);
}

static void write_address(struct driver *driver, uint64_t offset, uint64_t address)
{
    driver_write(driver, offset, (uint32_t)address);
    driver_write(driver, offset + 4, (uint32_t)(address >> 32));
}

void driver_activate(struct driver *driver, const struct queue_layout *layouts, bool event_index)
{
    driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, 0);
    driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES,
                 1u << VIRTIO_RING_F_INDIRECT_DESC | event_index << VIRTIO_RING_F_EVENT_IDX);
    driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1);
    driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES, 1u << (VIRTIO_F_VERSION_1 - 32));
    driver_write(driver, VIRTIO_MMIO_STATUS, AGREED);
    for (unsigned i = 0; i < driver->device->type->queue_count; i++) {
        driver_write(driver, VIRTIO_MMIO_QUEUE_SEL, i);
        driver_write(driver, VIRTIO_MMIO_QUEUE_NUM, layouts[i].size);
        write_address(driver, VIRTIO_MMIO_QUEUE_DESC_LOW, layouts[i].descriptors);
        write_address(driver, VIRTIO_MMIO_QUEUE_AVAIL_LOW, layouts[i].available);
        write_address(driver, VIRTIO_MMIO_QUEUE_USED_LOW, layouts[i].used);
        driver_write(driver, VIRTIO_MMIO_QUEUE_READY, 1);
    }
    driver_write(driver, VIRTIO_MMIO_STATUS, AGREED | VIRTIO_CONFIG_S_DRIVER_OK);
}

void driver_settle(struct device *device)
{
    for (int steps = 0; loop_step(&device->loop, 0) > 0; steps++)
        require(steps < STEPS_MAX);
}

void driver_start(struct driver *driver, struct device *device, bool event_index)
{
    driver_open(driver, device);
    driver->memory = (struct guest_memory){
        {{LOWEST_ADDRESS, UINT64_C(1) << 56, host_address(LOWEST_ADDRESS)}}, 1};
    struct queue_layout layouts[DEVICE_QUEUES_MAX];
    for (size_t i = 0; i < DEVICE_QUEUES_MAX; i++) {
        size_t size = DRIVER_QUEUE_SIZE;
        struct vring *ring = &driver->queues[i].ring;
        *ring = (struct vring){size, calloc(size, 16), calloc(1, 6 + 2 * size),
                               calloc(1, 6 + 8 * size)};
        layouts[i] = (struct queue_layout){(uintptr_t)ring->desc, (uintptr_t)ring->avail,
                                           (uintptr_t)ring->used, size};
    }
    driver_activate(driver, layouts, event_index);
    require(!device->broken);
}

static void add_pieces(struct vring_desc *chain, size_t first, const char *data, size_t size,
                       uint8_t cuts)
{
    const size_t sizes[DRIVER_PIECES] = {(cuts & 15) * 3, (cuts >> 4) * (size / 15), size};
    for (size_t i = 0, at = 0; i < DRIVER_PIECES; i++) {
        size_t length = min_u64(sizes[i], size - at), next = first + i + 1;
        char *piece = malloc(max_u64(length, 1));
        require(piece);
        if (data)
            memcpy(piece, data + at, length);
        else
            memset(piece, UNWRITTEN, length);
        at += length;
        uint16_t flags =
            (data ? 0 : VRING_DESC_F_WRITE) | (next < 2 * DRIVER_PIECES ? VRING_DESC_F_NEXT : 0);
        chain[first + i] = (struct vring_desc){(uintptr_t)piece, length, flags, next};
    }
}

bool driver_offer(struct driver *driver, unsigned index, const struct buffer *request, size_t room,
                  uint8_t cuts)
{
    struct driver_queue *queue = &driver->queues[index];
    if (queue->out == DRIVER_QUEUE_SIZE)
        return false;
    uint16_t head = 0;
    while (queue->chains[head])
        head++;
    struct vring_desc *chain = queue->chains[head] = calloc(2 * DRIVER_PIECES, sizeof *chain);
    require(chain);
    add_pieces(chain, 0, buffer_text(request), request->size, cuts);
    add_pieces(chain, DRIVER_PIECES, NULL, room, cuts);
    queue->out++;
    queue->ring.desc[head] = (struct vring_desc){
        (uintptr_t)chain, 2 * DRIVER_PIECES * sizeof *chain, VRING_DESC_F_INDIRECT};
    queue->ring.avail->ring[queue->ring.avail->idx++ % DRIVER_QUEUE_SIZE] = head;
    driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, index);
    return true;
}

bool driver_take(struct driver *driver, unsigned index, struct buffer *reply)
{
    struct driver_queue *queue = &driver->queues[index];
    if (queue->taken == queue->ring.used->idx)
        return false;
    struct vring_used_elem used = queue->ring.used->ring[queue->taken++ % DRIVER_QUEUE_SIZE];
    require(used.id < DRIVER_QUEUE_SIZE && queue->chains[used.id]);
    const struct vring_desc *pieces = queue->chains[used.id] + DRIVER_PIECES;
    buffer_free(reply);
    for (size_t i = 0; i < DRIVER_PIECES; i++)
        buffer_add(reply, host_address(pieces[i].addr),
                   min_u64(pieces[i].len, used.len - reply->size));
    require(reply->size == used.len);
    free_chain(&queue->chains[used.id]);
    queue->out--;
    return true;
}
