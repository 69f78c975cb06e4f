#include "virtio/vhost_user.h"

#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"

#define FLAGS_VERSION 1u
#define FLAGS_VERSION_MASK 3u
#define FLAGS_REPLY 4u
#define FEATURE_PROTOCOL (UINT64_C(1) << 30)
#define PROTOCOL_CONFIG (UINT64_C(1) << 9)
#define QUEUE_INDEX_MASK 0xffu

enum {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    SET_MEM_TABLE = 5,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    GET_VRING_BASE = 11,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
    SET_VRING_ERR = 14,
    GET_PROTOCOL_FEATURES = 15,
    SET_PROTOCOL_FEATURES = 16,
    SET_VRING_ENABLE = 18,
    GET_CONFIG = 24,
};

struct header {
    uint32_t type, flags, size;
};

struct wire_region {
    uint64_t address, size, peer_address, offset;
};

union body {
    uint64_t number;
    struct {
        uint32_t index, number;
    } state;
    struct {
        uint32_t index, flags;
        uint64_t descriptors, used, available, log;
    } addresses;
    struct {
        uint32_t count, padding;
        struct wire_region regions[MEMORY_REGIONS_MAX];
    } table;
    struct {
        uint32_t offset, size, flags;
        uint8_t data[256];
    } config;
};

struct request {
    struct header header;
    union body body; /* zeros beyond what was sent */
    struct message_fds fds;
    unsigned queue;
};

static const char *reply(struct vhost_user *vhost, const struct request *request, uint32_t size)
{
    char whole[sizeof request->header + sizeof request->body];
    struct header header = {request->header.type, FLAGS_VERSION | FLAGS_REPLY, size};
    memcpy(whole, &header, sizeof header);
    memcpy(whole + sizeof header, &request->body, size);
    message_send(vhost->socket.fd, whole, sizeof header + size, NULL, 0);
    return NULL;
}

static const char *get_features(struct vhost_user *vhost, struct request *request)
{
    request->body.number = device_features(vhost->device) | FEATURE_PROTOCOL;
    return reply(vhost, request, sizeof request->body.number);
}

static const char *set_features(struct vhost_user *vhost, struct request *request)
{
    vhost->features = request->body.number & device_features(vhost->device);
    return NULL;
}

/* QEMU keeps the file system's configuration itself, and warns if it is offered ours. */
static const char *get_protocol_features(struct vhost_user *vhost, struct request *request)
{
    request->body.number = vhost->device->type->id == VIRTIO_ID_FS ? 0 : PROTOCOL_CONFIG;
    return reply(vhost, request, sizeof request->body.number);
}

static const char *get_config(struct vhost_user *vhost, struct request *request)
{
    uint32_t offset = request->body.config.offset, size = request->body.config.size;
    if (offset > DEVICE_CONFIG_MAX || size > sizeof request->body.config.data)
        return reply(vhost, request, 0);
    memset(request->body.config.data, 0, size);
    memcpy(request->body.config.data, vhost->device->config + offset,
           min_u64(size, DEVICE_CONFIG_MAX - offset));
    return reply(vhost, request, offsetof(union body, config.data) + size);
}

static void unmap_memory(struct vhost_user *vhost)
{
    for (size_t i = 0; i < vhost->memory.count; i++)
        munmap(vhost->mappings[i].start, vhost->mappings[i].size);
    vhost->memory.count = 0;
}

static const char *map_region(struct vhost_user *vhost, const struct wire_region *region, int fd)
{
    struct stat status;
    uint64_t size, end;
    if (__builtin_add_overflow(region->offset, region->size, &size) ||
        __builtin_add_overflow(region->address, region->size, &end) || fstat(fd, &status) < 0 ||
        size > (uint64_t)status.st_size)
        return "a memory region is larger than its file";
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (start == MAP_FAILED)
        return "a memory region cannot be mapped";
    size_t i = vhost->memory.count++;
    vhost->memory.regions[i] =
        (struct memory_region){region->address, region->size, start + region->offset};
    vhost->mappings[i].start = start;
    vhost->mappings[i].size = size;
    vhost->mappings[i].peer_address = region->peer_address;
    return NULL;
}

static const char *set_memory(struct vhost_user *vhost, struct request *request)
{
    for (unsigned i = 0; i < DEVICE_QUEUES_MAX; i++)
        if (vhost->device->queues[i].running)
            return "memory was changed under a running queue";
    if (request->body.table.count != request->fds.count)
        return "the memory table and its files do not match";
    _Static_assert(MESSAGE_FDS_MAX <= MEMORY_REGIONS_MAX, "each file has a region");
    unmap_memory(vhost);
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < request->fds.count; i++)
        problem = map_region(vhost, &request->body.table.regions[i], request->fds.fds[i]);
    return problem;
}

static const char *set_queue_size(struct vhost_user *vhost, struct request *request)
{
    vhost->queues[request->queue].layout.size = request->body.state.number;
    return NULL;
}

static const char *set_queue_addresses(struct vhost_user *vhost, struct request *request)
{
    struct queue_layout *layout = &vhost->queues[request->queue].layout;
    layout->descriptors = request->body.addresses.descriptors;
    layout->available = request->body.addresses.available;
    layout->used = request->body.addresses.used;
    return NULL;
}

