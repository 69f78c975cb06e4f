/* Watches what the commands do, and tells the host; see guest_watch.h. All of it runs as root in
 * init's loop, so an unprivileged command can neither stop it nor step out from under it. What it
 * reads of a command's memory and files is untrusted.
 *
 * Only starting a program and sending to an address wait for init. Forks, exits and files are
 * queued by the kernel, and read before each such call, which keeps the events in order. */
#pragma once

#include <stddef.h>

#include "base/loop.h"

/* `body` is that of the GUEST_WATCH frame. `tick` is called every WAITS_TICK_MS. */
int watch_start(struct loop *loop, char *body, size_t size, void (*tick)(void), struct error *err);
/* Reads all that the kernel has queued, and sends it. Does nothing unless watching is on. */
void watch_catch_up(void);
