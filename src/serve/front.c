/* From a connection to a route: the guards, the credential, and the body. */
#include "serve/front.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define STRANGER_PATIENCE (10 * SECOND)
#define CONNECTION_MEMORY (512 * KIB)

struct front_settings front_settings;

static struct slot {
    int fd;
    uint64_t deadline; /* 0 if it is free */
} slots[FRONT_CONNECTIONS_MAX + 1];
static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;

static void on_connection(void *unused, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode what)
{
    (void)unused;
    struct slot *slot = *context;
    pthread_mutex_lock(&slots_lock);
    for (size_t i = 0; what == MHD_CONNECTION_NOTIFY_STARTED && !slot && i < ARRAY_SIZE(slots); i++)
        if (!slots[i].deadline)
            *(slot = *context = &slots[i]) = (struct slot){
                MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                clock_now() + STRANGER_PATIENCE};
    if (slot && what == MHD_CONNECTION_NOTIFY_CLOSED)
        slot->deadline = 0;
    pthread_mutex_unlock(&slots_lock);
}

static void set_deadline(struct MHD_Connection *connection, uint64_t deadline)
{
    struct slot *slot =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    pthread_mutex_lock(&slots_lock);
    if (slot)
        slot->deadline = deadline;
    pthread_mutex_unlock(&slots_lock);
}

void front_sweep(void)
{
    pthread_mutex_lock(&slots_lock);
    for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
        if (slots[i].deadline && slots[i].deadline < clock_now())
            shutdown(slots[i].fd, SHUT_RDWR);
    pthread_mutex_unlock(&slots_lock);
}

static const char *look_up(const struct exchange *exchange, enum MHD_ValueKind kind,
                           const char *name)
{
    const char *value = MHD_lookup_connection_value(exchange->connection, kind, name);
    return value ? value : "";
}

const char *front_header(const struct exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_HEADER_KIND, name);
}

const char *front_query(const struct exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_GET_ARGUMENT_KIND, name);
}

int front_number(const cJSON *json, const char *key, uint64_t most, uint64_t *out,
                 struct error *err)
{
    const cJSON *value = front_member(json, key);
    if (value && (!cJSON_IsNumber(value) ||
                  !(value->valuedouble >= 0 && value->valuedouble <= (double)most)))
        return refuse(err, 400, "%s must be a number from 0 to %.0f", key, (double)most);
    *out = value ? (uint64_t)value->valuedouble : *out;
    return 0;
}

int front_variables(const cJSON *object, struct strings *out, struct error *err)
{
    if (object && !cJSON_IsObject(object))
        return refuse(err, 400, "variables must be an object");
    for (const cJSON *item = object ? object->child : NULL; item; item = item->next) {
        if (!cJSON_IsString(item) || !*item->string || strchr(item->string, '='))
            return refuse(err, 400, "'%.100s' is not a variable's name with a string",
                          item->string);
        strings_printf(out, "%s=%s", item->string, item->valuestring);
    }
    return 0;
}

/* A page can make a name of its own lead here, but not an address. */
static bool is_own_name(const char *name)
{
    struct in6_addr address;
    bool is_own = strcasecmp(name, "localhost") == 0 || inet_pton(AF_INET, name, &address) == 1 ||
                  inet_pton(AF_INET6, name, &address) == 1;
    for (char *const *host = front_settings.hosts; *host; host++)
        is_own |= strcasecmp(name, *host) == 0;
    return is_own;
}

