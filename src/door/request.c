#include "door/request.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "protocol/door.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define PARAMETER_NAME_MAX 64 /* any known name, with each byte escaped */

/* In these lists a final * matches any ending, and _ counts as -, as it does for CGI. */
static const char *const hop_headers[] = {
    "connection", "keep-alive",     "proxy-*",        "te", "trailer", "transfer-encoding",
    "upgrade",    "content-length", "http2-settings", NULL};
static const char *const credential_headers[] = {"authorization",
                                                 "cookie",
                                                 "cookie2",
                                                 "x-api-key",
                                                 "api-key",
                                                 "apikey",
                                                 "private-token",
                                                 "job-token",
                                                 "x-goog-api-key",
                                                 "x-auth-token",
                                                 "x-access-token",
                                                 "x-vault-token",
                                                 "x-amz-security-token",
                                                 "x-jfrog-art-api",
                                                 "npm-otp",
                                                 NULL};
/* Servers let these replace the host, path or method that was checked. */
static const char *const override_headers[] = {"host",
                                               "expect",
                                               "forwarded",
                                               "x-forwarded-*",
                                               "x-host",
                                               "x-original-*",
                                               "x-rewrite-url",
                                               "x-http-method*",
                                               "x-method-override",
                                               "x-real-ip",
                                               "x-http-host-override",
                                               NULL};
/* With these a reply could be compressed, and an echoed secret could not be seen in it. */
static const char *const compression_headers[] = {"accept-encoding", "sec-websocket-extensions",
                                                  NULL};
static const char *const credential_parameters[] = {"access-token", "api-key", "apikey",
                                                    "private-token", NULL};
static const char *const override_parameters[] = {"-method", "$httpmethod", "x-http-method*",
                                                  "x-method-override", NULL};

static bool name_is(const char *name, const char *known)
{
    for (; *known && *known != '*'; name++, known++)
        if ((*name == '_' ? '-' : tolower((unsigned char)*name)) !=
            (*known == '_' ? '-' : tolower((unsigned char)*known)))
            return false;
    return *known == '*' || !*name;
}

static bool name_in(const char *name, const char *const *list)
{
    while (*list && !name_is(name, *list))
        list++;
    return *list != NULL;
}

bool request_connection_lists(const char *value, const char *name)
{
    for (size_t size; *(value += strspn(value, ", \t")); value += size)
        if ((size = strcspn(value, ", \t")) == strlen(name) && strncasecmp(value, name, size) == 0)
            return true;
    return false;
}

bool request_keeps_reply_header(const char *name)
{
    static const char *const dropped[] = {"set-cookie", "set-cookie2", "alt-svc", NULL};
    return !name_in(name, hop_headers) && !name_in(name, dropped);
}

static bool is_token(const char *text)
{
    return *text && !text[strspn(text, ALPHANUMERIC "!#$%&'*+-.^_`|~")];
}

/* Finds a header that may come only once. */
static int find_field(const struct request_head *head, const char *name, const char **value,
                      struct error *err)
{
    *value = NULL;
    for (size_t i = 0; i < head->field_count; i++) {
        if (strcasecmp(head->fields[i].name, name) != 0)
            continue;
        if (*value)
            return fail(err, "the request has two %s headers", name);
        *value = head->fields[i].value;
    }
    return 0;
}

static int check_fields(const struct request_head *head, struct error *err)
{
    if (!is_token(head->method))
        return fail(err, "the method is not a word");
    for (size_t i = 0; i < head->field_count; i++) {
        if (!is_token(head->fields[i].name))
            return fail(err, "a header's name is not a word");
        for (const char *at = head->fields[i].value; *at; at++)
            if (iscntrl((unsigned char)*at) && *at != '\t')
                return fail(err, "a header holds a control character");
    }
    return 0;
}

static int read_framing(struct request *request, const struct request_head *head, struct error *err)
{
    const char *length, *coding, *upgrade, *expect;
    if (find_field(head, "Content-Length", &length, err) < 0 ||
        find_field(head, "Transfer-Encoding", &coding, err) < 0 ||
        find_field(head, "Upgrade", &upgrade, err) < 0 ||
        find_field(head, "Expect", &expect, err) < 0)
        return -1;
    if (coding && (length || strcasecmp(coding, "chunked") != 0))
        return fail(err, "a body has either a Content-Length or the chunked coding alone");
    if (length && text_parse_count(length, 0, INT64_MAX, &request->body_size, err) < 0)
        return fail(err, "the Content-Length is not a number");
    if (coding)
        request->body_size = REQUEST_SIZE_UNKNOWN;
    /* An offer of another protocol, such as h2c, is dropped, and the client carries on in HTTP/1.
     */
    request->upgrades = upgrade && strcasecmp(upgrade, "websocket") == 0;
    request->expects = expect != NULL;
    if (request->upgrades && request->method != DOOR_GET)
        return fail(err, "a WebSocket starts with a GET");
    return 0;
}

