#include "door/server.h"

#include <microhttpd.h>
#include <pthread.h>
#include <string.h>
#include <sys/un.h>

#include "base/memory.h"
#include "base/text.h"
#include "door/authority.h"
#include "door/control.h"
#include "door/slots.h"
#include "door/upstream.h"

#define CONNECTION_MEMORY (3 * REQUEST_HEAD_MAX) /* a request's head, a reply's, and buffers */
#define STACK_SIZE (512u << 10)
#define BLOCK_SIZE 65536
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* One request and its reply. */
struct exchange {
    struct MHD_Connection *connection;
    size_t slot;
    char *target;
    bool checked, forwarded, sinking;
    uint64_t drained;
    struct request request;
    struct upstream upstream;
    struct decoy_scan search;
    struct sunk sunk;
};

static struct MHD_Daemon *daemon_;

static uint64_t head_time(void)
{
    return min_u64(SERVER_HEAD_TIME, setup->doors[0].idle);
}

/* The guest's time runs only while the door is waiting for it. */
static void await_guest(const struct exchange *exchange)
{
    slot_allow(exchange->slot, setup->doors[exchange->request.door].idle);
}

static struct stream stream_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_session_t session = tls ? tls->tls_session : NULL;
    return (struct stream){
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        session};
}

/* A connection's thread holds the name that its client asked for, until the handshake is done. One
 * that ends before that has most likely had its certificate refused. */
static pthread_key_t unproven_name;

static void on_dropped_handshake(void *name)
{
    control_tell(DOOR_DISTRUSTED, name);
    free(name);
}

static int on_finished(gnutls_session_t session, unsigned type, unsigned when, unsigned is_incoming,
                       const gnutls_datum_t *message)
{
    (void)session, (void)type, (void)when, (void)message;
    if (is_incoming) {
        free(pthread_getspecific(unproven_name));
        pthread_setspecific(unproven_name, NULL);
    }
    return 0;
}

static int on_hello(gnutls_session_t session, const gnutls_datum_t *authorities,
                    int authority_count, const gnutls_pk_algorithm_t *algorithms,
                    int algorithm_count, gnutls_pcert_st **chain, unsigned *length,
                    gnutls_privkey_t *key)
{
    char name[DOOR_HOST_SIZE] = "";
    authority_asked_name(session, name, sizeof name);
    if (!pthread_getspecific(unproven_name))
        pthread_setspecific(unproven_name, strdup(*name ? name : setup->doors[0].at.host));
    gnutls_handshake_set_hook_function(session, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST,
                                       on_finished);
    return authority_present(session, authorities, authority_count, algorithms, algorithm_count,
                             chain, length, key);
}

static void on_connection(void *unused, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)unused;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (*context)
            slot_close(*(size_t *)*context);
        if (setup->once)
            control_tell(DOOR_DONE, NULL);
        free(*context);
        return;
    }
    int fd = stream_of(connection).fd;
    AUTO_FREE size_t *slot = malloc(sizeof *slot);
    if (!slot || (*slot = slot_open(fd)) == SLOT_NONE) {
        shutdown(fd, SHUT_RDWR);
        return;
    }
    slot_allow(*slot, head_time());
    *context = take_pointer(&slot);
}

/* The only place where the library gives the target as it was sent. */
static void *on_target(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused;
    const size_t *slot =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    AUTO_FREE struct exchange *exchange = slot ? calloc(1, sizeof *exchange) : NULL;
    if (!exchange || !(exchange->target = strdup(target ? target : "")))
        return NULL;
    exchange->connection = connection;
    exchange->slot = *slot;
    exchange->search = control_new_search();
    return take_pointer(&exchange);
}

static void log_refusal(const struct request *request, const char *method)
{
    control_refused((const char *[DOOR_TEXT_COUNT]){method, buffer_text(&request->url),
                                                    request->rule, request->reason.text,
                                                    buffer_text(&request->hint)});
}

static void search(struct exchange *exchange, const char *method, const char *data, size_t size)
{
    control_search(&exchange->search, method, buffer_text(&exchange->request.url), data, size);
}

/* All that the guest sent, and not only what would be passed on. */
static void search_head(struct exchange *exchange, const struct request_head *head)
{
    search(exchange, head->method, head->method, strlen(head->method));
    search(exchange, head->method, head->target, strlen(head->target));
    for (size_t i = 0; i < head->field_count; i++) {
        search(exchange, head->method, head->fields[i].name, strlen(head->fields[i].name));
        search(exchange, head->method, head->fields[i].value, strlen(head->fields[i].value));
    }
}

static void log_sunk(struct exchange *exchange)
{
    if (exchange->sinking)
        control_sunk(&exchange->sunk, buffer_text(&exchange->request.url));
    exchange->sinking = false;
}

