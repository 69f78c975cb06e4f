/* Joins this process's own stdin, stdout and stderr to one command's connections. Each has a
 * thread, so a slow reader holds up only that stream, and the descriptors, which other programs may
 * share, are never made non-blocking. There is one set per process. */
#pragma once

#include "base/loop.h"
#include "guest_protocol.h"

struct streams_handlers {
    void *context;
    /* A GUEST_SIGNAL or GUEST_RESIZE for the command. */
    void (*tell)(void *context, uint32_t type, const void *body, size_t size);
    /* See keys.h. The second is NULL if the command cannot be left. */
    void (*kill_keys)(void *context);
    void (*leave_keys)(void *context);
};

/* The terminal that a command on this process's streams should get. */
struct streams_terminal {
    uint32_t flags;             /* GUEST_EXEC_TERMINAL*; 0 if it should get none */
    struct guest_window window; /* then of the usual size */
    const char *name;           /* for TERM */
};

struct streams_terminal streams_describe(void);
/* Takes the connections, of which stderr's may be -1. The handlers are called from the loop. */
int streams_start(struct loop *loop, int connections[3], uint32_t flags,
                  const struct streams_handlers *handlers, struct error *err);
/* Whether all of the command's output has been passed on. */
bool streams_are_done(void);
/* Gives output that is still on its way a moment, and puts the terminal back. Fails if output was
 * lost for another reason than that its reader had gone. */
int streams_stop(struct error *err);
/* Tells the user how to come back to the run with this id. */
void streams_say_left(const char *id);