/* A sandbox's port is at PORT-ID.NAME. */
static int check_host(struct exchange *exchange, struct error *err)
{
    const char *host = front_header(exchange, "Host"), *origin = front_header(exchange, "Origin");
    char name[300], *rest;
    snprintf(name, sizeof name, "%.*s",
             (int)(*host == '[' ? strcspn(host + 1, "]") : strcspn(host, ":")),
             host + (*host == '['));
    unsigned long port = strtoul(name, &rest, 10);
    const char *dot = strchrnul(rest, '.');
    bool is_port = !is_own_name(name) && port > 0 && port <= UINT16_MAX && *rest == '-' && *dot &&
                   is_own_name(dot + 1);
    if (!is_port && !is_own_name(name))
        return refuse(err, 403,
                      "the server is not called '%.100s'. Its operator can add that with --host",
                      name);
    if (*origin && !(is_port && port != FRONT_ENVD_PORT && strstr(origin, "://") &&
                     strcmp(strstr(origin, "://") + 3, host) == 0))
        return refuse(err, 403, "the server takes no request from a web page");
    if (is_port)
        snprintf(exchange->id, sizeof exchange->id, "%.*s", (int)(dot - rest - 1), rest + 1);
    else
        text_copy(exchange->id, sizeof exchange->id, front_header(exchange, "E2b-Sandbox-Id"));
    exchange->port = (unsigned)min_u64(
        is_port ? port : strtoul(front_header(exchange, "E2b-Sandbox-Port"), NULL, 10), UINT16_MAX);
    exchange->port = exchange->port == FRONT_ENVD_PORT ? 0 : exchange->port;
    return 0;
}

static int find_route(struct exchange *exchange, const char *path, struct error *err)
{
    static const struct route *const tables[] = {sandbox_routes, process_routes, file_routes};
    bool has_token = *front_header(exchange, "X-Access-Token") || *exchange->id;
    path += text_starts_with(path, "/v2/") ? strlen("/v2") : 0;
    exchange->route = exchange->port ? &port_route : NULL;
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct route *route = tables[i]; !exchange->route && route->path; route++)
            if (strcmp(route->method, exchange->method) == 0 &&
                fnmatch(route->path, path, FNM_PATHNAME) == 0 &&
                !(route->form == FORM_OPEN && has_token))
                exchange->route = route;
    if (!exchange->route)
        return refuse(
            err, 501,
            "scant does not support %.10s %.100s. Its manual lists how it differs from E2B",
            exchange->method, path);
    const char *star = strchr(exchange->route->path, '*'),
               *id = star ? path + (star - exchange->route->path) : "";
    if (exchange->route->form == FORM_API)
        snprintf(exchange->id, sizeof exchange->id, "%.*s", (int)strcspn(id, "/"), id);
    return 0;
}

static int begin(struct exchange *exchange, const char *path, struct error *err)
{
    if (check_host(exchange, err) < 0 || find_route(exchange, path, err) < 0)
        return -1;
    enum form form = exchange->route->form;
    const char *type = front_header(exchange, "Content-Type"),
               *encoding = front_header(exchange, "Content-Encoding");
    if (form == FORM_OPEN)
        return 0;
    if (form != FORM_API && form != FORM_PORT && !*front_header(exchange, "X-Access-Token"))
        return refuse(
            err, 401,
            "this needs the sandbox's token in X-Access-Token. scant takes no signed URL");
    if (link_call(exchange, (struct control_header){.type = CALL_ADMIT, .number = exchange->port},
                  NULL, &exchange->sandbox, NULL, err) < 0)
        return -1;
    exchange->is_admitted = true;
    set_deadline(exchange->connection, UINT64_MAX);
    if ((form == FORM_UNARY || form == FORM_STREAM) &&
        (!strstr(type, "json") || (*encoding && strcmp(encoding, "identity") != 0)))
        return refuse(err, 415, "scant speaks Connect in JSON, with no compression");
    return 0;
}

static int take_body(struct exchange *exchange, const char *data, size_t size, struct error *err)
{
    if (exchange->route->take)
        return exchange->route->take(exchange, data, size, err);
    if (exchange->size > FRONT_BODY_MAX)
        return refuse(err, 413, "a request has at most %s. Send large data as a file",
                      text_size(FRONT_BODY_MAX).text);
    buffer_add(&exchange->body, data, size);
    return exchange->body.failed ? fail_memory(err) : 0;
}

