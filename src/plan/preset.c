#include "plan/preset.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "plan/door_keys.h"
#include "plan/door_secret.h"
#include "plan/door_spec.h"

static const struct preset presets[] = {
    {"anthropic",
     .rules = {{"POST https://api.anthropic.com/v1/messages", .exact = true},
               {"POST https://api.anthropic.com/v1/messages/count_tokens", .exact = true},
               {"https://api.anthropic.com/v1/models"}},
     .keys = {"secret=ANTHROPIC_API_KEY", "header=x-api-key"}},
    {"openai",
     .rules = {{"GET,POST https://api.openai.com/v1/responses", .exact = true},
               {"POST https://api.openai.com/v1/responses/compact", .exact = true},
               {"POST https://api.openai.com/v1/chat/completions", .exact = true},
               {"https://api.openai.com/v1/models"}},
     .keys = {"secret=OPENAI_API_KEY", "websocket"}},
    {"gemini", .rules = {{"GET,POST https://generativelanguage.googleapis.com/v1beta/models"}},
     .keys = {"secret=GEMINI_API_KEY", "header=x-goog-api-key"}},
    {"pypi", .sources = preset_pypi_sources, .rules = {{"{}"}}, .basic_user = "__token__",
     .environment = {"PIP_DISABLE_PIP_VERSION_CHECK=1"}},
    /* npm's audit is a POST of the whole dependency tree. */
    {"npm", .sources = preset_npm_sources, .rules = {{"{}"}},
     .environment = {"NPM_CONFIG_AUDIT=false", "NPM_CONFIG_UPDATE_NOTIFIER=false"}},
    {"apt", .sources = preset_apt_sources, .rules = {{"{}"}}},
    {"crates", .rules = {{"https://index.crates.io"}, {"https://static.crates.io/crates"}}},
    {"go", .is_fetcher = true,
     .rules = {{"https://proxy.golang.org"},
               {"https://sum.golang.org"},
               {"https://storage.googleapis.com/proxy-golang-org-prod"}}},
    {"git", .takes_url = true, .only_reads = true, .basic_user = "x-access-token",
     .rules = {{"{}/info/refs", .exact = true, .query = "service=git-upload-pack"},
               {"POST {}/git-upload-pack", .exact = true}}},
    {"registry", .takes_url = true, .targets = preset_registry_targets},
};

const struct preset *preset_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
        if (strcmp(presets[i].name, name) == 0)
            return &presets[i];
    return NULL;
}

static const struct preset *find_preset(const char *target, struct error *err)
{
    size_t length = strcspn(target, ":");
    const char *near = NULL;
    AUTO_BUFFER struct buffer all = {0};
    for (const struct preset *preset = presets; preset < presets + ARRAY_SIZE(presets); preset++) {
        if (strlen(preset->name) == length && strncmp(preset->name, target, length) == 0 &&
            preset->takes_url == (target[length] == ':'))
            return preset;
        if (!near && !preset->takes_url && text_nearness(target, preset->name) >= 0)
            near = preset->name;
        buffer_printf(&all, "%s%s%s", all.size ? ", " : "", preset->name,
                      preset->targets     ? ":HOST"
                      : preset->takes_url ? ":URL"
                                          : "");
    }
    if (near)
        error_set(err, "there is no preset '%s'. Did you mean %s?", target, near);
    else
        error_set(err, "'%s' is not a URL such as https://example.com/path, nor a preset: %s",
                  target, buffer_text(&all));
    return NULL;
}

void preset_split_login(const char *url, struct buffer *bare, struct buffer *login)
{
    const char *host = strstr(url, "://");
    host = host ? host + strlen("://") : url;
    const char *sign = memrchr(host, '@', strcspn(host, "/"));
    buffer_add(bare, url, (size_t)(host - url));
    buffer_add_text(bare, sign ? sign + 1 : host);
    if (!sign || !login)
        return;
    buffer_add(login, host, (size_t)(sign - host));
    if (!memchr(host, ':', (size_t)(sign - host)))
        buffer_add_text(login, ":");
    if (!login->failed)
        buffer_resize(login, door_percent_decode(login->data, login->size));
}

/* The door for the origin of `parsed` that has this login and room for a rule, or a new one. */
static struct door_entry *find_door(struct door_list *fresh, const struct door *parsed,
                                    const char *login)
{
    for (struct door_entry *entry = fresh->entries; entry < fresh->entries + fresh->count; entry++)
        if (entry->door.kind == parsed->kind && entry->door.at.port == parsed->at.port &&
            strcmp(entry->door.at.host, parsed->at.host) == 0 &&
            strcmp(entry->secret.value, login) == 0 && entry->door.rule_count < DOOR_RULES_MAX)
            return entry;
    if (fresh->count == DOORS_MAX)
        return NULL;
    struct door_entry *entry = &fresh->entries[fresh->count++];
    door_spec_init(entry);
    entry->door.kind = parsed->kind;
    entry->door.at = parsed->at;
    return entry;
}

