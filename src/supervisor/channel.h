/* The supervisor's end of init's channel; see guest_protocol.h. It never blocks, and it trusts
 * nothing that the guest sends. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "guest_protocol.h"

#define CHANNEL_BACKLOG_MAX (512u << 20) /* of frames that the guest has not taken */

struct channel;

struct channel_handlers {
    /* The guest has connected. What is sent from here goes ahead of all that was queued before. */
    void (*ready)(struct channel *channel);
    /* `body` has frame->size bytes and then a NUL. */
    void (*frame)(struct channel *channel, const struct guest_frame *frame, const char *body);
    void (*broken)(struct channel *channel, const char *why);
};

struct channel {
    struct loop *loop;
    const struct channel_handlers *handlers;
    struct watch port, socket;
    bool connected;
    struct buffer inbox, outbox;
    size_t sent; /* of the outbox */
};

#define CHANNEL_NONE ((struct channel){.port.fd = -1, .socket.fd = -1})

/* Returns the VMM's end of its port. Frames may have been queued before. */
int channel_open(struct channel *channel, struct loop *loop,
                 const struct channel_handlers *handlers, struct error *err);
/* Either waits for a guest that boots to connect, or calls one that is resumed. */
int channel_listen(struct channel *channel, struct error *err);
int channel_call(struct channel *channel, const struct guest_setup *setup, struct error *err);
void channel_close(struct channel *channel);
/* Queues a frame. */
void channel_send(struct channel *channel, uint32_t type, uint32_t id, const void *body,
                  size_t size);
/* Sends what the socket takes now; the loop sends the rest. */
void channel_flush(struct channel *channel);
/* Returns a connection to one standard stream of a command. */
int channel_open_stream(struct channel *channel, uint32_t id, int fd, struct error *err);
