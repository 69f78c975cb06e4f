#include "plan/door_spec.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define METHOD_GAPS ", |"
#define COUNT_MAX (UINT64_C(1) << 53) /* exact in JSON */

void door_spec_init(struct door_entry *entry)
{
    memset(entry, 0, sizeof *entry);
    entry->door.idle = DOOR_IDLE_DEFAULT;
    entry->door.budget =
        (struct door_budget){DOOR_UNLIMITED, DOOR_UNLIMITED, DOOR_UNLIMITED, DOOR_UNLIMITED};
}

static int store(char *to, size_t capacity, const char *text, struct error *err)
{
    if (strlen(text) >= capacity)
        return fail(err, "it is longer than %zu bytes", capacity - 1);
    text_copy(to, capacity, text);
    return 0;
}

/* Where the URL starts: after the last gap before "://". */
static const char *find_url(const char *target)
{
    const char *url = strstr(target, "://");
    while (url && url > target && url[-1] != ' ')
        url--;
    return url;
}

static int read_methods(const char *at, const char *end, unsigned *methods, struct error *err)
{
    *methods = 0;
    while ((at += strspn(at, METHOD_GAPS)) < end) {
        size_t length = strcspn(at, METHOD_GAPS);
        unsigned method = door_method(at, length);
        if (!method)
            return fail(err,
                        "'%.*s' is not a method that a door can allow. Use GET, HEAD, POST, PUT, "
                        "PATCH, DELETE or OPTIONS",
                        (int)length, at);
        *methods |= method == DOOR_GET ? DOOR_READS : method;
        at += length;
    }
    return 0;
}

static int read_origin(struct door *door, const char **url, struct error *err)
{
    size_t length = strcspn(*url, ":");
    for (door->kind = DOOR_HTTPS;; door->kind++) {
        if (door->kind == DOOR_INWARD)
            return fail(err, "a door's URL starts with https://, http:// or tcp://");
        const char *scheme = door_kind_text(door->kind);
        if (strlen(scheme) == length && strncasecmp(*url, scheme, length) == 0 &&
            text_starts_with(*url + length, "://"))
            break;
    }
    const char *host = *url + length + strlen("://");
    length = strcspn(host, "/?#");
    *url = host + length;
    if (memchr(host, '@', length))
        return fail(err, "the URL holds a user or a password. Put USER:PASSWORD in a variable, and "
                         "add secret=VARIABLE,header=basic");
    if (door_endpoint_parse(&door->at, host, length, door_default_port(door->kind), err) < 0)
        return -1;
    if (strchr(door->at.host, ':'))
        return fail(err, "the guest reaches doors over IPv4. Use a name, with to=[ADDRESS]:PORT");
    if (door_host_is_wildcard(door->at.host) && !strchr(door->at.host + 2, '.'))
        return fail(err, "a wildcard needs a whole domain, as in *.example.com");
    return 0;
}

static int add_rule(struct door *door, unsigned methods, const char *path, struct error *err)
{
    if (strpbrk(path, "?#"))
        return fail(err, "a door's URL has no query or fragment. End it after the path");
    if (strpbrk(path, "* "))
        return fail(err,
                    "a door's path has no * or space: it is a prefix, and covers all under it");
    if (door->rule_count == DOOR_RULES_MAX)
        return fail(err, "a door has at most %d rules", DOOR_RULES_MAX);
    AUTO_BUFFER struct buffer normal = {0};
    if (*path && door_path_normalize(&normal, path, strlen(path), err) < 0)
        return -1;
    while (normal.size > 0 && normal.data[normal.size - 1] == '/')
        buffer_resize(&normal, normal.size - 1);
    struct door_rule *rule = &door->rules[door->rule_count++];
    rule->methods = methods ? methods : DOOR_READS;
    if (store(rule->path, sizeof rule->path, buffer_text(&normal), err) < 0)
        return fail_within(err, "the path");
    return 0;
}

