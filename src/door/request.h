/* The head of a request from the guest: checking it against the doors, and rebuilding it from what
 * was checked. It does no input or output, and trusts nothing that it is given. */
#pragma once

#include "plan/door_rules.h"

#define REQUEST_HEAD_MAX 65536
#define REQUEST_SIZE_UNKNOWN UINT64_MAX

struct request_field {
    const char *name, *value;
};

/* As the HTTP library split it up. */
struct request_head {
    const char *method, *target;
    const char *server_name; /* from TLS; NULL or "" if there was none */
    const struct request_field *fields;
    size_t field_count, size;
};

struct request {
    size_t door; /* which one allows it, or came nearest */
    struct door_endpoint at;
    struct buffer path, query;
    struct buffer url;      /* for the log; of a refused request, as much as could be made out */
    struct strings headers; /* to send, in libcurl's form, with no credential */
    unsigned method;
    uint64_t body_size; /* REQUEST_SIZE_UNKNOWN if it is chunked */
    bool upgrades, expects;

    const char *rule;  /* the name of the rule that refuses it, or NULL */
    char own_rule[16]; /* room for one that the supervisor names */
    struct error reason;
    struct buffer hint; /* a --door that would allow it, if there is one; safe inside '' */
};

/* `doors` share a scheme and a port. Returns whether the request is allowed. */
bool request_check(struct request *request, const struct request_head *head,
                   const struct door *doors, size_t count);
/* Refuses an allowed request whose host turned out to have an address that is not public. */
void request_refuse_address(struct request *request, const struct door *door, const char *address);
void request_free(struct request *request);

/* Whether a reply's header is passed to the guest. */
bool request_keeps_reply_header(const char *name);
/* Whether a Connection header's value lists this header, which is then for one hop alone. */
bool request_connection_lists(const char *value, const char *name);
