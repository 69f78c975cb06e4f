#include "virtio/mmio.h"

#include <fcntl.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/fd.h"

#define MAGIC 0x74726976  /* "virt" */
#define VENDOR 0x746e6373 /* "scnt", by which the guest's kernel knows that it need not ask why */

int mmio_open(struct mmio *mmio, struct device *device, const struct guest_memory *memory,
              struct error *err)
{
    *mmio = (struct mmio){.device = device, .memory = memory, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned i = 0; i < device->type->queue_count; i++)
        if (device_set_notification(device, i, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
            return fail_errno(err, "set up the %s device", device->type->name);
    return 0;
}

static uint32_t read_register(const struct mmio *mmio, uint64_t offset)
{
    const struct mmio_state *state = &mmio->state;
    const struct device_type *type = mmio->device->type;
    bool queue_exists = state->selected < type->queue_count;
    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MAGIC;
    case VIRTIO_MMIO_VERSION:
        return 2;
    case VIRTIO_MMIO_DEVICE_ID:
        return type->id;
    case VIRTIO_MMIO_VENDOR_ID:
        return VENDOR;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        if (state->device_feature_page > 1)
            return 0;
        return (uint32_t)(device_features(mmio->device) >> (32 * state->device_feature_page));
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return queue_exists ? type->queue_size : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return queue_exists && state->queues[state->selected].ready;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        /* The line is an edge, and the rings are its only cause, so there is nothing to track. */
        return VIRTIO_MMIO_INT_VRING;
    case VIRTIO_MMIO_STATUS:
        return state->status | (mmio->device->broken ? VIRTIO_CONFIG_S_NEEDS_RESET : 0);
    case VIRTIO_MMIO_SHM_LEN_LOW:
    case VIRTIO_MMIO_SHM_LEN_HIGH:
    case VIRTIO_MMIO_SHM_BASE_LOW:
    case VIRTIO_MMIO_SHM_BASE_HIGH:
        return UINT32_MAX; /* no such region */
    default:
        return 0;
    }
}

void mmio_read(struct mmio *mmio, uint64_t offset, void *data, size_t size)
{
    memset(data, 0, size);
    if (offset >= VIRTIO_MMIO_CONFIG) {
        offset -= VIRTIO_MMIO_CONFIG;
        if (offset < DEVICE_CONFIG_MAX && size <= DEVICE_CONFIG_MAX - offset)
            memcpy(data, mmio->device->config + offset, size);
    } else if (size == sizeof(uint32_t)) {
        pthread_mutex_lock(&mmio->lock);
        uint32_t value = read_register(mmio, offset);
        pthread_mutex_unlock(&mmio->lock);
        memcpy(data, &value, sizeof value);
    }
}

static bool features_are_valid(const struct mmio *mmio)
{
    return !(mmio->state.features & ~device_features(mmio->device)) &&
           (mmio->state.features >> VIRTIO_F_VERSION_1 & 1);
}

static bool start(struct mmio *mmio)
{
    struct mmio_state *state = &mmio->state;
    if (mmio->started)
        return device_fault(mmio->device, "it was started a second time");
    if (!(state->status & VIRTIO_CONFIG_S_FEATURES_OK) || !features_are_valid(mmio))
        return device_fault(mmio->device, "it was started before its features were agreed");
    mmio->started = true;
    for (unsigned i = 0; i < mmio->device->type->queue_count; i++)
        if (state->queues[i].ready &&
            !device_start_queue(mmio->device, i, mmio->memory, &state->queues[i].layout,
                                state->features, state->queues[i].next))
            return false;
    return true;
}

static void set_status(struct mmio *mmio, uint32_t status)
{
    struct mmio_state *state = &mmio->state;
    if (status == 0) {
        for (unsigned i = 0; i < DEVICE_QUEUES_MAX; i++)
            device_stop_queue(mmio->device, i);
        *state = (struct mmio_state){0};
        return;
    }
    if (!features_are_valid(mmio))
        status &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;
    bool starts = status & ~state->status & VIRTIO_CONFIG_S_DRIVER_OK;
    state->status |= status;
    if (starts)
        start(mmio);
}

static void set_half(uint64_t *whole, bool high, uint32_t value)
{
    *whole = high ? (uint32_t)*whole | (uint64_t)value << 32 : *whole >> 32 << 32 | value;
}

static void write_queue_register(struct mmio *mmio, uint64_t offset, uint32_t value)
{
    struct mmio_state *state = &mmio->state;
    if (state->selected >= mmio->device->type->queue_count)
        return;
    if (state->status & VIRTIO_CONFIG_S_DRIVER_OK) {
        device_fault(mmio->device, "a queue was changed after it had started");
        return;
    }
    struct queue_layout *layout = &state->queues[state->selected].layout;
    uint64_t low = offset & ~UINT64_C(4);
    if (offset == VIRTIO_MMIO_QUEUE_NUM)
        layout->size = value <= mmio->device->type->queue_size ? value : 0;
    else if (offset == VIRTIO_MMIO_QUEUE_READY)
        state->queues[state->selected].ready = value & 1;
    else
        set_half(low == VIRTIO_MMIO_QUEUE_DESC_LOW    ? &layout->descriptors
                 : low == VIRTIO_MMIO_QUEUE_AVAIL_LOW ? &layout->available
                                                      : &layout->used,
                 offset != low, value);
}

static void write_register(struct mmio *mmio, uint64_t offset, uint32_t value)
{
    struct mmio_state *state = &mmio->state;
    switch (offset) {
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        state->device_feature_page = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        state->driver_feature_page = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        if (state->driver_feature_page <= 1 && !(state->status & VIRTIO_CONFIG_S_FEATURES_OK))
            set_half(&state->features, state->driver_feature_page, value);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        state->selected = value;
        break;
    case VIRTIO_MMIO_STATUS:
        set_status(mmio, value);
        break;
    case VIRTIO_MMIO_QUEUE_NUM:
    case VIRTIO_MMIO_QUEUE_READY:
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        write_queue_register(mmio, offset, value);
        break;
    default:
        break;
    }
}

static void notify(struct device *device, uint32_t queue)
{
    if (queue >= device->type->queue_count)
        return;
    if (device->type->notified_on_cpu)
        device->type->notified_on_cpu(device, queue);
    else
        device_revisit(device, queue);
}

void mmio_write(struct mmio *mmio, uint64_t offset, const void *data, size_t size)
{
    uint32_t value;
    if (size != sizeof value)
        return;
    memcpy(&value, data, sizeof value);
    if (offset == VIRTIO_MMIO_QUEUE_NOTIFY) {
        notify(mmio->device, value);
        return;
    }
    pthread_mutex_lock(&mmio->lock);
    write_register(mmio, offset, value);
    pthread_mutex_unlock(&mmio->lock);
}

void mmio_save(const struct mmio *mmio, struct buffer *out)
{
    const struct device *device = mmio->device;
    struct mmio_state state = mmio->state;
    for (unsigned i = 0; i < DEVICE_QUEUES_MAX; i++)
        state.queues[i].next = device->queues[i].ring.next;
    buffer_add(out, &state, sizeof state);
    if (device->type->save)
        device->type->save(device, out);
}

bool mmio_restore(struct mmio *mmio, struct span *in)
{
    struct device *device = mmio->device;
    return span_read(in, &mmio->state, sizeof mmio->state) &&
           (!device->type->restore || device->type->restore(device, in)) &&
           (!(mmio->state.status & VIRTIO_CONFIG_S_DRIVER_OK) || start(mmio));
}
