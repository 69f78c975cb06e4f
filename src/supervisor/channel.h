/* The supervisor's end of the agent channel; see guest_protocol.h. It never blocks, and it trusts
 * nothing that the guest sends. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "guest_protocol.h"

#define AGENT_BACKLOG_MAX (512u << 20) /* of frames that the guest has not taken */

struct agent;

struct agent_handlers {
    /* The guest has connected. What is sent from here goes ahead of all that was queued before. */
    void (*ready)(struct agent *agent);
    /* `body` has frame->size bytes and then a NUL. */
    void (*frame)(struct agent *agent, const struct guest_frame *frame, const char *body);
    void (*broken)(struct agent *agent, const char *why);
};

struct agent {
    struct loop *loop;
    const struct agent_handlers *handlers;
    struct watch port, channel;
    bool connected;
    struct buffer inbox, outbox;
    size_t sent; /* of the outbox */
};

#define AGENT_NONE ((struct agent){.port.fd = -1, .channel.fd = -1})

/* Returns the VMM's end of the agent port's channel. */
int agent_open(struct agent *agent, struct loop *loop, const struct agent_handlers *handlers,
               struct error *err);
void agent_close(struct agent *agent);
/* Queues a frame. */
void agent_send(struct agent *agent, uint32_t type, uint32_t id, const void *body, size_t size);
/* Sends what the socket takes now; the loop sends the rest. */
void agent_flush(struct agent *agent);
/* Returns a connection to one standard stream of a command. */
int agent_open_stream(struct agent *agent, uint32_t id, int fd, struct error *err);
