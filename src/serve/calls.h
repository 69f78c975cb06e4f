/* `scant serve` is two processes. The front, scant-serve, is jailed and speaks E2B's protocol. The
 * keeper holds the keys, the templates and the runs, and trusts the front with nothing: each call
 * carries the credential of the client that it is made for.
 *
 * A call is a control message on a connection of its own, whose other end the front sends over its
 * link. Its words are a key, a sandbox's token and a sandbox's id, each of which may be "", and
 * then those below. The answer has a JSON text, or is a refusal whose `number` is an HTTP status.
 */
#pragma once

#include "base/memory.h"
#include "protocol/control.h"

#define FRONT_PROGRAM "scant-serve"

enum {
    FRONT_FD_LINK = 3, /* its first message has the TLS certificate and key, and the hosts' names */
    FRONT_FD_LISTENER,
    FRONT_FD_COUNT
};

enum call_type {
    CALL_ADMIT = 128, /* counts a request, and gives the sandbox of a token; `number`: a port */
    CALL_HEALTH,      /* needs no credential */
    CALL_COUNTS,
    CALL_CREATE, /* a template, metadata, an idempotency key, `number` hosts, variables; `timeout`
                  */
    CALL_GET,
    CALL_LIST, /* the snapshots too */
    CALL_KILL,
    CALL_TIMEOUT, /* `timeout` */
    CALL_CONNECT, /* `timeout` */
    CALL_PAUSE,
    CALL_SNAPSHOT, /* its name, or "" */
    CALL_FORGET,   /* the id is a snapshot's id or name */
    CALL_FORK,     /* `number` of them; `timeout` */
    CALL_EXEC,     /* as CONTROL_EXEC. The answer has its streams, and then its connection */
    CALL_PORT,     /* `number`: one of the template's. The answer is as for CALL_EXEC */
};

enum {
    CALL_KEY,
    CALL_TOKEN,
    CALL_ID,
    CALL_WORDS
};

enum {
    CALL_AS_ROOT = 1 << 16,    /* CALL_EXEC */
    CALL_NARROWS = 1 << 17,    /* CALL_CREATE: it keeps only the doors to those hosts */
    CALL_OPEN_PORTS = 1 << 18, /* CALL_CREATE: its ports need no token */
};

#define CALL_KEPT_MAX (64 * KIB) /* of what one sandbox is created with */
#define CALL_FORKS_MAX 20
#define CALL_GONE "The sandbox was not found" /* the SDKs look for these words */

/* As `fail`, with an HTTP status for the error's code. */
#define refuse(err, status, ...)                                                                   \
    (error_set(err, __VA_ARGS__), (err)->code = (status), error_result())

static inline unsigned call_status(const struct error *err)
{
    return err->code >= 400 && err->code < 600 ? (unsigned)err->code : 500;
}
