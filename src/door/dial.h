/* Where a door's connections go. Each address is vetted as the socket for it is made, so no second
 * lookup can come between the check and the connection. */
#pragma once

#include <curl/curl.h>
#include <netinet/in.h>

#include "plan/door_rules.h"

#define DIAL_SECONDS 30

/* Starts as {0}, and must outlive the transfer. */
struct dial {
    size_t door;                    /* 0 for upstream; otherwise the peer to pass the request to */
    int routed;                     /* or a router's connection to it; 0 if none, -1 once used */
    bool trusted;                   /* the address is the pinned one, or the proxy's */
    char refused[INET6_ADDRSTRLEN]; /* an address that was not allowed, or "" */
    bool tried;                     /* whether any address was */
    struct curl_slist *pin;
};

/* Sets the options of `easy` that say where and how to connect for `host`. Fails if memory runs
 * out, or with `refused` set. */
int dial_prepare(struct dial *dial, CURL *easy, size_t door, const char *host);
/* After a failure: whether the cause is that the host has no address that the door may use. */
bool dial_was_refused(const struct dial *dial);
void dial_free(struct dial *dial);
/* Sockets start with this set, or the kernel would go on sending what a killed door had queued. */
void dial_drop_on_close(int fd, bool drops);
/* Makes a connection whose other end goes out on a channel. */
int dial_channel(int channel);