static void on_completed(void *unused, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode code)
{
    (void)unused, (void)connection, (void)code;
    AUTO_FREE struct exchange *exchange = take_pointer(context);
    if (!exchange)
        return;
    struct request *request = &exchange->request;
    if (!exchange->checked) {
        request->rule = "malformed";
        door_format_origin(&request->url, setup->doors);
        buffer_add_text(&request->url, exchange->target);
        error_set(&request->reason, "the request's head was malformed, too large or too slow");
        search(exchange, "?", exchange->target, strlen(exchange->target));
        log_refusal(request, "?");
    }
    log_sunk(exchange);
    sunk_free(&exchange->sunk);
    if (exchange->forwarded)
        upstream_close(&exchange->upstream);
    slot_allow(exchange->slot, head_time());
    request_free(request);
    free(exchange->target);
}

static enum MHD_Result add_field(void *fields, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    (void)kind;
    buffer_add(fields, &(struct request_field){name, value ? value : ""},
               sizeof(struct request_field));
    return MHD_YES;
}

static void forward(struct exchange *exchange, const char *method)
{
    struct upstream *upstream = &exchange->upstream;
    upstream->guest = stream_of(exchange->connection).fd;
    if (setup->doors[exchange->request.door].router)
        upstream->dial.routed = control_route(&exchange->request, method, upstream->guest);
    if ((exchange->forwarded = upstream->dial.routed >= 0))
        upstream_open(upstream, &exchange->request, method, exchange->slot);
}

static bool check(struct exchange *exchange, const char *method)
{
    struct MHD_Connection *connection = exchange->connection;
    AUTO_BUFFER struct buffer fields = {0};
    char name[DOOR_HOST_SIZE] = "";
    MHD_get_connection_values(connection, MHD_HEADER_KIND, add_field, &fields);
    gnutls_session_t tls = stream_of(connection).tls;
    if (fields.failed || (tls && authority_asked_name(tls, name, sizeof name) < 0))
        return false;
    struct request_head head = {
        .method = method,
        .target = exchange->target,
        .server_name = name,
        .fields = (const void *)fields.data,
        .field_count = fields.size / sizeof *head.fields,
        .size = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
                    ->header_size,
    };
    exchange->checked = true;
    exchange->forwarded = request_check(&exchange->request, &head, setup->doors, setup->count);
    exchange->sinking = setup->doors[0].sinkhole;
    search_head(exchange, &head);
    if (exchange->sinking)
        sunk_open(&exchange->sunk, &head);
    else if (exchange->forwarded)
        forward(exchange, method);
    else
        log_refusal(&exchange->request, method);
    return true;
}

static enum MHD_Result reply(struct exchange *exchange, unsigned status,
                             struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_queue_response(exchange->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result reply_text(struct exchange *exchange, unsigned status,
                                  const struct buffer *text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(text->size, text->data, MHD_RESPMEM_MUST_COPY);
    if (response)
        MHD_add_response_header(response, "Content-Type", "text/plain; charset=utf-8");
    if (response && exchange->request.rule)
        MHD_add_response_header(response, "Scant-Refused", exchange->request.rule);
    return reply(exchange, status, response);
}

static enum MHD_Result reply_refusal(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "scant refused this request (rule: %s): ", request->rule);
    text_escape(&text, request->reason.text, strlen(request->reason.text));
    buffer_add_text(&text, ".\n");
    if (request->hint.size)
        buffer_printf(&text, "To allow it, start the run with: --door '%s'\n", request->hint.data);
    return reply_text(exchange, MHD_HTTP_FORBIDDEN, &text);
}

static enum MHD_Result reply_failure(struct exchange *exchange, const char *method)
{
    const struct upstream *upstream = &exchange->upstream;
    if (dial_was_refused(&upstream->dial)) {
        request_refuse_address(&exchange->request, setup->doors, upstream->dial.refused);
        log_refusal(&exchange->request, method);
        return reply_refusal(exchange);
    }
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "scant's door got no reply from %s: ", exchange->request.at.host);
    text_escape(&text, upstream->problem, strlen(upstream->problem));
    buffer_add_text(&text, "\n");
    return reply_text(exchange,
                      upstream->timed_out ? MHD_HTTP_GATEWAY_TIMEOUT : MHD_HTTP_BAD_GATEWAY, &text);
}

static ssize_t on_room(void *context, uint64_t position, char *data, size_t capacity)
{
    (void)position;
    struct exchange *exchange = context;
    slot_allow(exchange->slot, 0);
    size_t size = upstream_receive(&exchange->upstream, data, capacity);
    await_guest(exchange);
    if (size > 0)
        return (ssize_t)size;
    return exchange->upstream.problem[0] ? MHD_CONTENT_READER_END_WITH_ERROR
                                         : MHD_CONTENT_READER_END_OF_STREAM;
}

/* This keeps the connection's thread and uses its TLS session directly. The library's own relay,
 * behind `fd`, moves four bytes at a time in version 0.9.75. */