int door_spec_target(struct door *door, const char *target, struct error *err)
{
    const char *url = find_url(target);
    unsigned methods;
    if (!url)
        return fail(err, "a door's URL starts with https://, http:// or tcp://");
    if (read_methods(target, url, &methods, err) < 0 || read_origin(door, &url, err) < 0)
        return -1;
    if (door_is_http(door))
        return add_rule(door, methods, url, err);
    if (methods || (*url && strcmp(url, "/") != 0))
        return fail(err, "a raw door has no methods and no path. Write tcp://HOST:PORT");
    if (door_host_is_wildcard(door->at.host))
        return fail(err, "a raw door cannot tell which name was meant. Name one host");
    return 0;
}

int door_spec_split(const char *spec, struct strings *parts, struct error *err)
{
    spec += strspn(spec, " ");
    /* Commas may also separate the methods, which come first. */
    const char *url = find_url(spec), *sign = strchr(spec, '=');
    const char *at = url && (!sign || sign > url) ? url : spec;
    AUTO_BUFFER struct buffer part = {0};
    buffer_add(&part, spec, (size_t)(at - spec));
    for (;; at++) {
        if (at[0] == ',' && at[1] == ',') {
            buffer_add(&part, at++, 1);
        } else if (*at && *at != ',') {
            buffer_add(&part, at, 1);
        } else {
            while (part.size > 0 && part.data[part.size - 1] == ' ')
                buffer_resize(&part, part.size - 1);
            strings_add(parts, part.size ? part.data : "");
            part.size = 0;
            if (!*at)
                return part.failed || parts->failed ? fail_memory(err) : 0;
            at += strspn(at + 1, " ");
        }
    }
}

struct setting {
    struct door *door;
    struct door_secret *secret;
    const char *value, *base;
};

/* Shells do not expand a ~ in the middle of a word, so this does. */
static int store_path(char *to, const struct setting *given, struct error *err)
{
    const char *name = given->value, *folder = given->base;
    char here[PATH_MAX], joined[2 * PATH_MAX];
    if (text_starts_with(name, "~/") && paths_home()) {
        folder = paths_home();
        name += 2;
    }
    if (name[0] != '/' && !folder && !(folder = getcwd(here, sizeof here)))
        return fail_errno(err, "find the current folder");
    snprintf(joined, sizeof joined, "%s%s%s", name[0] == '/' ? "" : folder,
             name[0] == '/' ? "" : "/", name);
    return realpath(joined, to) ? 0 : store(to, PATH_MAX, joined, err);
}

static int set_env(const struct setting *given, struct error *err)
{
    /* The value is not repeated, in case it is the secret itself. */
    if (given->value[strspn(given->value, LETTERS DIGITS "_")] ||
        isdigit((unsigned char)given->value[0]))
        return fail(err, "it takes the name of a variable, such as API_KEY, with no $");
    return store(given->secret->variable, sizeof given->secret->variable, given->value, err);
}

static int set_secret(const struct setting *given, struct error *err)
{
    struct door_secret *secret = given->secret;
    char kept[sizeof secret->variable];
    text_copy(kept, sizeof kept, secret->variable);
    if (set_env(given, err) < 0)
        return -1;
    if (kept[0])
        text_copy(secret->variable, sizeof secret->variable, kept);
    secret->source = DOOR_FROM_VARIABLE;
    return store(secret->from, sizeof secret->from, given->value, err);
}

static int set_secret_file(const struct setting *given, struct error *err)
{
    given->secret->source = DOOR_FROM_FILE;
    return store_path(given->secret->from, given, err);
}

static int set_secret_command(const struct setting *given, struct error *err)
{
    given->secret->source = DOOR_FROM_COMMAND;
    return store(given->secret->from, sizeof given->secret->from, given->value, err);
}

static int read_span(const char *text, uint64_t *span, struct error *err)
{
    if (text_parse_duration(text, span, err) < 0)
        return -1;
    return *span ? 0 : fail(err, "the time must be more than 0");
}

static int set_refresh(const struct setting *given, struct error *err)
{
    return read_span(given->value, &given->secret->refresh, err);
}

