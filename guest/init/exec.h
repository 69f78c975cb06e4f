/* The commands that run in the guest, from their start until their output has gone and their status
 * is reported. Also reaps every orphan. */
#pragma once

#include <stddef.h>

#include "base/loop.h"
#include "guest_protocol.h"

int exec_open(struct loop *loop, struct error *err);
/* `body` is that of a GUEST_EXEC frame. A command that cannot start is reported, not an error. */
int exec_start(uint32_t id, char *body, size_t size, struct error *err);
/* Takes the host's connection for one stream. It may come before the command or after its end. */
void exec_attach(uint32_t id, int stream, int connection);
/* They go on as if in the background, with no input, and their output is kept as late output. */
void exec_orphan_all(void);
void exec_resize(uint32_t id, const struct guest_window *window);
void exec_signal(uint32_t id, int signal_number);
void exec_cancel(uint32_t id);
/* For watch_start. */
void exec_tick(void);