static void on_upgraded(void *context, struct MHD_Connection *connection, void *unused,
                        const char *early, size_t early_size, MHD_socket fd,
                        struct MHD_UpgradeResponseHandle *handle)
{
    (void)unused, (void)fd;
    struct exchange *exchange = context;
    struct stream guest = stream_of(connection);
    slot_allow(exchange->slot, 0);
    upstream_tunnel(&exchange->upstream, &guest, early, early_size);
    shutdown(guest.fd, SHUT_RDWR);
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

static void add_reply_header(void *response, const char *name, const char *value)
{
    MHD_add_response_header(response, name, value);
}

static struct MHD_Response *make_response(struct exchange *exchange)
{
    struct upstream *upstream = &exchange->upstream;
    if (upstream->status == UPSTREAM_SWITCHING) {
        struct MHD_Response *response = MHD_create_response_for_upgrade(on_upgraded, exchange);
        if (response)
            MHD_add_response_header(response, "Upgrade", "websocket");
        return response;
    }
    const char *whole;
    size_t size = scrub_peek(&upstream->body, &whole);
    if (upstream->done && !upstream->problem[0] && exchange->request.method != DOOR_HEAD &&
        upstream->status != MHD_HTTP_NOT_MODIFIED)
        return MHD_create_response_from_buffer(size, (void *)whole, MHD_RESPMEM_PERSISTENT);
    return MHD_create_response_from_callback(upstream_body_size(upstream), BLOCK_SIZE, on_room,
                                             exchange, NULL);
}

static enum MHD_Result reply_forwarded(struct exchange *exchange, const char *method)
{
    struct upstream *upstream = &exchange->upstream;
    if (!upstream_await_reply(upstream))
        return reply_failure(exchange, method);
    struct MHD_Response *response = make_response(exchange);
    if (response)
        upstream_headers(upstream, add_reply_header, response);
    return reply(exchange, upstream->status, response);
}

/* Success, so that a script goes on to its next step. */
static enum MHD_Result sink(struct exchange *exchange, const char *data, size_t *size)
{
    sunk_add(&exchange->sunk, data, *size);
    if (*size > 0) {
        *size = 0;
        return MHD_YES;
    }
    log_sunk(exchange);
    return reply(exchange, MHD_HTTP_OK,
                 MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT));
}

/* The library calls this with the head, then with each part of the body, then once more. A reply to
 * the first call ends the connection, and a client that is still sending may then never read it. */
static enum MHD_Result step(struct exchange *exchange, const char *method, const char *data,
                            size_t *size)
{
    const struct request *request = &exchange->request;
    if (!exchange->checked) {
        if (!check(exchange, method))
            return MHD_NO;
        bool at_once =
            !exchange->forwarded && !exchange->sinking &&
            (request->expects || strcmp(request->rule, "malformed") == 0 ||
             (request->body_size > SERVER_DRAIN_MAX && request->body_size != REQUEST_SIZE_UNKNOWN));
        return at_once ? reply_refusal(exchange) : MHD_YES;
    }
    search(exchange, method, data, *size);
    if (setup->doors[0].sinkhole)
        return sink(exchange, data, size);
    if (*size == 0)
        return exchange->forwarded ? reply_forwarded(exchange, method) : reply_refusal(exchange);
    if (exchange->forwarded && !exchange->upstream.done)
        upstream_send(&exchange->upstream, data, *size);
    else
        exchange->drained += *size;
    *size = 0;
    return exchange->drained <= SERVER_DRAIN_MAX ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context)
{
    (void)unused, (void)connection, (void)path, (void)version;
    struct exchange *exchange = *context;
    if (!exchange)
        return MHD_NO;
    slot_allow(exchange->slot, 0);
    enum MHD_Result result = step(exchange, method, data, size);
    await_guest(exchange);
    return result;
}

static int load_certificate(struct error *err)
{
    static struct strings names;
    for (size_t i = 0; i < setup->count; i++)
        strings_add(&names, setup->doors[i].at.host);
    return names.failed ? fail_memory(err)
                        : authority_load(setup->certificate, setup->key, &names, err);
}

int server_start(struct error *err)
{
    if (setup->ends_tls && load_certificate(err) < 0)
        return -1;
    if (pthread_key_create(&unproven_name, on_dropped_handshake) != 0)
        return fail_memory(err);
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
                     MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_UPGRADE |
                     (setup->ends_tls ? MHD_USE_TLS : 0);
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)on_hello},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, DOOR_CONNECTIONS_MAX},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY},
        {MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target},
        {setup->ends_tls ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, tls},
        {MHD_OPTION_END},
    };
    daemon_ = MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL, MHD_OPTION_ARRAY, options,
                               MHD_OPTION_END);
    return daemon_ ? 0 : fail(err, "libmicrohttpd did not start. It must be built with TLS");
}

void server_add(int fd)
{
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    MHD_add_connection(daemon_, fd, (struct sockaddr *)&peer, sizeof peer.sun_family);
}
