/* What passes between the supervisor and one door's process. Both come from one build. The door
 * trusts the supervisor; the supervisor checks all that comes from the door, which faces the guest.
 */
#pragma once

#include <stdatomic.h>

#include "decoy/scan.h"
#include "plan/door.h"

#define DOOR_PROGRAM "scant-door"
#define DOOR_CONNECTIONS_MAX 512
#define DOOR_URL_MAX 8192  /* of a request's path and query */
#define DOOR_SUNK_MAX 8192 /* what the sinkhole keeps of a request's headers, and of its body */
#define DOOR_PEM_SIZE 16384
#define DOOR_SETTING_SIZE 4096

/* Two ways for a request to end that are no fault of the server or the network. */
#define DOOR_ADDRESS_REFUSED "the address is not public"
#define DOOR_ABANDONED "the guest did not finish the exchange"

/* The descriptors that `scant-door serve` starts with. */
enum {
    DOOR_FD_CONTROL = 3, /* struct door_notice from the door, struct door_answer to it */
    DOOR_FD_CHANNEL,     /* connections, as in virtio/vsock.h, from the VMM or the door's front */
    DOOR_FD_SETUP,       /* a file that holds a struct door_setup */
    DOOR_FD_METER,       /* a file to map, that holds a struct door_meter */
    DOOR_FD_POOL,        /* the same for a struct door_pool */
    DOOR_FD_LISTENER,    /* an inward door's socket on the host */
    DOOR_FD_FIRST_PEER,  /* the channel to doors[1], and so on */
};

struct door_setup {
    bool ends_tls, has_decoys;
    bool once; /* it says when its one connection is over */
    struct decoys decoys;
    char certificate[DOOR_PEM_SIZE], key[DOOR_PEM_SIZE]; /* see authority.h */
    char secret[DOOR_SECRET_SIZE];
    char ca_file[PATH_MAX], ca_folder[PATH_MAX]; /* what upstream is verified against */
    char proxy[DOOR_SETTING_SIZE], no_proxy[DOOR_SETTING_SIZE];
    size_t count;
    struct door doors[]; /* this door, then those that it is the front of */
};

enum door_direction {
    DOOR_UP, /* out of the guest */
    DOOR_DOWN,
};

/* Shared memory, so that the counts outlive a door that is killed. A slot is one connection's, and
 * describes its latest request. */
struct door_meter {
    _Atomic uint64_t bytes[2];
    struct door_slot {
        _Atomic uint64_t bytes[2];
        _Atomic uint32_t status;
        _Atomic uint32_t has_succeeded;
    } slots[DOOR_CONNECTIONS_MAX];
};

/* The bytes that count against the budget: this door's, and those of the same door in each fork. */
struct door_pool {
    _Atomic uint64_t bytes[2];
};

enum door_notice_type {
    DOOR_READY = 1,
    DOOR_FAILED,  /* reason: why the door cannot start */
    DOOR_REQUEST, /* method, url; the door waits for the answer */
    DOOR_REFUSED, /* method, url, rule, reason, hint; the door waits for the answer */
    DOOR_ENDED,   /* reason: what went wrong, or "" */
    DOOR_SPENT,   /* rule: the budget; the door passes nothing more */
    DOOR_DECOY,   /* method, url; `slot` is the decoy and `status` its encoding; the door waits */
    DOOR_SUNK,    /* method, url, rule: the headers, reason: the body; the door waits */
    /* From a router, with a socket. method, url: the host and port, rule: the path, reason: the
     * query, `status`: whether it upgrades. On the socket comes a struct door_route. */
    DOOR_ROUTE,
    DOOR_DISTRUSTED, /* url: the name in a TLS handshake that the client dropped */
    DOOR_DONE,
};

/* If it refuses nothing, the socket now leads to the door that takes the request. */
struct door_route {
    char rule[16]; /* by which it is refused, or "" */
    char reason[240];
};

enum door_text {
    DOOR_TEXT_METHOD,
    DOOR_TEXT_URL,
    DOOR_TEXT_RULE,
    DOOR_TEXT_REASON,
    DOOR_TEXT_HINT,
    DOOR_TEXT_COUNT,
};

#define DOOR_TEXT_MAX (DOOR_URL_MAX + 512)

/* Sent only as far as it is filled. */
struct door_notice {
    uint32_t type, slot, status;
    uint64_t bytes[2];
    char texts[DOOR_TEXT_COUNT * (DOOR_TEXT_MAX + 1)]; /* each ends with a NUL */
};

/* Says that the notice is in the log. Sent only as far as it is filled. */
struct door_answer {
    bool proceed;
    char secret[DOOR_SECRET_SIZE]; /* a renewed secret, or "" */
};
