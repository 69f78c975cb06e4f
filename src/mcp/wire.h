/* JSON-RPC, one message to a line. Any thread may send. */
#pragma once

#include "base/json.h"

#define WIRE_MESSAGE_MAX (16u << 20)
#define WIRE_VALUES_MAX 200000
#define WIRE_BATCH_MAX 100

enum {
    WIRE_PARSE_ERROR = -32700,
    WIRE_INVALID_REQUEST = -32600,
    WIRE_NO_METHOD = -32601,
    WIRE_INVALID_PARAMS = -32602,
    WIRE_INTERNAL_ERROR = -32603,
    WIRE_UNSUPPORTED_VERSION = -32022,
};

struct wire_request {
    cJSON *json; /* owns the next three */
    const cJSON *id, *params;
    const char *method;
    struct wire_batch *batch; /* that its answer is a part of, or NULL */
    const char *flaw;         /* what one of its strings holds that is no text, or NULL */
    bool stateless;           /* it names its protocol version, as from 2026-07-28 on */
};

/* Reads what stdin has, answers the lines that are no requests or notifications, and passes on the
 * others. `take` may take the request, by zeroing it, and then releases it. Returns false at the
 * end of the input. */
bool wire_read(void (*take)(struct wire_request *request));
void wire_release(struct wire_request *request);
void wire_allow_batches(bool allowed);

/* Each takes `data`, `result` or `params`. `data` may be NULL. */
void wire_error(const struct wire_request *request, int code, cJSON *data, const char *format, ...)
    PRINTF_LIKE(4);
void wire_result(const struct wire_request *request, cJSON *result);
/* Drops the notification rather than wait for the client. */
void wire_notify(const char *method, cJSON *params);
cJSON *wire_server_info(void);
