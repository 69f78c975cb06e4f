/* What the front's files share. Each connection has a thread, so a handler may wait. A handler that
 * fails sets an HTTP status with `refuse`, and front_reply.c puts that in the route's own form. */
#pragma once

#include <microhttpd.h>

#include "base/json.h"
#include "serve/calls.h"

#define FRONT_BODY_MAX (4 * MIB) /* of any request but an upload, and of one frame */
#define FRONT_IDLE_SECONDS 120
#define FRONT_CONNECTIONS_MAX 1024
#define FRONT_ENVD_PORT 49983
#define FRONT_ID_SIZE 72

enum form {
    FORM_OPEN,   /* REST, with no credential */
    FORM_API,    /* REST, with a key */
    FORM_FILES,  /* REST, with a token */
    FORM_UNARY,  /* Connect */
    FORM_STREAM, /* Connect, in frames */
    FORM_PORT,
};

struct exchange;
typedef int handler(struct exchange *exchange, struct error *err);

struct route {
    const char *method, *path; /* a pattern; a `*` in it is a sandbox's id */
    enum form form;
    handler *finish;
    const char *members; /* those that its JSON may have, with a space before and after each */
    /* Takes the body as it comes, unless it is NULL. */
    int (*take)(struct exchange *exchange, const char *data, size_t size, struct error *err);
};

struct exchange {
    struct MHD_Connection *connection;
    const struct route *route;
    const char *method;
    char *target; /* as it came */
    char id[FRONT_ID_SIZE];
    unsigned port;
    cJSON *sandbox, *json; /* the first if a token was given, and the second of the body */
    struct buffer body;
    uint64_t size;
    bool has_begun, is_admitted, has_failed;
    struct error problem;
    struct upload *upload;
    /* What is answered: `response`, or else `result`, which may be NULL. */
    struct MHD_Response *response;
    cJSON *result;
    unsigned status;
};

/* front.c */
struct front_settings {
    const char *certificate, *key; /* or "" */
    char *const *hosts;            /* ends with NULL */
    char domain[300];              /* under which ports are */
};
extern struct front_settings front_settings;

/* With -1, the caller adds connections and runs it. */
struct MHD_Daemon *front_open(int listener);
/* Closes the connections that have not shown a credential in time. */
void front_sweep(void);
/* These two give "" for what is not there. */
const char *front_header(const struct exchange *exchange, const char *name);
const char *front_query(const struct exchange *exchange, const char *name);
/* Reads a number of the JSON's, which stays as it is if there is none. */
int front_number(const cJSON *json, const char *key, uint64_t most, uint64_t *out,
                 struct error *err);
/* Adds NAME=VALUE for each member. */
int front_variables(const cJSON *object, struct strings *out, struct error *err);

static inline cJSON *front_member(const cJSON *object, const char *key)
{
    cJSON *value = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(value) ? NULL : value;
}

/* front_frames.c: Connect's frames, each a byte of flags and four of length before its JSON. */
enum {
    FRAME_END = 2
};
void frame_add(struct buffer *out, unsigned char flags, const cJSON *json);
/* The last frame of a stream. `problem` may be NULL. */
void frame_add_end(struct buffer *out, const struct error *problem);
/* Returns 1 and takes the first frame off `bytes`, or 0 if that is not whole yet. */
int frame_take(struct buffer *bytes, cJSON **json, struct error *err);
cJSON *frame_parse(const char *data, size_t size, struct error *err);
/* An error as Connect has it. */
cJSON *frame_describe(const struct error *problem);

/* front_link.c */
struct command {
    int streams[3], socket; /* closing the last cancels it */
};
#define COMMAND_NONE ((struct command){{-1, -1, -1}, -1})
void command_close(struct command *command);
#define AUTO_COMMAND __attribute__((cleanup(command_close)))

/* `words` ends with NULL, or is NULL. So may `result` and `command` be. */
int link_call(const struct exchange *exchange, struct control_header header, char *const *words,
              cJSON **result, struct command *command, struct error *err);
/* front_reply.c: starts a command as the user that the request names. */
int command_start(const struct exchange *exchange, struct control_header header, char *const *words,
                  struct command *out, struct error *err);
/* The same for one of init's tools. */
int command_start_tool(const struct exchange *exchange, const char *const *words,
                       struct command *out, struct error *err);
/* Reads a tool's output to the end, and fails as the tool did. `output` may be NULL. */
int command_finish_tool(struct command *command, struct buffer *output, struct error *err);
int command_send(int stream, const char *data, size_t size, struct error *err);
/* Waits until `fd` can be read. Fails if the client goes. */
int front_await(const struct exchange *exchange, int fd, struct error *err);
/* Answers with `first` and then the command's stdout, and takes both. With no socket, any end is
 * good. */
int front_stream(struct exchange *exchange, struct command *command, struct buffer *first,
                 const char *type, struct error *err);
enum MHD_Result front_reply(struct exchange *exchange);

/* front_pump.c: the commands and the watchers that outlive a request. */
enum task_kind {
    TASK_COMMAND,
    TASK_WATCHER, /* it ends with its one listener */
    TASK_POLLED,
};
/* Takes `command`, and `about`, which is what List says of it. The request listens, or gets its id.
 */
int task_start(struct exchange *exchange, enum task_kind kind, struct command *command,
               cJSON *about, struct error *err);
/* These find the task by a ProcessSelector. The first gives a copy of its stdin and its socket. */
int task_borrow(const struct exchange *exchange, const cJSON *selector, enum task_kind kind,
                bool ends_it, struct command *out, struct error *err);
int task_listen(struct exchange *exchange, const cJSON *selector, struct error *err);
cJSON *task_take_events(const struct exchange *exchange, const cJSON *selector, struct error *err);
cJSON *tasks_list(const struct exchange *exchange);

/* Each ends with a {0} row. */
extern const struct route sandbox_routes[], process_routes[], file_routes[], port_route;
void upload_free(struct upload *upload);