static int set_header(const struct setting *given, struct error *err)
{
    static const char *const own[] = {"host",    "content-length", "transfer-encoding",
                                      "upgrade", "connection",     "expect"};
    struct door *door = given->door;
    const char *value = strcasecmp(given->value, "basic") == 0    ? "Authorization: Basic"
                        : strcasecmp(given->value, "bearer") == 0 ? "Authorization: Bearer"
                                                                  : given->value;
    size_t length = strspn(value, LETTERS DIGITS "-_");
    const char *scheme = value + length;
    if (*scheme == ':')
        scheme += 1 + strspn(scheme + 1, " ");
    if (length == 0 || length >= sizeof door->header || scheme[strspn(scheme, LETTERS DIGITS "-")])
        return fail(err, "write a header's name and at most one word, such as x-api-key, "
                         "'Authorization: token' or basic");
    text_copy(door->header, length + 1, value);
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (strcasecmp(door->header, own[i]) == 0)
            return fail(err, "%s cannot carry a credential. Name another header", door->header);
    return store(door->scheme, sizeof door->scheme, scheme, err);
}

static int set_user(const struct setting *given, struct error *err)
{
    if (strchr(given->value, ':'))
        return fail(err, "a user's name has no colon. Put the password in the secret");
    return store(given->door->user, sizeof given->door->user, given->value, err);
}

static int set_to(const struct setting *given, struct error *err)
{
    struct door *door = given->door;
    if (door_endpoint_parse(&door->to, given->value, strlen(given->value), door->at.port, err) < 0)
        return -1;
    if (door_address_of_text(door->to.host) == DOOR_ADDRESS_NONE)
        return fail(err, "'%s' is a name. Pin an address, such as 127.0.0.1:8080", door->to.host);
    return 0;
}

static int set_ca(const struct setting *given, struct error *err)
{
    if (store_path(given->door->ca, given, err) < 0)
        return -1;
    return access(given->door->ca, R_OK) < 0 ? fail_errno(err, "read %s", given->door->ca) : 0;
}

static int set_requests(const struct setting *given, struct error *err)
{
    return text_parse_count(given->value, 0, COUNT_MAX, &given->door->budget.requests, err);
}

static int set_up(const struct setting *given, struct error *err)
{
    return text_parse_size(given->value, &given->door->budget.up, err);
}

static int set_down(const struct setting *given, struct error *err)
{
    return text_parse_size(given->value, &given->door->budget.down, err);
}

static int set_rate(const struct setting *given, struct error *err)
{
    const char *slash = strchr(given->value, '/');
    if (!slash)
        return fail(err, "write a number of requests and a time, such as 10/s or 500/5m");
    char count[32], period[32];
    snprintf(count, sizeof count, "%.*s", (int)(slash - given->value), given->value);
    snprintf(period, sizeof period, "%s%s", isalpha((unsigned char)slash[1]) ? "1" : "", slash + 1);
    if (text_parse_count(count, 1, DOOR_RATE_MAX, &given->door->budget.rate, err) < 0)
        return -1;
    return read_span(period, &given->door->budget.period, err);
}

static int set_idle(const struct setting *given, struct error *err)
{
    return read_span(given->value, &given->door->idle, err);
}

static int set_websocket(const struct setting *given, struct error *err)
{
    given->door->websocket = strcmp(given->value, "yes") == 0;
    return given->door->websocket || strcmp(given->value, "no") == 0 ? 0
                                                                     : fail(err, "write yes or no");
}

static const struct key {
    const char *name;
    int (*set)(const struct setting *given, struct error *err);
    bool on_raw, credential;
} keys[] = {
    {"secret", set_secret, .credential = true},
    {"secret-file", set_secret_file, .credential = true},
    {"secret-command", set_secret_command, .credential = true},
    {"refresh", set_refresh, .credential = true},
    {"env", set_env, .credential = true},
    {"header", set_header, .credential = true},
    {"user", set_user, .credential = true},
    {"to", set_to, .on_raw = true},
    {"ca", set_ca},
    {"websocket", set_websocket},
    {"idle", set_idle},
    {"requests", set_requests, .on_raw = true},
    {"rate", set_rate, .on_raw = true},
    {"up", set_up, .on_raw = true},
    {"down", set_down, .on_raw = true},
};