static int read_host(struct request *request, const struct request_head *head,
                     const struct door *door, struct error *err)
{
    const char *host;
    struct door_endpoint at;
    if (find_field(head, "Host", &host, err) < 0)
        return -1;
    if (!host || door_endpoint_parse(&at, host, strlen(host), door_default_port(door->kind), err) ||
        door_host_is_wildcard(at.host))
        return fail(err, "the request has no valid Host header");
    request->at = at;
    return 0;
}

static int read_target(struct request *request, const char *target, struct error *err)
{
    size_t length = strcspn(target, "?");
    if (door_path_normalize(&request->path, target, length, err) < 0)
        return -1;
    for (const char *at = target + length + (target[length] == '?'); *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte <= ' ' || byte >= 0x7f || byte == '#')
            buffer_printf(&request->query, "%%%02X", byte);
        else
            buffer_add(&request->query, at, 1);
    }
    return 0;
}

static bool refuse(struct request *request, const char *rule)
{
    request->rule = rule;
    return false;
}

static void format_origin(struct buffer *out, const struct request *request, enum door_kind kind)
{
    buffer_printf(out, "%s://", door_kind_text(kind));
    door_endpoint_format(out, &request->at, door_default_port(kind));
}

/* People paste a hint into a shell, so its path stops before any segment with a risky character. */
static void suggest(struct request *request, const struct door *door, const char *keys)
{
    const char *path = buffer_text(&request->path);
    size_t safe = strspn(path, ALPHANUMERIC "/-._~@%+:");
    safe = min_u64(safe, DOOR_PATH_SIZE - 1);
    while (path[safe] && safe > 0 && path[safe - 1] != '/')
        safe--;
    AUTO_STRINGS struct strings methods = {0};
    door_methods_list(&methods, request->method & ~DOOR_READS);
    if (!request->method && door_is_http(door))
        return;
    if (methods.count > 0)
        buffer_printf(&request->hint, "%s ", methods.items[0]);
    format_origin(&request->hint, request, door->kind);
    buffer_printf(&request->hint, "%.*s%s%s", (int)safe, path,
                  request->upgrades ? ",websocket" : "", keys);
}

static bool refuse_by_door(struct request *request, const struct request_head *head,
                           const struct door *door, enum door_verdict verdict)
{
    static const char *const rules[] = {"host", "path", "method", "body", "upgrade"};
    AUTO_BUFFER struct buffer allowed = {0};
    for (size_t i = 0; i < door->rule_count; i++) {
        buffer_add_text(&allowed, i ? " and " : "");
        door_format_rule(&allowed, door, &door->rules[i]);
    }
    if (verdict == DOOR_WRONG_BODY)
        error_set(&request->reason, "a %s request cannot have a body", head->method);
    else if (verdict == DOOR_WRONG_UPGRADE)
        error_set(&request->reason, "the door %s does not carry WebSocket", buffer_text(&allowed));
    else
        error_set(&request->reason, "no door allows this %s; the nearest allows %s", rules[verdict],
                  buffer_text(&allowed));
    if (verdict != DOOR_WRONG_BODY)
        suggest(request, door, "");
    return refuse(request, rules[verdict]);
}

void request_refuse_address(struct request *request, const struct door *door, const char *address)
{
    AUTO_BUFFER struct buffer key = {0};
    struct door_endpoint pin = {.port = request->at.port};
    text_copy(pin.host, sizeof pin.host, address);
    buffer_add_text(&key, ",to=");
    door_endpoint_format(&key, &pin, 0);
    if (door_address_of_text(address) != DOOR_ADDRESS_SPECIAL)
        suggest(request, door, buffer_text(&key));
    error_set(&request->reason, "%s resolves to %s, which is not a public address",
              request->at.host, address);
    refuse(request, "address");
}

/* Reads a name as PHP does, which drops leading spaces and takes a leading dot for an underscore.
 */
static void read_parameter_name(char *name, size_t capacity, const char *part)
{
    while (*part == '+' || text_starts_with(part, "%20"))
        part += *part == '+' ? 1 : 3;
    text_copy(name, min_u64(capacity, strcspn(part, "=") + 1), part);
    name[door_percent_decode(name, strlen(name))] = '\0';
    if (*name == '.')
        *name = '_';
}

/* Some servers also split a query at semicolons. */
static int check_overrides(const char *query, struct error *err)
{
    for (const char *part = query; *part; part += strspn(part, "&;")) {
        char name[PARAMETER_NAME_MAX];
        read_parameter_name(name, sizeof name, part);
        if (name_in(name, override_parameters))
            return fail(err, "the query's %s would replace the method that was checked", name);
        part += strcspn(part, "&;");
    }
    return 0;
}