static int finish(struct exchange *exchange, struct error *err)
{
    const struct route *route = exchange->route;
    if (!route->members)
        return route->finish(exchange, err);
    int taken =
        route->form == FORM_STREAM ? frame_take(&exchange->body, &exchange->json, err)
        : (exchange->json = frame_parse(buffer_text(&exchange->body), exchange->body.size, err))
            ? 1
            : -1;
    if (taken <= 0)
        return taken < 0 ? -1 : refuse(err, 400, "the request's frame is not whole");
    for (const cJSON *item = exchange->json->child; item; item = item->next) {
        char word[64];
        snprintf(word, sizeof word, " %.60s ", item->string);
        bool is_empty = cJSON_IsNull(item) || cJSON_IsFalse(item) ||
                        ((cJSON_IsArray(item) || cJSON_IsObject(item)) && !item->child);
        if (!is_empty && !strstr(route->members, word))
            return refuse(err, 400, "scant does not support the option%.*s", (int)strlen(word) - 1,
                          word);
    }
    return route->finish(exchange, err);
}

/* A refusal waits for the end of the body, or the client might never read it. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context)
{
    (void)unused, (void)version;
    struct exchange *exchange = *context;
    if (!exchange)
        return MHD_NO;
    struct error *err = &exchange->problem;
    if (!exchange->has_begun) {
        *exchange = (struct exchange){connection, .method = method, .target = exchange->target,
                                      .has_begun = true};
        exchange->has_failed = begin(exchange, path, err) < 0;
        return exchange->has_failed && strtoull(front_header(exchange, "Content-Length"), NULL,
                                                10) > 4 * FRONT_BODY_MAX
                   ? front_reply(exchange)
                   : MHD_YES;
    }
    if (*size == 0) {
        exchange->has_failed = exchange->has_failed || finish(exchange, err) < 0;
        return front_reply(exchange);
    }
    exchange->size += *size;
    exchange->has_failed = exchange->has_failed || take_body(exchange, data, *size, err) < 0;
    *size = 0;
    return exchange->is_admitted || exchange->size <= 4 * FRONT_BODY_MAX ? MHD_YES : MHD_NO;
}

static void *on_target(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused, (void)connection;
    AUTO_FREE struct exchange *exchange = calloc(1, sizeof *exchange);
    return exchange && (exchange->target = strdup(target ? target : "")) ? take_pointer(&exchange)
                                                                         : NULL;
}

static void on_completed(void *unused, struct MHD_Connection *connection, void **context,
                         enum MHD_RequestTerminationCode why)
{
    (void)unused, (void)why;
    AUTO_FREE struct exchange *exchange = take_pointer(context);
    if (!exchange)
        return;
    if (exchange->is_admitted)
        set_deadline(connection, clock_now() + FRONT_IDLE_SECONDS * SECOND);
    upload_free(exchange->upload);
    cJSON_Delete(exchange->sandbox);
    cJSON_Delete(exchange->json);
    cJSON_Delete(exchange->result);
    buffer_free(&exchange->body);
    free(exchange->target);
}

struct MHD_Daemon *front_open(int listener)
{
    bool has_tls = *front_settings.certificate;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, FRONT_CONNECTIONS_MAX},
        {MHD_OPTION_CONNECTION_TIMEOUT, FRONT_IDLE_SECONDS},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY},
        {MHD_OPTION_THREAD_STACK_SIZE, 256 * KIB},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target},
        {listener < 0 ? MHD_OPTION_END : MHD_OPTION_LISTEN_SOCKET, listener},
        {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         (void *)front_settings.certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)front_settings.key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END},
    };
    unsigned flags = listener < 0 ? MHD_USE_NO_LISTEN_SOCKET
                                  : MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                                        MHD_USE_ITC | (has_tls ? MHD_USE_TLS : 0);
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL, MHD_OPTION_ARRAY, options,
                            MHD_OPTION_END);
}
