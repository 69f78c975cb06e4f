#include "virtio/vsock.h"

#include <errno.h>
#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "guest_protocol.h"
#include "virtio/vsock_connection.h"

#define HOST_CID 2
#define FIRST_OWN_PORT (1u << 30) /* for connections that the host makes */
#define REFUSALS_MAX 256
#define PACKETS_PER_TURN 16
#define SOCKET_EVENTS (EPOLLIN | EPOLLET)

enum {
    TO_GUEST,
    FROM_GUEST
};

struct channel {
    struct vsock *vsock;
    struct watch watch;
    size_t connection_count;
    bool is_crowded;
};

struct vsock {
    struct device device;
    struct channel channels[VSOCK_PORTS_MAX];
    size_t channel_count;
    struct connection *connections;
    size_t connection_count;
    uint32_t calls;
    /* Resets that are owed for packets with no connection. From REFUSALS_MAX on, the guest
     * waits. The last is sent first. */
    struct virtio_vsock_hdr refusals[REFUSALS_MAX + VSOCK_CONNECTIONS_MAX];
    size_t refusal_count;
    void (*reached)(void);
    void (*crowded)(size_t channel);
};

static void service(struct vsock *vsock);

static void on_socket(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, socket);
    connection_wake(connection, events);
    service(connection->owner);
}

/* Half of the doors' connections are kept for them in equal parts, so that none can starve another.
 */
static bool has_room(struct vsock *vsock, uint32_t service_port)
{
    struct channel *own = &vsock->channels[service_port - GUEST_CHANNEL_PORT];
    if (own == vsock->channels)
        return vsock->connection_count < VSOCK_CONNECTIONS_MAX;
    size_t kept = VSOCK_DOOR_CONNECTIONS_MAX / 2 / (vsock->channel_count - 1), claimed = 0;
    for (struct channel *door = vsock->channels + 1; door < vsock->channels + vsock->channel_count;
         door++)
        claimed += door == own ? door->connection_count : max_u64(door->connection_count, kept);
    if (claimed < VSOCK_DOOR_CONNECTIONS_MAX && vsock->connection_count < VSOCK_CONNECTIONS_MAX)
        return true;
    if (!own->is_crowded && vsock->crowded)
        vsock->crowded((size_t)(own - vsock->channels));
    own->is_crowded = true;
    return false;
}

static struct channel *channel_of(struct vsock *vsock, const struct connection *connection)
{
    uint32_t port =
        connection->host_port >= FIRST_OWN_PORT ? connection->guest_port : connection->host_port;
    return &vsock->channels[port - GUEST_CHANNEL_PORT];
}

/* Takes `*socket` if it succeeds. Connections stay in the order in which they were made. */
static bool add_connection(struct vsock *vsock, struct connection first_state, int *socket)
{
    AUTO_FREE struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return false;
    *connection = first_state;
    connection->owner = vsock;
    connection->socket = (struct watch){*socket, on_socket};
    if (loop_watch(&vsock->device.loop, &connection->socket, SOCKET_EVENTS) < 0)
        return false;
    take_fd(socket);
    struct connection **end = &vsock->connections;
    while (*end)
        end = &(*end)->next;
    channel_of(vsock, connection)->connection_count++;
    *end = take_pointer(&connection);
    vsock->connection_count++;
    return true;
}

static void remove_connection(struct vsock *vsock, struct connection **link)
{
    struct connection *connection = *link;
    *link = connection->next;
    vsock->connection_count--;
    struct channel *channel = channel_of(vsock, connection);
    channel->is_crowded &= --channel->connection_count > 0;
    loop_drop(&vsock->device.loop, &connection->socket);
    buffer_free(&connection->backlog);
    free(connection);
}

static bool accept_request(struct vsock *vsock, const struct virtio_vsock_hdr *header)
{
    uint32_t index = header->dst_port - GUEST_CHANNEL_PORT;
    int ends[2];
    if (index >= vsock->channel_count || !has_room(vsock, header->dst_port))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        /* The first connection is init's, which without it could only shut the guest down. */
        if (vsock->connection_count > 0)
            return false;
        struct error why;
        error_set_errno(&why, "connect to the guest");
        return device_halt(&vsock->device, DEVICE_HOST_FAILED, why.text);
    }
    AUTO_CLOSE int ours = ends[0];
    AUTO_FDS struct message_fds theirs = {{ends[1]}, 1};
    struct connection connection = {.host_port = header->dst_port,
                                    .guest_port = header->src_port,
                                    .state = CONNECTION_ANSWERING,
                                    .window = header->buf_alloc,
                                    .taken = header->fwd_cnt};
    return message_send(vsock->channels[index].watch.fd, "", 1, &theirs, MSG_DONTWAIT) == 0 &&
           add_connection(vsock, connection, &ours);
}