/* Takes the guest's own keys out of the query, where many services accept them too. */
static void filter_query(struct request *request, const struct door *door)
{
    AUTO_BUFFER struct buffer whole = request->query;
    request->query = (struct buffer){.failed = whole.failed};
    bool first = true;
    for (char *rest = whole.data, *part; (part = strsep(&rest, "&"));) {
        char name[PARAMETER_NAME_MAX];
        read_parameter_name(name, sizeof name, part);
        bool is_key = name_in(name, credential_parameters) ||
                      (name_is(name, "key") && name_is(door->header, "x-goog-api-key"));
        if (is_key && door->header[0])
            continue;
        buffer_printf(&request->query, "%s%s", first ? "" : "&", part);
        first = false;
    }
}

static void rebuild_headers(struct request *request, const struct request_head *head,
                            const struct door *door, bool scrubbed)
{
    AUTO_BUFFER struct buffer host = {0}, options = {0};
    for (size_t i = 0; i < head->field_count; i++)
        if (strcasecmp(head->fields[i].name, "Connection") == 0)
            buffer_printf(&options, "%s,", head->fields[i].value);
    door_endpoint_format(&host, &request->at, door_default_port(door->kind));
    strings_printf(&request->headers, "Host: %s", buffer_text(&host));
    for (size_t i = 0; i < head->field_count; i++) {
        const char *name = head->fields[i].name, *value = head->fields[i].value;
        if (name_in(name, hop_headers) || name_in(name, credential_headers) ||
            name_in(name, override_headers) || name_is(name, door->header) ||
            request_connection_lists(buffer_text(&options), name) ||
            (scrubbed && name_in(name, compression_headers)))
            continue;
        strings_printf(&request->headers, *value ? "%s: %s" : "%s;%s", name, value);
    }
    if (request->upgrades) {
        strings_add(&request->headers, "Connection: Upgrade");
        strings_add(&request->headers, "Upgrade: websocket");
    }
    request->headers.failed |= host.failed || options.failed;
}

static bool check(struct request *request, const struct request_head *head,
                  const struct door *doors, size_t count)
{
    struct error *err = &request->reason;
    if (read_host(request, head, doors, err) < 0 || check_fields(head, err) < 0 ||
        read_framing(request, head, err) < 0 || read_target(request, head->target, err) < 0)
        return refuse(request, "malformed");
    if (head->size > REQUEST_HEAD_MAX || request->path.size + request->query.size > DOOR_URL_MAX) {
        error_set(err, "a request's head has at most %d bytes, and its path and query %d",
                  REQUEST_HEAD_MAX, DOOR_URL_MAX);
        return refuse(request, "size");
    }
    if (head->server_name && *head->server_name &&
        strcmp(head->server_name, request->at.host) != 0) {
        error_set(err, "the Host header disagrees with the name %s in TLS", head->server_name);
        return refuse(request, "host");
    }
    struct door_ask ask = {
        request->at.host, buffer_text(&request->path), buffer_text(&request->query),
        request->method,  request->body_size > 0,      request->upgrades};
    enum door_verdict verdict = request->at.port != doors->at.port
                                    ? DOOR_WRONG_HOST
                                    : door_choose(doors, count, &ask, &request->door);
    const struct door *door = &doors[request->door];
    if (verdict != DOOR_ALLOWED)
        return refuse_by_door(request, head, door, verdict);
    if (check_overrides(buffer_text(&request->query), err) < 0)
        return refuse(request, "method");
    filter_query(request, door);
    rebuild_headers(request, head, door, doors->header[0]);
    return true;
}

bool request_check(struct request *request, const struct request_head *head,
                   const struct door *doors, size_t count)
{
    *request = (struct request){.at = doors->at,
                                .method = door_method(head->method, strlen(head->method))};
    bool allowed = check(request, head, doors, count);
    format_origin(&request->url, request, doors->kind);
    if (allowed)
        buffer_printf(&request->url, "%s%s%s", buffer_text(&request->path),
                      request->query.size ? "?" : "", buffer_text(&request->query));
    else
        buffer_printf(&request->url, "%s%s", head->target[0] == '/' ? "" : " ", head->target);
    if (request->url.failed || request->query.failed || request->headers.failed) {
        error_set(&request->reason, "the door is out of memory");
        return refuse(request, "size");
    }
    return allowed;
}

void request_free(struct request *request)
{
    buffer_free(&request->path);
    buffer_free(&request->query);
    buffer_free(&request->url);
    buffer_free(&request->hint);
    strings_free(&request->headers);
}
