/* The body of a GUEST_DOORS frame: an array of struct guest_door, which may be empty. A later frame
 * adds rows, and replaces those for the same name or place. It only makes doors convenient. Every
 * rule is enforced on the host, whatever the guest does with this. */
#pragma once

#include <stdint.h>

#define GUEST_DOOR_NAME_SIZE 256
#define GUEST_REPORT_NAME "name" /* the kind of report for a name that no door declares */
#define GUEST_DOOR_ANY "*"       /* the sinkhole's name: it answers for all that are undeclared */

/* Doors have addresses in 127.77.0.0/24. A container cannot reach those, so with containers they
 * are in 192.0.2.0/24, which is no real network's. */
#define GUEST_DOORS_NETWORK 0x7f4d0000u
#define GUEST_CONTAINER_DOORS_NETWORK 0xc0000200u
#define GUEST_CONTAINER_RESOLVER "192.0.2.253"

enum guest_door_kind {
    GUEST_DOOR_NAME = 1, /* `name` resolves to `address`, which is added to the loopback device */
    GUEST_DOOR_OUT,      /* connections to `address` and `port` go to the host's `vsock_port` */
    GUEST_DOOR_IN,       /* the host's connections to `vsock_port` go to `port` on loopback */
    GUEST_DOOR_RESOLVER, /* the resolver also answers at `address` */
};

struct guest_door {
    uint32_t kind;
    uint32_t address; /* IPv4, in network order */
    uint32_t port, vsock_port;
    uint32_t is_raw;
    char name[GUEST_DOOR_NAME_SIZE]; /* lower case; "*.example.com" stands for its subdomains */
};
