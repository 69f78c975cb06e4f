#include "plan/door_rules.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

static const char *const method_names[] = {"GET",   "HEAD",   "POST",   "PUT",
                                           "PATCH", "DELETE", "OPTIONS"};

static const struct {
    const char *text;
    uint16_t port;
} kinds[] = {
    [DOOR_HTTPS] = {"https", 443},
    [DOOR_HTTP] = {"http", 80},
    [DOOR_TCP] = {"tcp", 0},
    [DOOR_INWARD] = {"inward", 0},
};

static bool rule_holds(const struct door_rule *rule, const char *path, const char *query)
{
    return (rule->exact ? strcmp(rule->path, path) == 0 : path_is_within(path, rule->path)) &&
           (!rule->query[0] || strcmp(rule->query, query) == 0);
}

static enum door_verdict judge(const struct door *door, const struct door_rule *rule,
                               const struct door_ask *ask)
{
    if (!door_host_covers(door->at.host, ask->host) ||
        (ask->port && (ask->port != door->at.port || ask->kind != door->kind)))
        return DOOR_WRONG_HOST;
    if (!rule_holds(rule, ask->path, ask->query))
        return DOOR_WRONG_PATH;
    if (!(rule->methods & ask->method))
        return DOOR_WRONG_METHOD;
    if (ask->has_body && (ask->method & DOOR_READS))
        return DOOR_WRONG_BODY;
    return ask->upgrades && !door->websocket ? DOOR_WRONG_UPGRADE : DOOR_ALLOWED;
}

enum door_verdict door_choose(const struct door *doors, size_t count, const struct door_ask *ask,
                              size_t *chosen)
{
    enum door_verdict best = DOOR_WRONG_HOST;
    size_t best_rank = 0;
    *chosen = 0;
    for (size_t i = 0; i < count; i++) {
        const char *host = doors[i].at.host;
        size_t host_rank = door_host_is_wildcard(host) ? strlen(host) : DOOR_HOST_SIZE;
        for (size_t j = 0; j < doors[i].rule_count; j++) {
            enum door_verdict verdict = judge(&doors[i], &doors[i].rules[j], ask);
            size_t rank = host_rank * DOOR_PATH_SIZE + strlen(doors[i].rules[j].path);
            if (verdict > best || (verdict == best && rank >= best_rank)) {
                best = verdict;
                best_rank = rank;
                *chosen = i;
            }
        }
    }
    return best;
}

bool door_rule_covers(const struct door_rule *outer, const struct door_rule *inner)
{
    return !(inner->methods & ~outer->methods) && (inner->exact || !outer->exact) &&
           rule_holds(outer, inner->path, inner->query);
}

bool door_is_http(const struct door *door)
{
    return door->kind == DOOR_HTTPS || door->kind == DOOR_HTTP;
}

bool door_is_basic(const struct door *door)
{
    return strcasecmp(door->scheme, "Basic") == 0;
}

unsigned door_method(const char *name, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(method_names); i++)
        if (strlen(method_names[i]) == length && memcmp(method_names[i], name, length) == 0)
            return 1u << i;
    return 0;
}

void door_methods_list(struct strings *out, unsigned methods)
{
    for (size_t i = 0; i < ARRAY_SIZE(method_names); i++)
        if (methods & 1u << i)
            strings_add(out, method_names[i]);
}

const char *door_kind_text(enum door_kind kind)
{
    return kinds[kind].text;
}

uint16_t door_default_port(enum door_kind kind)
{
    return kinds[kind].port;
}

void door_format_origin(struct buffer *out, const struct door *door)
{
    buffer_printf(out, "%s://", door_kind_text(door->kind));
    door_endpoint_format(out, &door->at, door_default_port(door->kind));
}

void door_format_rule(struct buffer *out, const struct door *door, const struct door_rule *rule)
{
    AUTO_STRINGS struct strings methods = {0};
    door_methods_list(&methods, rule->methods);
    for (size_t i = 0; i < methods.count; i++)
        buffer_printf(out, "%s%s", methods.items[i], i + 1 < methods.count ? "," : " ");
    door_format_origin(out, door);
    buffer_printf(out, "%s%s%s%s", rule->path, rule->exact ? "" : "/", rule->query[0] ? "?" : "",
                  rule->query);
}

void door_format_name(struct buffer *out, const struct door *door)
{
    if (door->rule_count > 0)
        door_format_rule(out, door, door->rules);
    else
        door_format_origin(out, door);
}
