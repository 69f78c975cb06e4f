#include "plan/preset.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "plan/door_keys.h"
#include "plan/door_secret.h"
#include "plan/door_spec.h"

static const struct preset presets[] = {
    {"anthropic", .gateway = &preset_anthropic,
     .rules = {{"POST {}/v1/messages", .exact = true},
               {"POST {}/v1/messages/count_tokens", .exact = true},
               {"{}/v1/models"},
               {"GET {}/api/claude_code/settings", .exact = true},
               {"GET {}/api/claude_code/policy_limits", .exact = true}},
     .keys = {"secret=ANTHROPIC_API_KEY", "header=x-api-key"}},
    {"openai", .gateway = &preset_openai,
     .rules = {{"GET,POST {}/responses", .exact = true},
               {"POST {}/responses/compact", .exact = true},
               {"POST {}/chat/completions", .exact = true},
               {"{}/models"},
               {"POST {}/alpha/search", .exact = true}},
     .keys = {"secret=OPENAI_API_KEY", "websocket"}},
    {"gemini", .gateway = &preset_gemini, .rules = {{"GET,POST {}/v1beta/models"}},
     .keys = {"secret=GEMINI_API_KEY", "header=x-goog-api-key"}},
    {"pypi", .sources = preset_pypi_sources, .rules = {{"{}"}}, .basic_user = "__token__",
     .environment = {"PIP_DISABLE_PIP_VERSION_CHECK=1"}},
    /* npm's audit is a POST of the whole dependency tree. */
    {"npm", .sources = preset_npm_sources, .rules = {{"{}"}},
     .environment = {"NPM_CONFIG_AUDIT=false", "NPM_CONFIG_UPDATE_NOTIFIER=false",
                     "pnpm_config_update_notifier=false"}},
    {"apt", .sources = preset_apt_sources, .rules = {{"{}"}}},
    {"crates", .rules = {{"https://index.crates.io"}, {"https://static.crates.io/crates"}}},
    {"conda", .may_take_url = true, .sources = preset_conda_sources, .rules = {{"{}"}},
     .environment = {"CONDA_SSL_VERIFY=" GUEST_CAS, "MAMBA_SSL_VERIFY=" GUEST_CAS}},
    {"maven", .rules = {{"https://repo.maven.apache.org/maven2"},
                        {"https://repo1.maven.org/maven2"},
                        {"https://plugins.gradle.org/m2"},
                        {"https://plugins-artifacts.gradle.org"}}},
    {"rubygems", .rules = {{"https://rubygems.org"}, {"https://index.rubygems.org"}}},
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

bool preset_is_meant(const char *target)
{
    const char *colon = strchr(target, ':'), *space = strchr(target, ' ');
    return !strstr(target, "://") || (!text_starts_with(colon, "://") && (!space || space > colon));
}

static const struct preset *find_preset(const char *target, struct error *err)
{
    size_t length = strcspn(target, ":");
    const char *near = NULL;
    AUTO_BUFFER struct buffer all = {0};
    for (const struct preset *preset = presets; preset < presets + ARRAY_SIZE(presets); preset++) {
        if (strlen(preset->name) == length && strncmp(preset->name, target, length) == 0 &&
            (preset->may_take_url || preset->takes_url == (target[length] == ':')))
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
                    bool is_private, struct error *err)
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
    entry->door.may_be_private |= is_private;
    /* A gateway is often on this host, and only a pinned door sends a secret there without TLS. */
    if (is_private && preset->gateway && strcmp(parsed.at.host, "localhost") == 0)
        entry->door.to = (struct door_endpoint){"127.0.0.1", parsed.at.port};
    if (*login) {
        entry->secret.source = DOOR_FROM_SETTINGS;
        text_copy(entry->secret.from, sizeof entry->secret.from, url);
        text_copy(entry->secret.value, sizeof entry->secret.value, login);
    }
    return 0;
}

static int add_rules(struct door_list *fresh, const struct preset *preset, const char *url,
                     bool is_named, bool is_typed, struct error *err)
{
    AUTO_BUFFER struct buffer bare = {0}, login = {0};
    if (is_named)
        preset_split_login(url, &bare, &login);
    else
        buffer_add_text(&bare, url);
    if (bare.failed || login.failed)
        return fail_memory(err);
    bool is_private = is_named && !is_typed &&
                      strcmp(url, preset->gateway ? preset->gateway->usual : PYPI_INDEX) != 0;
    for (const struct preset_rule *rule = preset->rules; rule->target; rule++)
        if (add_rule(fresh, preset, rule, buffer_text(&bare), buffer_text(&login), is_private,
                     err) < 0)
            return is_named ? fail_within(err, "%s in your settings", bare.data) : -1;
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
        if (add_rule(fresh, preset, &rule, "", "", false, err) < 0)
            return -1;
    }
    return 0;
}

