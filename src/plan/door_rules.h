/* One door, and the requests that it allows. It holds no pointer and no secret, so that it can be
 * copied whole to the process that enforces it. */
#pragma once

#include <limits.h>

#include "plan/door_url.h"

#define DOORS_MAX 32
#define DOOR_SINKHOLES 2 /* the doors that --sinkhole adds: one with TLS, and one without */
#define DOOR_RULES_MAX 8
#define DOOR_PATH_SIZE 1024
#define DOOR_WORD_SIZE 128
#define DOOR_UNLIMITED UINT64_MAX

enum door_kind {
    DOOR_HTTPS,
    DOOR_HTTP,
    DOOR_TCP,
    DOOR_INWARD,
};

enum {
    DOOR_GET = 1 << 0,
    DOOR_HEAD = 1 << 1,
    DOOR_POST = 1 << 2,
    DOOR_PUT = 1 << 3,
    DOOR_PATCH = 1 << 4,
    DOOR_DELETE = 1 << 5,
    DOOR_OPTIONS = 1 << 6,
    DOOR_READS = DOOR_GET | DOOR_HEAD, /* these never carry a body */
};

struct door_rule {
    unsigned methods;
    bool exact;                 /* the path itself, and nothing under it */
    char path[DOOR_PATH_SIZE];  /* in normal form, with no final slash; "" for every path */
    char query[DOOR_WORD_SIZE]; /* the one query allowed; "" for any */
};

struct door_budget {
    uint64_t requests, up, down;
    uint64_t rate, period; /* at most `rate` requests in any `period` nanoseconds */
};

struct door {
    enum door_kind kind;
    struct door_endpoint at; /* as the guest names it; for an inward door, the host's port */
    struct door_endpoint to; /* the pinned upstream, or port 0; for an inward door, the guest's */
    struct door_rule rules[DOOR_RULES_MAX];
    size_t rule_count;
    bool websocket;
    bool sinkhole;               /* it answers for every undeclared name, and leads nowhere */
    bool router;                 /* it leads only to the door that the supervisor picks */
    bool may_be_private;         /* a mirror that the user's own settings name */
    char ca[PATH_MAX];           /* "" for the host's store */
    char header[DOOR_WORD_SIZE]; /* carries the credential; "" if the door has none */
    char scheme[DOOR_WORD_SIZE]; /* the word before it, such as Bearer, or "" */
    char user[DOOR_WORD_SIZE];   /* for Basic, if the secret is only the password */
    struct door_budget budget;
    uint64_t idle; /* nanoseconds for which a request may make no progress */
};

/* What a guest asks for, with its host and path in normal form. */
struct door_ask {
    const char *host, *path, *query;
    unsigned method; /* 0 for one that no door can allow */
    bool has_body, upgrades;
    enum door_kind kind;
    uint16_t port; /* 0 if all the doors are of its kind and port */
};

/* In the order in which a request is checked, so the largest is the nearest miss. */
enum door_verdict {
    DOOR_WRONG_HOST,
    DOOR_WRONG_PATH,
    DOOR_WRONG_METHOD,
    DOOR_WRONG_BODY,
    DOOR_WRONG_UPGRADE,
    DOOR_ALLOWED,
};

/* Picks, of the doors that allow a request, the one with the narrowest host, then the longest path,
 * then the last. If none does, it picks the nearest miss. */
enum door_verdict door_choose(const struct door *doors, size_t count, const struct door_ask *ask,
                              size_t *chosen);
bool door_rule_covers(const struct door_rule *outer, const struct door_rule *inner);
bool door_is_http(const struct door *door);
bool door_is_basic(const struct door *door);

/* The bit for a method's name, or 0. */
unsigned door_method(const char *name, size_t length);
void door_methods_list(struct strings *out, unsigned methods);
const char *door_kind_text(enum door_kind kind);
uint16_t door_default_port(enum door_kind kind);
/* Each adds text: "https://host:port", and "GET,HEAD https://host:port/path/". */
void door_format_origin(struct buffer *out, const struct door *door);
void door_format_rule(struct buffer *out, const struct door *door, const struct door_rule *rule);
/* By its first rule, if it has one. */
void door_format_name(struct buffer *out, const struct door *door);
