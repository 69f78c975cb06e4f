/* One GET or POST to a server that is not trusted, with its redirects. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/transfer.h"

#define HTTP_REDIRECTS_MAX 10
#define HTTP_STALL_SECONDS 60

struct http_request {
    const char *url;
    const char *authorization; /* a header's value, sent to the origin of `url` alone; or NULL */
    const char *accept;        /* or NULL */
    const char *form;          /* the body of a POST, which follows no redirect; or NULL */
    uint64_t resume_at;
    /* Gets the body of a successful reply, with the offset of each piece in the whole. */
    int (*take)(void *context, uint64_t offset, const char *data, size_t size, struct error *err);
    void *context;
};

struct http_reply {
    long status;
    CURLcode failure;
    bool left_origin;
    char origin[300];     /* that the reply came from */
    uint64_t retry_after; /* seconds */
    char challenge[2048]; /* WWW-Authenticate */
    char complaint[1024]; /* the start of an unsuccessful reply's body */
};

/* Returns 0 for any whole reply, whatever its status. */
int http_fetch(CURLSH *pool, const struct http_request *request, struct http_reply *reply,
               struct error *err);
/* Whether a URL names this machine. */
bool http_is_loopback(const char *url);
/* Whether a server at `from` may send the client to `to`: to HTTPS anywhere but this machine, and
 * to this machine only from it. */
bool http_may_lead_to(const char *from, const char *to);
/* The value of a parameter of a challenge, such as `realm`. False if it has none. */
bool http_challenge_value(const char *challenge, const char *name, struct buffer *value);
