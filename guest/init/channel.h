/* init's end of the agent channel; see guest_protocol.h. It trusts the host. */
#pragma once

#include <stddef.h>

#include "base/loop.h"

int agent_open(struct loop *loop, struct error *err);
void agent_send(uint32_t type, uint32_t id, const void *body, size_t size);
/* Tells the host of something that init saw. */
void agent_report(const char *kind, const char *text);
/* Tells the host why init cannot go on, and ends the guest. */
_Noreturn void agent_give_up(const struct error *err);

/* vsock streams to and from the host. These report through errno. */
int agent_connect(uint32_t port);
int agent_listen(uint32_t port);
