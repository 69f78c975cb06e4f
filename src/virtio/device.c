#include "virtio/device.h"

#include <linux/virtio_config.h>
#include <linux/virtio_ring.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/memory.h"

static void on_notification(struct watch *watch, uint32_t events)
{
    (void)events;
    struct device_queue *queue = CONTAINER_OF(watch, struct device_queue, notification);
    struct device *device = queue->device;
    device->type->notified(device, (unsigned)(queue - device->queues));
}

void *device_create(const struct device_type *type, size_t size, struct error *err)
{
    AUTO_FREE struct device *device = calloc(1, size);
    if (!device) {
        error_set(err, "out of memory");
        return NULL;
    }
    device->type = type;
    for (size_t i = 0; i < DEVICE_QUEUES_MAX; i++) {
        device->queues[i].device = device;
        device->queues[i].notification = (struct watch){-1, on_notification};
        device->queues[i].interrupt = -1;
    }
    return loop_open(&device->loop, err) < 0 ? NULL : take_pointer(&device);
}

void device_close(struct device *device)
{
    if (device->type->close)
        device->type->close(device);
    for (size_t i = 0; i < DEVICE_QUEUES_MAX; i++) {
        close_fd(&device->queues[i].notification.fd);
        close_fd(&device->queues[i].interrupt);
    }
    loop_close(&device->loop);
    free(device);
}

uint64_t device_features(const struct device *device)
{
    return device->type->features | UINT64_C(1) << VIRTIO_F_VERSION_1 |
           UINT64_C(1) << VIRTIO_RING_F_INDIRECT_DESC | UINT64_C(1) << VIRTIO_RING_F_EVENT_IDX;
}

/* Every write to an eventfd is an edge, so it never has to be read. */
int device_set_notification(struct device *device, unsigned queue, int eventfd)
{
    struct watch *watch = &device->queues[queue].notification;
    loop_drop(&device->loop, watch);
    watch->fd = eventfd;
    return loop_watch(&device->loop, watch, EPOLLIN | EPOLLET);
}

void device_set_interrupt(struct device *device, unsigned queue, int eventfd)
{
    close_fd(&device->queues[queue].interrupt);
    device->queues[queue].interrupt = eventfd;
}

bool device_start_queue(struct device *device, unsigned index, const struct guest_memory *memory,
                        const struct queue_layout *layout, uint64_t features, uint16_t next)
{
    struct device_queue *queue = &device->queues[index];
    if (queue->running)
        return device_fault(device, "a running queue was started again");
    const char *problem = queue_start(&queue->ring, memory, layout, features, next);
    if (problem)
        return device_fault(device, problem);
    queue->running = true;
    /* The driver may have filled the queue before it was started. */
    device_revisit(device, index);
    return true;
}

void device_revisit(struct device *device, unsigned queue)
{
    eventfd_write(device->queues[queue].notification.fd, 1);
}

void device_stop_queue(struct device *device, unsigned queue)
{
    device->queues[queue].running = false;
}

struct chain *device_next(struct device *device, unsigned queue)
{
    if (device->broken || !device->queues[queue].running)
        return NULL;
    bool found;
    const char *problem = queue_peek(&device->queues[queue].ring, &device->chain, &found);
    if (problem)
        device_fault(device, problem);
    return found ? &device->chain : NULL;
}

void device_set_aside(struct device *device, unsigned queue)
{
    queue_set_aside(&device->queues[queue].ring);
}

struct chain *device_take_up(struct device *device, unsigned queue, uint16_t head)
{
    if (device->broken || !device->queues[queue].running)
        return NULL;
    const char *problem = queue_take_up(&device->queues[queue].ring, &device->chain, head);
    if (problem)
        device_fault(device, problem);
    return problem ? NULL : &device->chain;
}

void device_finish(struct device *device, unsigned queue, size_t written)
{
    queue_finish(&device->queues[queue].ring, &device->chain, written);
}

void device_announce(struct device *device, unsigned index)
{
    struct device_queue *queue = &device->queues[index];
    if (!queue->running || !queue_wants_interrupt(&queue->ring))
        return;
    if (device->interrupt)
        device->interrupt(device->line);
    else
        eventfd_write(queue->interrupt, 1);
}

bool device_halt(struct device *device, enum device_cause cause, const char *text)
{
    if (!atomic_exchange(&device->broken, true) && device->on_fault)
        device->on_fault(device, cause, text);
    return false;
}

bool device_fault(struct device *device, const char *text)
{
    char whole[256];
    snprintf(whole, sizeof whole, "the guest misused its %s device: %s", device->type->name, text);
    return device_halt(device, DEVICE_MISUSED, whole);
}
