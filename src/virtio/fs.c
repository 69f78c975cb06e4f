#include "virtio/fs.h"

#include <linux/virtio_fs.h>
#include <linux/virtio_ids.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "guest_protocol.h"

/* Past this many, a slow request is served at once, and the others wait for it. */
#define DELAYED_MAX 64
/* A vCPU serves small requests itself: the guest nearly always waits for the answer, and waking a
 * thread and then the vCPU again takes longer than the work. Larger ones go to the device's thread,
 * so that the guest can use one part of a file while the next is being copied. */
#define SMALL_BYTES (32 * KIB)
#define SMALL_IN_A_ROW 8

struct delayed {
    uint64_t ticket;
    unsigned queue;
    uint16_t head;
    bool answered; /* it stays listed until its ticket is ready, which frees the errand */
};

struct fs {
    struct device device;
    pthread_mutex_t lock; /* for the queues and all below */
    struct fuse_server *server;
    struct watch bell;
    struct ear {
        struct watch watch;
        struct fs *fs;
    } ears[2];
    struct delayed delayed[DELAYED_MAX];
    size_t delayed_count;
};

static void serve(struct fs *fs, unsigned queue, const struct chain *chain, bool may_delay)
{
    struct fuse_buffers request = {chain->readable.parts, chain->readable.count};
    struct fuse_buffers reply = {chain->writable.parts, chain->writable.count};
    uint64_t ticket = 0;
    size_t written = fuse_server_try(fs->server, request, reply, may_delay ? &ticket : NULL);
    if (ticket) {
        fs->delayed[fs->delayed_count++] = (struct delayed){ticket, queue, chain->head};
        device_set_aside(&fs->device, queue);
        return;
    }
    device_finish(&fs->device, queue, written);
    device_announce(&fs->device, queue);
}

/* Serves up to `count` requests of up to `size` bytes. Returns whether that was all of them. */
static bool serve_queue(struct fs *fs, unsigned queue, size_t count, size_t size)
{
    if (!fs->server)
        return true;
    for (struct chain *chain; (chain = device_next(&fs->device, queue));) {
        if (count-- == 0 || chain->readable.size + chain->writable.size > size)
            return false;
        serve(fs, queue, chain, fs->delayed_count < DELAYED_MAX);
    }
    fuse_server_idle(fs->server);
    return true;
}

static void notified(struct device *device, unsigned queue)
{
    struct fs *fs = (struct fs *)device;
    pthread_mutex_lock(&fs->lock);
    serve_queue(fs, queue, SIZE_MAX, SIZE_MAX);
    pthread_mutex_unlock(&fs->lock);
}

static void notified_on_cpu(struct device *device, unsigned queue)
{
    struct fs *fs = (struct fs *)device;
    bool done = false;
    if (pthread_mutex_trylock(&fs->lock) == 0) {
        done = serve_queue(fs, queue, SMALL_IN_A_ROW, SMALL_BYTES);
        pthread_mutex_unlock(&fs->lock);
    }
    if (!done)
        device_revisit(device, queue);
}

static void answer_delayed(struct fs *fs, struct delayed *delayed)
{
    struct chain *chain =
        delayed->answered ? NULL : device_take_up(&fs->device, delayed->queue, delayed->head);
    delayed->answered = true;
    if (chain)
        serve(fs, delayed->queue, chain, false);
}

static void drain(struct device *device)
{
    struct fs *fs = (struct fs *)device;
    pthread_mutex_lock(&fs->lock);
    size_t kept = 0;
    for (size_t i = 0; i < fs->delayed_count; i++) {
        answer_delayed(fs, &fs->delayed[i]);
        if (fs->delayed[i].ticket != FUSE_TICKET_IDLE)
            fs->delayed[kept++] = fs->delayed[i];
    }
    fs->delayed_count = kept;
    if (fs->server)
        fuse_server_idle(fs->server);
    pthread_mutex_unlock(&fs->lock);
}

static void on_bell(struct watch *watch, uint32_t events)
{
    (void)events;
    struct fs *fs = CONTAINER_OF(watch, struct fs, bell);
    size_t kept = 0;
    pthread_mutex_lock(&fs->lock);
    for (size_t i = 0; i < fs->delayed_count; i++) {
        struct delayed delayed = fs->delayed[i];
        if (fuse_server_is_ready(fs->server, delayed.ticket))
            answer_delayed(fs, &delayed);
        else
            fs->delayed[kept++] = delayed;
    }
    fs->delayed_count = kept;
    fuse_server_idle(fs->server);
    pthread_mutex_unlock(&fs->lock);
}

static void on_host_change(struct watch *watch, uint32_t events)
{
    (void)events;
    struct fs *fs = CONTAINER_OF(watch, struct ear, watch)->fs;
    pthread_mutex_lock(&fs->lock);
    fuse_server_hear(fs->server);
    pthread_mutex_unlock(&fs->lock);
}

struct fuse_server *fs_lock(struct device *device)
{
    struct fs *fs = (struct fs *)device;
    pthread_mutex_lock(&fs->lock);
    return fs->server;
}

void fs_unlock(struct device *device)
{
    pthread_mutex_unlock(&((struct fs *)device)->lock);
}

static const struct device_type fs_type = {
    .name = "workspace",
    .id = VIRTIO_ID_FS,
    .queue_count = 2, /* the high-priority queue, and one for requests */
    .queue_size = FS_QUEUE_SIZE,
    .notified = notified,
    .notified_on_cpu = notified_on_cpu,
    .drain = drain,
};

struct device *fs_open(struct error *err)
{
    struct fs *fs = device_create(&fs_type, sizeof *fs, err);
    if (!fs)
        return NULL;
    pthread_mutex_init(&fs->lock, NULL);
    struct virtio_fs_config config = {.tag = GUEST_FS_TAG, .num_request_queues = 1};
    memcpy(fs->device.config, &config, sizeof config);
    return &fs->device;
}

int fs_attach(struct device *device, struct fuse_server *server, struct error *err)
{
    struct fs *fs = (struct fs *)device;
    fs->server = server;
    fs->bell = (struct watch){fuse_server_bell(server), on_bell};
    if (loop_watch(&device->loop, &fs->bell, EPOLLIN | EPOLLET) < 0)
        return fail_errno(err, "watch the workspace's slow requests");
    int ears[ARRAY_SIZE(fs->ears)];
    fuse_server_ears(server, ears);
    for (size_t i = 0; i < ARRAY_SIZE(ears); i++) {
        fs->ears[i] = (struct ear){{ears[i], on_host_change}, fs};
        if (ears[i] >= 0 && loop_watch(&device->loop, &fs->ears[i].watch, EPOLLIN | EPOLLET) < 0)
            return fail_errno(err, "follow the host's edits");
    }
    return 0;
}
