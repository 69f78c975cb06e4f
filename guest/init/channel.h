/* What init says to the host; see guest_protocol.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Returns the connection, from which the host's frames are to be read. */
int channel_open(struct error *err);
/* The caller closes the one before. */
void channel_replace(int connection);
/* Whether it was reset, and has not been replaced yet. */
bool channel_is_lost(void);
void channel_send(uint32_t type, uint32_t id, const void *body, size_t size);
/* Tells the host of something that init saw. */
void channel_report(const char *kind, const char *text);
/* Tells the host why init cannot go on, and ends the guest. */
_Noreturn void channel_give_up(const struct error *err);

/* vsock streams to and from the host. These report through errno. */
int channel_connect(uint32_t port);
int channel_listen(uint32_t port);