static int add_rule(struct door_list *fresh, const struct preset *preset,
                    const struct preset_rule *rule, const char *url, const char *login,
                    struct error *err)
{
    AUTO_BUFFER struct buffer target = {0};
    const char *slot = strstr(rule->target, "{}");
    size_t length = strlen(url);
    if (slot)
        buffer_printf(&target, "%.*s%.*s%s", (int)(slot - rule->target), rule->target,
                      (int)(length - (length && url[length - 1] == '/')), url, slot + 2);
    struct door parsed = {0};
    if (door_spec_target(&parsed, slot ? buffer_text(&target) : rule->target, err) < 0)
        return -1;
    if (!door_is_http(&parsed) ||
        (door_host_is_wildcard(parsed.at.host) && (slot || fresh->count == 0)))
        return fail(err, "%s needs the https:// or http:// URL of one host", preset->name);
    struct door_entry *entry = find_door(fresh, &parsed, login);
    if (!entry)
        return fail(err, "a run has at most %d doors", DOORS_MAX);
    struct door_rule *added = &entry->door.rules[entry->door.rule_count++];
    *added = parsed.rules[0];
    added->exact = rule->exact;
    if (rule->exact && rule->target[strlen(rule->target) - 1] == '/')
        text_copy(strchr(added->path, '\0'), sizeof added->path - strlen(added->path), "/");
    text_copy(added->query, sizeof added->query, rule->query ? rule->query : "");
    entry->preset = preset;
    entry->door.may_be_private =
        preset->sources && strcmp(url, PYPI_INDEX) != 0 && strcmp(url, PYPI_FILES) != 0;
    if (*login) {
        entry->secret.source = DOOR_FROM_SETTINGS;
        text_copy(entry->secret.from, sizeof entry->secret.from, url);
        text_copy(entry->secret.value, sizeof entry->secret.value, login);
    }
    return 0;
}

static int add_rules(struct door_list *fresh, const struct preset *preset, const char *url,
                     struct error *err)
{
    AUTO_BUFFER struct buffer bare = {0}, login = {0};
    if (preset->sources)
        preset_split_login(url, &bare, &login);
    else
        buffer_add_text(&bare, url);
    if (bare.failed || login.failed)
        return fail_memory(err);
    for (const struct preset_rule *rule = preset->rules; rule->target; rule++)
        if (add_rule(fresh, preset, rule, buffer_text(&bare), buffer_text(&login), err) < 0)
            return preset->sources ? fail_within(err, "%s in your settings", bare.data) : -1;
    return 0;
}

static int add_targets(struct door_list *fresh, const struct preset *preset, const char *subject,
                       struct error *err)
{
    AUTO_STRINGS struct strings targets = {0};
    if (preset->targets(subject, &targets, err) < 0)
        return -1;
    for (size_t i = 0; i < targets.count; i++) {
        char *last = targets.items[i] + strlen(targets.items[i]) - 1;
        struct preset_rule rule = {targets.items[i], *last == '$'};
        last[!rule.exact] = '\0';
        if (add_rule(fresh, preset, &rule, "", "", err) < 0)
            return -1;
    }
    return 0;
}

int preset_expand(struct door_list *fresh, const char *target, struct error *err)
{
    const struct preset *preset = find_preset(target, err);
    if (!preset)
        return -1;
    if (preset->targets)
        return add_targets(fresh, preset, strchr(target, ':') + 1, err);
    AUTO_STRINGS struct strings urls = {0};
    if (!preset->sources)
        strings_add(&urls, preset->takes_url ? strchr(target, ':') + 1 : "");
    else if (preset->sources(&urls, &fresh->guest, err) < 0)
        return -1;
    if (urls.failed)
        return fail_memory(err);
    for (size_t i = 0; i < urls.count; i++)
        if (add_rules(fresh, preset, urls.items[i], err) < 0)
            return -1;
    for (const char *const *key = preset->keys; *key; key++)
        if (door_key_set(&fresh->entries[0], *key, NULL, err) < 0)
            return -1;
    for (const char *const *variable = preset->environment; *variable; variable++)
        strings_set_variable(&fresh->guest.variables, *variable);
    return 0;
}

int preset_finish(struct door_entry *entry, struct error *err)
{
    enum door_source source = entry->secret.source;
    struct door *door = &entry->door;
    if (!entry->preset || source == DOOR_NO_SECRET || door->header[0] ||
        (source != DOOR_FROM_SETTINGS && !entry->preset->basic_user))
        return 0;
    if (source != DOOR_FROM_SETTINGS && !door->user[0])
        text_copy(door->user, sizeof door->user, entry->preset->basic_user);
    return door_key_set(entry, "header=basic", NULL, err);
}
