#include "virtio/vsock_connection.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/memory.h"

#define SHUT_BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)
#define CREDIT_STEP (CONNECTION_WINDOW / 4)
#define PACKET_MAX 65536

/* Returns how much of `data` is dealt with. Once the host has stopped reading, all of it is. */
static size_t forward(struct connection *c, const struct span *data)
{
    struct msghdr message = {.msg_iov = data->parts, .msg_iovlen = data->count};
    ssize_t sent = sendmsg(c->socket.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return 0;
    if (sent < 0) {
        c->host_shut |= VIRTIO_VSOCK_SHUTDOWN_RCV;
        sent = (ssize_t)data->size;
    }
    c->forwarded += (uint32_t)sent;
    return (size_t)sent;
}

/* The guest's end of sending takes effect only after all that it sent before. */
static void deliver_backlog(struct connection *c)
{
    struct iovec part = {c->backlog.data, c->backlog.size};
    if (c->backlog.size > 0)
        buffer_drop_front(&c->backlog, forward(c, &(struct span){&part, 1, part.iov_len}));
    if (c->backlog.size > 0)
        return;
    buffer_free(&c->backlog);
    if (c->guest_shut & VIRTIO_VSOCK_SHUTDOWN_SEND)
        shutdown(c->socket.fd, SHUT_WR);
    if (c->guest_shut == SHUT_BOTH && c->state == CONNECTION_OPEN)
        c->state = CONNECTION_RESETTING;
}

static bool receive_data(struct connection *c, size_t size, struct span *payload)
{
    if (size > payload->size || size > CONNECTION_WINDOW - c->backlog.size ||
        (c->guest_shut & VIRTIO_VSOCK_SHUTDOWN_SEND))
        return false;
    span_limit(payload, size);
    if (c->backlog.size == 0 && size > 0)
        span_skip(payload, forward(c, payload));
    for (size_t i = 0; i < payload->count; i++)
        buffer_add(&c->backlog, payload->parts[i].iov_base, payload->parts[i].iov_len);
    return !c->backlog.failed;
}

/* Returns false if the packet has no place on an open connection. */
static bool receive_while_open(struct connection *c, const struct virtio_vsock_hdr *header,
                               struct span *payload)
{
    switch (header->op) {
    case VIRTIO_VSOCK_OP_RW:
        return receive_data(c, header->len, payload);
    case VIRTIO_VSOCK_OP_SHUTDOWN:
        c->guest_shut |= header->flags & SHUT_BOTH;
        if (c->guest_shut & VIRTIO_VSOCK_SHUTDOWN_RCV)
            shutdown(c->socket.fd, SHUT_RD);
        deliver_backlog(c);
        return true;
    case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
        c->credit_asked = true;
        return true;
    default:
        return header->op == VIRTIO_VSOCK_OP_CREDIT_UPDATE;
    }
}

void connection_receive(struct connection *c, const struct virtio_vsock_hdr *header,
                        struct span *payload)
{
    c->window = header->buf_alloc;
    c->taken = header->fwd_cnt;
    if (header->op == VIRTIO_VSOCK_OP_RST)
        c->state = CONNECTION_GONE;
    else if (header->op == VIRTIO_VSOCK_OP_RESPONSE && c->state == CONNECTION_CALLED)
        c->state = CONNECTION_OPEN;
    else if (c->state != CONNECTION_OPEN || !receive_while_open(c, header, payload))
        c->state = CONNECTION_RESETTING;
}

void connection_wake(struct connection *c, uint32_t events)
{
    if (events & (EPOLLIN | EPOLLHUP | EPOLLERR))
        c->readable = true;
    if (events & (EPOLLHUP | EPOLLERR))
        c->host_shut |= VIRTIO_VSOCK_SHUTDOWN_RCV;
    if (c->backlog.size > 0)
        deliver_backlog(c);
}

/* The counts are the guest's word. A false one can cost only its own connection. */
static uint32_t credit(const struct connection *c)
{
    uint32_t in_flight = c->sent - c->taken;
    return in_flight < c->window ? c->window - in_flight : 0;
}

static bool can_send_data(const struct connection *c)
{
    return c->readable && credit(c) > 0 && !(c->host_shut & VIRTIO_VSOCK_SHUTDOWN_SEND) &&
           !(c->guest_shut & VIRTIO_VSOCK_SHUTDOWN_RCV);
}

static bool owes_credit(const struct connection *c)
{
    return c->credit_asked || c->forwarded - c->told >= CREDIT_STEP;
}

bool connection_has_news(const struct connection *c)
{
    if (c->state == CONNECTION_OPEN)
        return can_send_data(c) || c->host_shut != c->host_shut_told || owes_credit(c);
    return c->state != CONNECTION_CALLED && c->state != CONNECTION_GONE;
}

static uint32_t read_data(struct connection *c, struct span *room)
{
    span_limit(room, min_u64(credit(c), PACKET_MAX));
    struct msghdr message = {.msg_iov = room->parts, .msg_iovlen = room->count};
    ssize_t got = recvmsg(c->socket.fd, &message, MSG_DONTWAIT);
    if (got > 0)
        return (uint32_t)got;
    c->readable = false;
    if (got == 0 || errno != EAGAIN)
        c->host_shut |= VIRTIO_VSOCK_SHUTDOWN_SEND;
    return 0;
}

static uint16_t produce_while_open(struct connection *c, struct virtio_vsock_hdr *header,
                                   struct span *room)
{
    if (can_send_data(c) && (header->len = read_data(c, room)) > 0) {
        c->sent += header->len;
        return VIRTIO_VSOCK_OP_RW;
    }
    if (c->host_shut != c->host_shut_told) {
        header->flags = c->host_shut_told = c->host_shut;
        return VIRTIO_VSOCK_OP_SHUTDOWN;
    }
    return owes_credit(c) ? VIRTIO_VSOCK_OP_CREDIT_UPDATE : VIRTIO_VSOCK_OP_INVALID;
}

bool connection_produce(struct connection *c, struct virtio_vsock_hdr *header, struct span *room)
{
    static const struct {
        uint16_t operation;
        enum connection_state then;
    } steps[CONNECTION_GONE + 1] = {
        [CONNECTION_CALLING] = {VIRTIO_VSOCK_OP_REQUEST, CONNECTION_CALLED},
        [CONNECTION_ANSWERING] = {VIRTIO_VSOCK_OP_RESPONSE, CONNECTION_OPEN},
        [CONNECTION_RESETTING] = {VIRTIO_VSOCK_OP_RST, CONNECTION_GONE},
    };
    *header = (struct virtio_vsock_hdr){.src_port = c->host_port,
                                        .dst_port = c->guest_port,
                                        .buf_alloc = CONNECTION_WINDOW,
                                        .fwd_cnt = c->forwarded};
    if (c->state == CONNECTION_OPEN)
        header->op = produce_while_open(c, header, room);
    else if ((header->op = steps[c->state].operation) != VIRTIO_VSOCK_OP_INVALID)
        c->state = steps[c->state].then;
    if (header->op == VIRTIO_VSOCK_OP_INVALID)
        return false;
    c->told = c->forwarded;
    c->credit_asked = false;
    return true;
}

bool connection_is_over(const struct connection *c)
{
    return c->state == CONNECTION_GONE && c->backlog.size == 0;
}
