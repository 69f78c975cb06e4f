/* One checked request on its way upstream, through libcurl. The calls block, and the transfer moves
 * only during them, so a slow guest slows the server and the other way round. Redirects are never
 * followed. One thread at a time may use it. */
#pragma once

#include "door/credential.h"
#include "door/dial.h"
#include "door/request.h"
#include "door/scrub.h"
#include "door/stream.h"

#define UPSTREAM_HEAD_MAX 65536
#define UPSTREAM_BACKLOG_MAX (8u << 20) /* of a reply that the guest cannot take yet */
#define UPSTREAM_SWITCHING 101

struct upstream {
    struct client *client;
    const char *host; /* that the server must prove to be */
    struct dial dial;
    struct credential *credential;
    struct curl_slist *headers;
    size_t slot;
    int guest; /* its connection, whose end ends the transfer */
    uint64_t idle, last_progress;
    bool metered; /* false when the request is a peer's, which counts it itself */

    const char *input; /* what is being sent */
    size_t input_size;
    uint64_t input_left;
    bool input_ended, paused, upgrades;

    unsigned status; /* 0 until the reply's head is whole */
    size_t head_size;
    struct scrub body;
    bool done, timed_out;
    char problem[CURL_ERROR_SIZE]; /* why it failed, or "" */
    char detail[CURL_ERROR_SIZE];  /* libcurl writes here */
};

/* Waits until the request is logged, and starts it. If it cannot, the transfer is done, with a
 * problem. `upstream` starts as {0}, but for `guest` and `dial.routed`, and must be closed before
 * `request` is freed. */
void upstream_open(struct upstream *upstream, const struct request *request, const char *method,
                   size_t slot);
/* Sends a part of the body. Once the transfer is done, the rest is dropped. */
void upstream_send(struct upstream *upstream, const char *data, size_t size);
/* Waits for the head of the reply. Returns false if there will be none. */
bool upstream_await_reply(struct upstream *upstream);
/* Calls `add` for each header that the guest may see. */
void upstream_headers(const struct upstream *upstream,
                      void (*add)(void *context, const char *name, const char *value),
                      void *context);
/* The size of the body as the guest will get it, or REQUEST_SIZE_UNKNOWN. */
uint64_t upstream_body_size(const struct upstream *upstream);
/* Waits for some of the body. Returns 0 at its end or on failure. */
size_t upstream_receive(struct upstream *upstream, char *data, size_t capacity);
/* After a 101: relays between the server and `guest` until either is done. */
void upstream_tunnel(struct upstream *upstream, const struct stream *guest, const char *early,
                     size_t early_size);
/* Ends the transfer if it is still going, and logs how it went. It may be called again. */
void upstream_finish(struct upstream *upstream, const char *problem);
void upstream_close(struct upstream *upstream);
