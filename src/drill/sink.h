/* The far side of the drill's doors: a server on loopback that takes one stream and counts it, and
 * answers every other connection with an empty HTTP reply. */
#pragma once

#include <stdint.h>

#include "base/loop.h"

struct sink {
    struct loop *loop;
    struct watch stream_listener, web_listener, stream;
    unsigned stream_port, web_port;
    uint64_t bytes;
    bool saw_late_byte;
};

int sink_open(struct sink *sink, struct loop *loop, struct error *err);
void sink_close(struct sink *sink);
/* Reads what has come so far. Returns whether the stream is still open after that. */
bool sink_is_connected(struct sink *sink);
