/* Carries bytes from one socket to another on the loop, and never waits. A slow sink holds up the
 * source, as if the two were joined. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

struct relay {
    struct loop *loop;
    struct watch source, sink;
    struct buffer pending;
    /* Sees each piece, and adds to `pending` what is to go on. NULL to pass all. */
    void (*pass)(struct relay *relay, const char *data, size_t size);
    /* Whether each stays open when the other has gone. With no sink, what comes is dropped. */
    bool keeps_source, keeps_sink;
};

/* Takes the sockets, either of which may be -1. Set the other members, and then call relay_move. */
void relay_open(struct relay *relay, struct loop *loop, int source, int sink);
/* Puts a new socket pair at `end`, which is its source or its sink. Returns the far end, or -1. */
int relay_connect(struct relay *relay, struct watch *end, struct error *err);
/* Takes one turn. The loop does so by itself whenever a socket is ready. */
void relay_move(struct relay *relay);
/* Whether its source has ended, and all of that has been passed on. */
bool relay_is_done(const struct relay *relay);
void relay_close(struct relay *relay);
