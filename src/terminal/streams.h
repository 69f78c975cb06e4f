/* Joins this process's own stdin, stdout and stderr to one command's connections. Each has a
 * thread, so a slow reader holds up only that stream, and the descriptors, which other programs may
 * share, are never made non-blocking. There is one set per process. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"
#include "decoy/scan.h"
#include "guest_protocol.h"

/* On a terminal, this key pressed so many times in a row trips the kill switch. */
#define STREAMS_KILL_KEY 0x1d /* Ctrl-] */
#define STREAMS_KILL_PRESSES 3

#define STREAMS_KEPT_MAX (256u << 20) /* of each of stdout and stderr */

struct streams_handlers {
    void *context;
    /* A GUEST_SIGNAL or GUEST_RESIZE for the command. */
    void (*tell)(void *context, uint32_t type, const void *body, size_t size);
    void (*kill_keys)(void *context);
    /* The output is searched for these, unless that is NULL. Each is told once for each stream. */
    const struct decoys *decoys;
    void (*found)(void *context, int fd, size_t decoy, enum decoy_encoding encoding);
};

/* The GUEST_EXEC_TERMINAL* flags that fit this process, with the window and TERM if it has one. */
uint32_t streams_describe(struct guest_window *window, struct strings *variables);
/* Before streams_start: also writes the output to the files "stdout" and "stderr" in `folder`. */
int streams_keep(int folder, struct error *err);
/* After streams_stop: how much of stream 1 or 2 was kept, and whether that is not all of it. */
uint64_t streams_kept(int fd, bool *cut);
/* Takes the connections. The handlers are called from the loop. */
int streams_start(struct loop *loop, int connections[3], uint32_t flags,
                  const struct streams_handlers *handlers, struct error *err);
/* Whether all of the command's output has been passed on, and all decoys in it told. */
bool streams_are_done(void);
/* Gives output that is still on its way a moment, and puts the terminal back. Fails if output was
 * lost for another reason than that its reader had gone. */
int streams_stop(struct error *err);
