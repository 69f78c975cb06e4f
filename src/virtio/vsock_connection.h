/* One vsock connection: its credit, its half-closes, and its host socket. It knows nothing of
 * queues, and trusts nothing in a packet. */
#pragma once

#include <linux/virtio_vsock.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "virtio/span.h"

/* The most that the guest may send ahead of what the host's socket has taken. */
#define CONNECTION_WINDOW (256u << 10)

enum connection_state {
    CONNECTION_CALLING,   /* the guest has yet to be asked */
    CONNECTION_CALLED,    /* and has yet to answer */
    CONNECTION_ANSWERING, /* the guest asked, and has yet to be answered */
    CONNECTION_OPEN,
    CONNECTION_RESETTING, /* the guest has yet to be told that it is over */
    CONNECTION_GONE,      /* from the guest's view; it stays until the backlog is delivered */
};

struct connection {
    struct connection *next;
    void *owner;
    struct watch socket;
    uint32_t host_port, guest_port;
    enum connection_state state;

    struct buffer backlog;          /* from the guest, not yet taken by the socket */
    uint32_t forwarded, told;       /* bytes taken by the socket, and the count last sent */
    uint32_t sent, taken, window;   /* bytes to the guest, and its word on them */
    uint32_t guest_shut, host_shut; /* VIRTIO_VSOCK_SHUTDOWN_* */
    uint32_t host_shut_told;
    bool readable, credit_asked;
};

/* Handles a packet from the guest, other than the request that made the connection. */
void connection_receive(struct connection *connection, const struct virtio_vsock_hdr *header,
                        struct span *payload);
/* Handles epoll events of the socket. */
void connection_wake(struct connection *connection, uint32_t events);
bool connection_has_news(const struct connection *connection);
/* Makes the next packet, reading any data into `room`. Returns false if there is none after all. */
bool connection_produce(struct connection *connection, struct virtio_vsock_hdr *header,
                        struct span *room);
bool connection_is_over(const struct connection *connection);
