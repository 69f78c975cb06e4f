#include "virtio/balloon.h"

#include <linux/virtio_balloon.h>
#include <linux/virtio_ids.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

#define REPORTING_QUEUE 2 /* after inflate and deflate, which a target of 0 leaves unused */

/* Only whole host pages that lie inside the buffer, which the queue has checked. */
static void give_back(const struct iovec *part)
{
    uintptr_t page = (uintptr_t)getpagesize(), base = (uintptr_t)part->iov_base;
    size_t skipped = round_up(base, page) - base;
    if (part->iov_len > skipped)
        madvise((char *)part->iov_base + skipped, (part->iov_len - skipped) / page * page,
                MADV_DONTNEED);
}

static void notified(struct device *device, unsigned queue)
{
    for (struct chain *chain; (chain = device_next(device, queue));) {
        for (size_t i = 0; queue == REPORTING_QUEUE && i < chain->writable.count; i++)
            give_back(&chain->writable.parts[i]);
        device_finish(device, queue, 0);
    }
    device_announce(device, queue);
}

static const struct device_type balloon_type = {
    .name = "balloon",
    .id = VIRTIO_ID_BALLOON,
    .features = 1 << VIRTIO_BALLOON_F_REPORTING,
    .queue_count = 3,
    .queue_size = 32,
    .notified = notified,
};

struct device *balloon_open(struct error *err)
{
    return device_create(&balloon_type, sizeof(struct device), err);
}
