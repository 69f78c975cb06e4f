#include "virtio/queue.h"

#include <linux/virtio_ring.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "virtio is little-endian, as hosts are");

static void *aligned_at(const struct guest_memory *memory, uint64_t address, uint64_t size,
                        uintptr_t alignment)
{
    void *host = memory_at(memory, address, size);
    return (uintptr_t)host % alignment == 0 ? host : NULL;
}

const char *queue_start(struct queue *queue, const struct guest_memory *memory,
                        const struct queue_layout *layout, uint64_t features, uint16_t next)
{
    uint64_t size = layout->size;
    if (size == 0 || size > QUEUE_SIZE_MAX || (size & (size - 1)))
        return "a queue's size is not a power of two within the limit";
    *queue = (struct queue){
        .memory = memory,
        .descriptors = aligned_at(memory, layout->descriptors, 16 * size, VRING_DESC_ALIGN_SIZE),
        .available = aligned_at(memory, layout->available, 6 + 2 * size, VRING_AVAIL_ALIGN_SIZE),
        .used = aligned_at(memory, layout->used, 6 + 8 * size, VRING_USED_ALIGN_SIZE),
        .size = (uint16_t)size,
        .next = next,
        .finished = next,
        .announced = next,
        .event_index = features & (UINT64_C(1) << VIRTIO_RING_F_EVENT_IDX),
    };
    if (!queue->descriptors || !queue->available || !queue->used)
        return "a queue's rings are misaligned or outside memory";
    return NULL;
}

static uint16_t load(const uint16_t *shared)
{
    return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

/* The barrier keeps the compiler from reading the guest's copy again in place of ours. */
static struct vring_desc copy_descriptor(const char *table, size_t index)
{
    struct vring_desc descriptor;
    memcpy(&descriptor, table + index * sizeof descriptor, sizeof descriptor);
    __asm__ volatile("" : "+m"(descriptor) : : "memory");
    return descriptor;
}

static const char *add_part(const struct queue *queue, struct chain *chain,
                            const struct vring_desc *descriptor)
{
    bool writable = descriptor->flags & VRING_DESC_F_WRITE;
    size_t count = chain->readable.count + chain->writable.count;
    void *host = memory_at(queue->memory, descriptor->addr, descriptor->len);
    if (descriptor->len == 0)
        return NULL;
    if (!host)
        return "a buffer lies outside memory";
    if (!writable && chain->writable.count > 0)
        return "a readable buffer follows a writable one";
    if (count == CHAIN_PARTS_MAX ||
        chain->readable.size + chain->writable.size + descriptor->len > CHAIN_BYTES_MAX)
        return "a chain is too large";
    struct span *span = writable ? &chain->writable : &chain->readable;
    if (span->count++ == 0)
        span->parts = &chain->parts[count];
    span->size += descriptor->len;
    chain->parts[count] = (struct iovec){host, descriptor->len};
    return NULL;
}

static const char *walk_chain(const struct queue *queue, struct chain *chain)
{
    const char *table = (const char *)queue->descriptors;
    size_t entries = queue->size, index = chain->head;
    bool indirect = false;
    chain->readable = chain->writable = (struct span){.parts = chain->parts};
    for (size_t steps = 1;; steps++) {
        if (index >= entries)
            return "a chain leads out of its table";
        if (steps > entries)
            return "a chain loops";
        struct vring_desc descriptor = copy_descriptor(table, index);
        if (descriptor.flags & VRING_DESC_F_INDIRECT) {
            table = memory_at(queue->memory, descriptor.addr, descriptor.len);
            entries = descriptor.len / sizeof descriptor;
            if (indirect || (descriptor.flags & VRING_DESC_F_NEXT) || !table ||
                descriptor.len % sizeof descriptor || entries > CHAIN_PARTS_MAX)
                return "an indirect table is nested, chained, misshapen or outside memory";
            indirect = true;
            index = steps = 0;
            continue;
        }
        const char *problem = add_part(queue, chain, &descriptor);
        if (problem || !(descriptor.flags & VRING_DESC_F_NEXT))
            return problem;
        index = descriptor.next;
    }
}

static uint16_t count_waiting(struct queue *queue)
{
    uint16_t waiting = load(&queue->available->idx) - queue->next;
    if (waiting > 0 || !queue->event_index)
        return waiting;
    /* Ask to be notified, then look again, for a chain that was added in between. */
    uint16_t *wanted = (uint16_t *)&queue->used->ring[queue->size];
    __atomic_store_n(wanted, queue->next, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return load(&queue->available->idx) - queue->next;
}

const char *queue_peek(struct queue *queue, struct chain *chain, bool *found)
{
    uint16_t waiting = count_waiting(queue);
    *found = false;
    if (waiting == 0)
        return NULL;
    if (waiting > queue->size)
        return "more chains are offered than the queue holds";
    chain->head = load(&queue->available->ring[queue->next & (queue->size - 1)]);
    chain->was_set_aside = false;
    const char *problem = walk_chain(queue, chain);
    *found = !problem;
    return problem;
}

const char *queue_take_up(struct queue *queue, struct chain *chain, uint16_t head)
{
    chain->head = head;
    chain->was_set_aside = true;
    return walk_chain(queue, chain);
}

void queue_set_aside(struct queue *queue)
{
    queue->next++;
}

void queue_finish(struct queue *queue, const struct chain *chain, size_t written)
{
    queue->next += !chain->was_set_aside;
    queue->used->ring[queue->finished & (queue->size - 1)] =
        (struct vring_used_elem){chain->head, (uint32_t)written};
    __atomic_store_n(&queue->used->idx, ++queue->finished, __ATOMIC_RELEASE);
}

bool queue_wants_interrupt(struct queue *queue)
{
    uint16_t before = queue->announced;
    if (before == queue->finished)
        return false;
    queue->announced = queue->finished;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (queue->event_index)
        return vring_need_event(load(&queue->available->ring[queue->size]), queue->finished,
                                before);
    return !(load(&queue->available->flags) & VRING_AVAIL_F_NO_INTERRUPT);
}
