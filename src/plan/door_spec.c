#include "plan/door_spec.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

#define METHOD_GAPS ", |"

void door_spec_init(struct door_entry *entry)
{
    memset(entry, 0, sizeof *entry);
    entry->door.idle = DOOR_IDLE_DEFAULT;
    entry->door.budget =
        (struct door_budget){DOOR_UNLIMITED, DOOR_UNLIMITED, DOOR_UNLIMITED, DOOR_UNLIMITED};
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
    if (text_store(rule->path, sizeof rule->path, buffer_text(&normal), err) < 0)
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
