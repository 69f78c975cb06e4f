#include "plan/door_keys.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define COUNT_MAX (UINT64_C(1) << 53) /* exact in JSON */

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
    return realpath(joined, to) ? 0 : text_store(to, PATH_MAX, joined, err);
}

static int set_env(const struct setting *given, struct error *err)
{
    /* The value is not repeated, in case it is the secret itself. */
    if (given->value[strspn(given->value, LETTERS DIGITS "_")] ||
        isdigit((unsigned char)given->value[0]))
        return fail(err, "it takes the name of a variable, such as API_KEY, with no $");
    return text_store(given->secret->variable, sizeof given->secret->variable, given->value, err);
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
    return text_store(secret->from, sizeof secret->from, given->value, err);
}

static int set_secret_file(const struct setting *given, struct error *err)
{
    given->secret->source = DOOR_FROM_FILE;
    return store_path(given->secret->from, given, err);
}

static int set_secret_command(const struct setting *given, struct error *err)
{
    given->secret->source = DOOR_FROM_COMMAND;
    return text_store(given->secret->from, sizeof given->secret->from, given->value, err);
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
    return text_store(door->scheme, sizeof door->scheme, scheme, err);
}

static int set_user(const struct setting *given, struct error *err)
{
    if (strchr(given->value, ':'))
        return fail(err, "a user's name has no colon. Put the password in the secret");
    return text_store(given->door->user, sizeof given->door->user, given->value, err);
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

bool door_key_is_credential(const char *part)
{
    const struct key *key = find_key(part, &(struct error){0});
    return key && key->credential;
}

int door_key_set(struct door_entry *entry, const char *part, const char *base, struct error *err)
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
