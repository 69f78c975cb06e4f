/* The guest's only resolver. It answers the doors' names from a table, and has nowhere to forward
 * the others. Queries are untrusted. */
#pragma once

#include <arpa/nameser.h>
#include <stdbool.h>
#include <stddef.h>

#include "guest_doors.h"

#define RESOLVER_PORT 53
#define RESOLVER_PACKET_MAX NS_PACKETSZ

struct resolver_question {
    char name[NS_MAXDNAME]; /* "" for one that tells nothing: the guest's own, or a routine one */
    bool declared;
};

/* Turns the query in `packet` into its reply, and returns the reply's size, or 0 for none. */
size_t resolver_answer(const struct guest_door *table, size_t count,
                       unsigned char packet[RESOLVER_PACKET_MAX], size_t size,
                       struct resolver_question *question);
