/* The guest's side of doors: a loopback address for each name, a listener for each door that relays
 * to its vsock port, and the resolver. */
#pragma once

#include <stddef.h>

#include "base/loop.h"

/* A question has come to the resolver from this UDP port. */
typedef void doors_on_lookup(uint16_t port, const char *name, bool declared);

/* `body` is that of the GUEST_DOORS frame. Loopback must be up. */
int doors_setup(struct loop *loop, const void *body, size_t size, doors_on_lookup *on_lookup,
                struct error *err);
/* Has each listener refuse its connections, until a later table leads it to a door again. */
void doors_close_all(void);
/* Whether it is the resolver's address for containers. */
bool doors_is_resolver(uint32_t address);
/* The name of the door, or of the sinkhole, at an IPv4 address in network order; or NULL. */
const char *doors_name_at(uint32_t address, uint16_t port);