/* Returns false if the packet is to be answered with a reset. */
static bool route(struct vsock *vsock, const struct virtio_vsock_hdr *header, struct span *payload)
{
    if (header->type != VIRTIO_VSOCK_TYPE_STREAM)
        return false;
    for (struct connection *c = vsock->connections; c; c = c->next) {
        if (c->host_port == header->dst_port && c->guest_port == header->src_port &&
            c->state != CONNECTION_GONE) {
            connection_receive(c, header, payload);
            return true;
        }
    }
    return header->op == VIRTIO_VSOCK_OP_REQUEST && accept_request(vsock, header);
}

static bool receive_packet(struct vsock *vsock)
{
    struct chain *chain =
        vsock->refusal_count < REFUSALS_MAX ? device_next(&vsock->device, FROM_GUEST) : NULL;
    struct virtio_vsock_hdr header;
    if (!chain)
        return false;
    if (vsock->reached) {
        vsock->reached();
        return false;
    }
    if (!span_read(&chain->readable, &header, sizeof header))
        return device_fault(&vsock->device, "a packet is shorter than its header");
    if (header.src_cid == GUEST_CID && header.dst_cid == HOST_CID &&
        !route(vsock, &header, &chain->readable) && header.op != VIRTIO_VSOCK_OP_RST)
        vsock->refusals[vsock->refusal_count++] = (struct virtio_vsock_hdr){
            .src_port = header.dst_port, .dst_port = header.src_port, .op = VIRTIO_VSOCK_OP_RST};
    device_finish(&vsock->device, FROM_GUEST, 0);
    return true;
}

/* Sends the connection's next packet, or with NULL a refusal. Returns whether it did. */
static bool send_packet(struct vsock *vsock, struct connection *connection)
{
    struct chain *chain = device_next(&vsock->device, TO_GUEST);
    struct virtio_vsock_hdr header;
    struct iovec parts[sizeof header];
    struct span front;
    if (!chain)
        return false;
    if (!span_split(&chain->writable, sizeof header, parts, &front) || chain->writable.size == 0)
        return device_fault(&vsock->device, "a receive buffer has no room for data");
    if (!connection)
        header = vsock->refusals[--vsock->refusal_count];
    else if (!connection_produce(connection, &header, &chain->writable))
        return false;
    header.src_cid = HOST_CID;
    header.dst_cid = GUEST_CID;
    header.type = VIRTIO_VSOCK_TYPE_STREAM;
    span_write(&front, &header, sizeof header);
    device_finish(&vsock->device, TO_GUEST, sizeof header + header.len);
    return true;
}

/* Gives each connection a turn. Returns whether anything was sent. */
static bool send_packets(struct vsock *vsock)
{
    bool sent = false;
    while (vsock->refusal_count > 0 && send_packet(vsock, NULL))
        sent = true;
    for (struct connection **link = &vsock->connections; *link;) {
        struct connection *c = *link;
        for (int i = 0; i < PACKETS_PER_TURN && connection_has_news(c) && send_packet(vsock, c);
             i++)
            sent = true;
        uint32_t events = SOCKET_EVENTS | (c->backlog.size > 0 ? EPOLLOUT : 0);
        if (connection_is_over(c) || loop_watch(&vsock->device.loop, &c->socket, events) < 0)
            remove_connection(vsock, link);
        else
            link = &c->next;
    }
    return sent;
}

/* Does a bounded share of the work and comes back for the rest, so that a guest that never lets up
 * cannot keep the host's sockets from being heard. */
static void service(struct vsock *vsock)
{
    bool progress = false;
    for (int i = 0; i < 4 * PACKETS_PER_TURN && receive_packet(vsock); i++)
        progress = true;
    progress |= send_packets(vsock);
    device_announce(&vsock->device, FROM_GUEST);
    device_announce(&vsock->device, TO_GUEST);
    if (progress)
        device_revisit(&vsock->device, FROM_GUEST);
}