static void sources_free(struct preset_sources *found)
{
    strings_free(&found->urls);
    strings_free(&found->implied);
    strings_free(&found->with_login);
}

/* Of several registries, a secret is for the only one that the user's settings have a login for. */
static size_t find_owner(const struct door_list *fresh, const struct preset_sources *found)
{
    size_t owner = SIZE_MAX, count = 0;
    bool are_alike = true;
    for (size_t i = 0; i < fresh->count; i++) {
        const struct door *door = &fresh->entries[i].door;
        AUTO_BUFFER struct buffer place = {0};
        door_endpoint_format(&place, &door->at, door_default_port(door->kind));
        are_alike = are_alike && strcmp(door->at.host, fresh->entries[0].door.at.host) == 0;
        if (strings_has(&found->with_login, buffer_text(&place)) && count++ == 0)
            owner = i;
    }
    return found->is_guess ? SIZE_MAX : are_alike ? 0 : count == 1 ? owner : SIZE_MAX;
}

static int add_sources(struct door_list *fresh, const struct preset *preset, const char *subject,
                       size_t *owner, struct error *err)
{
    __attribute__((cleanup(sources_free))) struct preset_sources found = {&fresh->guest};
    bool has_settings = preset->sources || preset->gateway;
    if (*subject || !has_settings)
        strings_add(&found.urls, subject);
    if ((preset->sources && preset->sources(&found, err) < 0) ||
        (preset->gateway && preset_gateway_sources(preset->gateway, &found, err) < 0))
        return -1;
    if (found.urls.failed || found.implied.failed)
        return fail_memory(err);
    for (size_t i = 0; i < found.urls.count; i++)
        if (add_rules(fresh, preset, found.urls.items[i], has_settings, *subject, err) < 0)
            return -1;
    *owner = has_settings ? find_owner(fresh, &found) : 0;
    for (size_t i = 0; i < found.implied.count; i++)
        if (add_rules(fresh, preset, found.implied.items[i], false, false, err) < 0)
            return -1;
    for (const char *const *key = found.keys ? found.keys : preset->keys; *key; key++)
        if (door_key_set(&fresh->entries[0], *key, NULL, err) < 0)
            return -1;
    return 0;
}

int preset_expand(struct door_list *fresh, const char *target, size_t *owner, struct error *err)
{
    const struct preset *preset = find_preset(target, err);
    const char *subject = strchr(target, ':') ? strchr(target, ':') + 1 : "";
    AUTO_BUFFER struct buffer shown = {0};
    *owner = 0;
    if (!preset || (preset->targets ? add_targets(fresh, preset, subject, err)
                                    : add_sources(fresh, preset, subject, owner, err)) < 0)
        return -1;
    preset_split_login(subject, &shown, NULL);
    for (size_t i = 0; i < fresh->count; i++)
        if (text_store(fresh->entries[i].subject, DOOR_PATH_SIZE, buffer_text(&shown), err) < 0)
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