static const struct key *find_key(const char *part, struct error *err)
{
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(part, "="), part);
    const char *near = NULL;
    AUTO_BUFFER struct buffer all = {0};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (strcmp(keys[i].name, name) == 0)
            return &keys[i];
        if (!near && text_nearness(name, keys[i].name) >= 0)
            near = keys[i].name;
        buffer_printf(&all, "%s%s", i ? ", " : "", keys[i].name);
    }
    if (near)
        error_set(err, "unknown key '%s'. Did you mean %s?", name, near);
    else
        error_set(err, "unknown key '%s'. The keys are %s; write a comma in a value as two", name,
                  buffer_text(&all));
    return NULL;
}

bool door_spec_key_is_credential(const char *part)
{
    const struct key *key = find_key(part, &(struct error){0});
    return key && key->credential;
}

int door_spec_key(struct door_entry *entry, const char *part, const char *base, struct error *err)
{
    const struct key *key = find_key(part, err);
    if (!key)
        return -1;
    const char *sign = strchr(part, '=');
    if (!key->on_raw && !door_is_http(&entry->door))
        return fail(err, "%s does not apply to a door whose bytes are not inspected. Leave it out",
                    key->name);
    if (sign ? !sign[1] : key->set != set_websocket)
        return fail(err, "%s needs a value: %s=VALUE", key->name, key->name);
    struct setting given = {&entry->door, &entry->secret, sign ? sign + 1 : "yes", base};
    return key->set(&given, err) < 0 ? fail_within(err, "%s", key->name) : 0;
}

/* An address in the URL pins itself. The ones that lead to the host's own network stack or to a
 * metadata service have to be written twice. */
static int settle_upstream(struct door *door, struct error *err)
{
    const char *host = door->at.host;
    enum door_address address = door_address_of_text(host);
    if (door->to.port || (address == DOOR_ADDRESS_NONE && door->may_be_private))
        return 0;
    if (address == DOOR_ADDRESS_SPECIAL)
        return fail(err, "%s is a link-local or reserved address. If you mean it, add to=%s:%u",
                    host, host, door->at.port);
    if (strcmp(host, "localhost") == 0 || door_host_covers("*.localhost", host))
        return fail(err, "%s is a loopback name. If you mean the host's, add to=127.0.0.1:%u", host,
                    door->at.port);
    if (address != DOOR_ADDRESS_NONE)
        door->to = door->at;
    return 0;
}

static int settle_credential(struct door *door, struct door_secret *secret, struct error *err)
{
    if (secret->refresh && secret->source != DOOR_FROM_COMMAND)
        return fail(err, "refresh needs secret-command");
    if (secret->source == DOOR_NO_SECRET) {
        if (door->header[0] || door->user[0] || secret->variable[0])
            return fail(err, "header, user and env need a secret. Add secret=VARIABLE");
        return 0;
    }
    if (secret->source == DOOR_FROM_COMMAND && !secret->refresh)
        secret->refresh = DOOR_REFRESH_DEFAULT;
    if (!door->header[0]) {
        text_copy(door->header, sizeof door->header, "Authorization");
        text_copy(door->scheme, sizeof door->scheme, door->user[0] ? "Basic" : "Bearer");
    }
    if (door->user[0] && !door_is_basic(door))
        return fail(err, "user needs header=basic");
    if (door->kind == DOOR_HTTP && door_address_of_text(door->to.host) != DOOR_ADDRESS_LOOPBACK)
        return fail(err, "a secret is sent only over TLS or to pinned loopback. Use https://, or "
                         "add to=127.0.0.1:PORT");
    return 0;
}

int door_spec_finish(struct door_entry *entry, struct error *err)
{
    struct door *door = &entry->door;
    if (door->kind == DOOR_INWARD)
        return 0;
    if (door->ca[0] && door->kind != DOOR_HTTPS && !entry->preset)
        return fail(err, "ca needs an https:// door");
    unsigned methods = 0;
    for (size_t i = 0; i < door->rule_count; i++)
        methods |= door->rules[i].methods;
    if (door->websocket && !(methods & DOOR_GET))
        return fail(err, "a WebSocket starts with a GET. Add GET to the methods");
    return settle_upstream(door, err) < 0 ? -1 : settle_credential(door, &entry->secret, err);
}