static void on_channel(struct watch *watch, uint32_t events)
{
    (void)events;
    struct channel *channel = CONTAINER_OF(watch, struct channel, watch);
    struct vsock *vsock = channel->vsock;
    uint32_t port = GUEST_CHANNEL_PORT + (uint32_t)(channel - vsock->channels);
    for (int i = 0; i < PACKETS_PER_TURN; i++) {
        char byte;
        AUTO_FDS struct message_fds given = {0};
        ssize_t size = message_receive(watch->fd, &byte, 1, &given, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EMSGSIZE))
            loop_watch(&vsock->device.loop, watch, 0);
        if (size <= 0)
            break;
        struct connection connection = {.host_port =
                                            FIRST_OWN_PORT + vsock->calls++ % FIRST_OWN_PORT,
                                        .guest_port = port,
                                        .state = CONNECTION_CALLING};
        if (given.count == 1 && has_room(vsock, port))
            add_connection(vsock, connection, &given.fds[0]);
    }
    service(vsock);
}

static void notified(struct device *device, unsigned queue)
{
    (void)queue;
    service((struct vsock *)device);
}

static void vsock_close(struct device *device)
{
    struct vsock *vsock = (struct vsock *)device;
    while (vsock->connections)
        remove_connection(vsock, &vsock->connections);
}

struct saved_vsock {
    uint32_t calls, reset_count;
};

struct saved_reset {
    uint32_t host_port, guest_port;
};

/* No connection is carried over: the guest is owed a reset for each, init's channel first. */
static void vsock_save(const struct device *device, struct buffer *out)
{
    const struct vsock *vsock = (const struct vsock *)device;
    size_t owed =
        min_u64(vsock->refusal_count, ARRAY_SIZE(vsock->refusals) - vsock->connection_count);
    struct saved_vsock head = {vsock->calls, (uint32_t)(vsock->connection_count + owed)};
    buffer_add(out, &head, sizeof head);
    for (const struct connection *c = vsock->connections; c; c = c->next)
        buffer_add(out, &(struct saved_reset){c->host_port, c->guest_port},
                   sizeof(struct saved_reset));
    for (const struct virtio_vsock_hdr *at = vsock->refusals + owed; at-- > vsock->refusals;)
        buffer_add(out, &(struct saved_reset){at->src_port, at->dst_port},
                   sizeof(struct saved_reset));
}

static bool vsock_restore(struct device *device, struct span *in)
{
    struct vsock *vsock = (struct vsock *)device;
    struct saved_vsock head;
    if (!span_read(in, &head, sizeof head) || head.reset_count > ARRAY_SIZE(vsock->refusals))
        return false;
    vsock->calls = head.calls;
    vsock->refusal_count = head.reset_count;
    for (struct saved_reset reset; head.reset_count-- > 0;) {
        if (!span_read(in, &reset, sizeof reset))
            return false;
        vsock->refusals[head.reset_count] = (struct virtio_vsock_hdr){
            .src_port = reset.host_port, .dst_port = reset.guest_port, .op = VIRTIO_VSOCK_OP_RST};
    }
    return true;
}

static const struct device_type vsock_type = {
    .name = "vsock",
    .id = VIRTIO_ID_VSOCK,
    .queue_count = 3, /* the third is for events, and there are none */
    .queue_size = 128,
    .notified = notified,
    .close = vsock_close,
    .save = vsock_save,
    .restore = vsock_restore,
};

struct device *vsock_open(const int *channels, size_t count, struct error *err)
{
    struct vsock *vsock = device_create(&vsock_type, sizeof *vsock, err);
    if (!vsock)
        return NULL;
    struct virtio_vsock_config config = {GUEST_CID};
    memcpy(vsock->device.config, &config, sizeof config);
    for (size_t i = 0; i < count && i < VSOCK_PORTS_MAX; i++) {
        struct channel *channel = &vsock->channels[vsock->channel_count++];
        *channel = (struct channel){vsock, {channels[i], on_channel}};
        if (loop_watch(&vsock->device.loop, &channel->watch, EPOLLIN) < 0) {
            error_set_errno(err, "watch a vsock port");
            device_close(&vsock->device);
            return NULL;
        }
    }
    return &vsock->device;
}

void vsock_report_limits(struct device *device, void (*crowded)(size_t channel))
{
    ((struct vsock *)device)->crowded = crowded;
}

void vsock_hold(struct device *device, void (*reached)(void))
{
    ((struct vsock *)device)->reached = reached;
}
