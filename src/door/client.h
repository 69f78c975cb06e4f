/* libcurl's handles, which hold the connections that can be used again. Spare ones wait on a stack,
 * so that a new connection from the guest need not cost a new handshake upstream. */
#pragma once

#include "door/trust.h"

struct client {
    CURLM *multi;
    CURL *easy; /* new for each request: see base/transfer.h */
    struct trust_memory verified;
};

/* Returns NULL if memory runs out. */
struct client *client_take(void);
void client_return(struct client *client);