static const char *set_queue_base(struct vhost_user *vhost, struct request *request)
{
    vhost->queues[request->queue].next = (uint16_t)request->body.state.number;
    return NULL;
}

/* The queue may be started again from this index, as when a domain is suspended and resumed, so no
 * chain before it may be left unfinished. */
static const char *stop_queue(struct vhost_user *vhost, struct request *request)
{
    if (vhost->device->type->drain)
        vhost->device->type->drain(vhost->device);
    device_stop_queue(vhost->device, request->queue);
    request->body.state.number = vhost->device->queues[request->queue].ring.next;
    return reply(vhost, request, sizeof request->body.state);
}

static uint64_t guest_address(const struct vhost_user *vhost, uint64_t peer_address)
{
    for (size_t i = 0; i < vhost->memory.count; i++) {
        uint64_t offset = peer_address - vhost->mappings[i].peer_address;
        if (offset < vhost->memory.regions[i].size)
            return vhost->memory.regions[i].address + offset;
    }
    return UINT64_MAX;
}

static const char *start_queue(struct vhost_user *vhost, struct request *request)
{
    if (request->fds.count != 1 ||
        device_set_notification(vhost->device, request->queue, take_fd(&request->fds.fds[0])) < 0)
        return "a queue has no eventfd to notify it";
    struct queue_layout layout = vhost->queues[request->queue].layout;
    layout.descriptors = guest_address(vhost, layout.descriptors);
    layout.available = guest_address(vhost, layout.available);
    layout.used = guest_address(vhost, layout.used);
    device_start_queue(vhost->device, request->queue, &vhost->memory, &layout, vhost->features,
                       vhost->queues[request->queue].next);
    return NULL;
}

static const char *set_interrupt(struct vhost_user *vhost, struct request *request)
{
    int fd = request->fds.count == 1 ? take_fd(&request->fds.fds[0]) : -1;
    device_set_interrupt(vhost->device, request->queue, fd);
    /* QEMU swaps this eventfd after the queue has started, and would miss a signal on the old. */
    if (vhost->device->queues[request->queue].running)
        eventfd_write(fd, 1);
    return NULL;
}

static const char *acknowledge(struct vhost_user *vhost, struct request *request)
{
    (void)vhost, (void)request;
    return NULL;
}

static const struct {
    const char *(*handle)(struct vhost_user *vhost, struct request *request);
    bool names_queue;
} handlers[] = {
    [GET_FEATURES] = {get_features},
    [SET_FEATURES] = {set_features},
    [SET_OWNER] = {acknowledge},
    [SET_MEM_TABLE] = {set_memory},
    [SET_VRING_NUM] = {set_queue_size, true},
    [SET_VRING_ADDR] = {set_queue_addresses, true},
    [SET_VRING_BASE] = {set_queue_base, true},
    [GET_VRING_BASE] = {stop_queue, true},
    [SET_VRING_KICK] = {start_queue, true},
    [SET_VRING_CALL] = {set_interrupt, true},
    [SET_VRING_ERR] = {acknowledge, true},
    [GET_PROTOCOL_FEATURES] = {get_protocol_features},
    [SET_PROTOCOL_FEATURES] = {acknowledge},
    [SET_VRING_ENABLE] = {acknowledge, true}, /* QEMU disables a queue only to stop it next */
    [GET_CONFIG] = {get_config},
};

static const char *serve(struct vhost_user *vhost, struct request *request)
{
    const struct header *header = &request->header;
    if ((header->flags & FLAGS_VERSION_MASK) != FLAGS_VERSION ||
        header->size > sizeof(union body) ||
        read_full(vhost->socket.fd, &request->body, header->size) != header->size)
        return "a vhost-user message is misshapen";
    if (header->type >= ARRAY_SIZE(handlers) || !handlers[header->type].handle)
        return "a vhost-user message was not agreed on";
    request->queue = request->body.state.index & QUEUE_INDEX_MASK;
    if (handlers[header->type].names_queue && request->queue >= vhost->device->type->queue_count)
        return "there is no such queue";
    return handlers[header->type].handle(vhost, request);
}

static void on_socket(struct watch *watch, uint32_t events)
{
    (void)events;
    struct vhost_user *vhost = CONTAINER_OF(watch, struct vhost_user, socket);
    struct request request = {0};
    ssize_t size =
        message_receive(watch->fd, &request.header, sizeof request.header, &request.fds, 0);
    const char *problem = size == sizeof request.header ? serve(vhost, &request) : NULL;
    message_fds_close(&request.fds);
    if (problem)
        device_fault(vhost->device, problem);
    /* If QEMU has gone, the supervisor sees that for itself. */
    if (problem || size != sizeof request.header)
        loop_drop(&vhost->device->loop, watch);
}

int vhost_user_open(struct vhost_user *vhost, struct device *device, int socket, struct error *err)
{
    *vhost = (struct vhost_user){.device = device, .socket = {socket, on_socket}};
    if (loop_watch(&device->loop, &vhost->socket, EPOLLIN) < 0)
        return fail_errno(err, "serve the %s device to QEMU", device->type->name);
    return 0;
}

void vhost_user_close(struct vhost_user *vhost)
{
    for (unsigned i = 0; i < DEVICE_QUEUES_MAX; i++)
        device_stop_queue(vhost->device, i);
    loop_drop(&vhost->device->loop, &vhost->socket);
    unmap_memory(vhost);
}
