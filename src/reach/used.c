/* From what a run used to the specs of doors that allow just that. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/door_spec.h"
#include "plan/manifest.h"
#include "reach/history.h"

#define HEADROOM 1.1 /* on bytes, which differ a little with each date and id in a message */

static const char *const budgets[] = {"requests", "up", "down"};

static cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static void add_key(struct buffer *keys, const char *name, const char *value)
{
    if (value)
        buffer_printf(keys, ",%s=", name);
    for (; value && *value; value++)
        buffer_printf(keys, "%c%s", *value, *value == ',' ? "," : "");
}

/* The log has no secret-command's line, so that is for the user to fill in. */
static void add_credential(struct buffer *keys, const cJSON *credential)
{
    const char *source = json_text(credential, "source", ""),
               *from = json_text(credential, "from", NULL);
    const char *scheme = json_text(credential, "scheme", NULL);
    const char *variable = json_text(credential, "placeholder_in", NULL);
    bool is_variable = strcmp(source, "variable") == 0, is_file = strcmp(source, "file") == 0;
    if (!is_variable && !is_file && strcmp(source, "command") != 0)
        return;
    add_key(keys,
            is_variable ? "secret"
            : is_file   ? "secret-file"
                        : "secret-command",
            from ? from : "echo write the command here >&2; false");
    buffer_printf(keys, ",header=%s%s%s", json_text(credential, "header", ""), scheme ? ": " : "",
                  scheme ? scheme : "");
    add_key(keys, "user", json_text(credential, "user", NULL));
    if (variable && !(is_variable && from && strcmp(variable, from) == 0))
        add_key(keys, "env", variable);
}

static void format_keys(struct buffer *keys, const cJSON *door)
{
    const cJSON *credential = member(door, "credential");
    if (strcmp(json_text(door, "kind", ""), "inward") == 0)
        return;
    /* An address is its own pin, which must not reach the other doors of a preset. */
    const char *to = json_text(door, "to", NULL),
               *place = strstr(json_text(door, "origin", ""), "://");
    if (!to || !place || strcmp(to, place + strlen("://")) != 0)
        add_key(keys, "to", to);
    add_key(keys, "ca", json_text(door, "ca", NULL));
    if (json_flag(door, "websocket") && !json_text(door, "preset", NULL))
        buffer_add_text(keys, ",websocket");
    add_credential(keys, credential);
    if (json_text(door, "preset", NULL) && json_text(credential, "from", NULL) &&
        strcmp(json_text(credential, "source", ""), "settings") != 0)
        add_key(keys, "for", place ? place + strlen("://") : NULL);
    double idle = json_number(door, "idle_seconds", 0);
    if (idle > 0 && idle * SECOND != DOOR_IDLE_DEFAULT)
        buffer_printf(keys, ",idle=%.0fms", idle * 1000);
}

/* A preset stays whole: it also has the settings by which its client finds it. */
static void format_target(struct buffer *out, const cJSON *door, const cJSON *use)
{
    const char *preset = json_text(door, "preset", NULL),
               *subject = json_text(door, "preset_subject", NULL);
    const char *to = strrchr(json_text(door, "to", ":"), ':'), *at = strrchr(use->string, ':');
    unsigned methods = (unsigned)json_number(use, "methods", 0);
    AUTO_STRINGS struct strings names = {0};
    door_methods_list(&names, methods & DOOR_GET ? methods & ~DOOR_HEAD : methods);
    if (preset) {
        buffer_printf(out, "%s%s%s", preset, subject ? ":" : "", subject ? subject : "");
    } else if (strcmp(json_text(door, "kind", ""), "inward") == 0) {
        buffer_printf(out, "%s%s", at ? at + 1 : "", to ? to : "");
    } else {
        for (size_t i = 0; i < names.count; i++)
            buffer_printf(out, "%s%s", names.items[i], i + 1 < names.count ? "," : " ");
        buffer_add_text(out, use->string);
        for (const char *path = json_text(use, "path", ""); *path; path++)
            buffer_printf(out, "%c%s", *path, *path == ',' ? "," : "");
    }
}

/* Doors with one target would replace each other, so they become one. The keys after a preset are
 * for each of its doors, so it gets what the busiest took. */
static void add_use(cJSON *targets, const cJSON *door, const cJSON *use)
{
    AUTO_BUFFER struct buffer target = {0}, keys = {0};
    format_target(&target, door, use);
    format_keys(&keys, door);
    cJSON *item = member(targets, buffer_text(&target));
    item = item ? item : cJSON_AddObjectToObject(targets, buffer_text(&target));
    if (!member(item, "keys") || cJSON_IsObject(member(door, "credential")))
        json_set_text(item, "keys", buffer_text(&keys));
    json_set_text(item, "kind", json_text(door, "kind", ""));
    for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
        double before = json_number(item, budgets[i], 0), own = json_number(use, budgets[i], 0);
        double most = json_number(member(door, "budget"), budgets[i], INFINITY);
        own *= i > 0 ? HEADROOM : 1;
        own = own < most ? own : most;
        bool is_sum = !json_text(door, "preset", NULL) ||
                      strcmp(json_text(item, "origin", use->string), use->string) == 0;
        json_set_number(item, budgets[i], is_sum ? before + own : own > before ? own : before);
    }
    json_set_text(item, "origin", use->string);
    if (json_number(member(door, "budget"), "rate", 0) > 0)
        json_set(item, "rate", cJSON_Duplicate(member(door, "budget"), true));
}

static void add_spec(cJSON *used, const cJSON *item)
{
    AUTO_BUFFER struct buffer spec = {0};
    const cJSON *rate = member(item, "rate");
    buffer_printf(&spec, "%s%s,requests=%.0f,up=%.0fB,down=%.0fB", item->string,
                  json_text(item, "keys", ""), json_number(item, "requests", 0),
                  json_number(item, "up", 0), json_number(item, "down", 0));
    if (rate)
        buffer_printf(&spec, ",rate=%.0f/%.0fms", json_number(rate, "rate", 0),
                      1000 * json_number(rate, "rate_seconds", 0));
    cJSON_AddItemToArray(
        member(used, strcmp(json_text(item, "kind", ""), "inward") ? "door" : "publish"),
        cJSON_CreateString(buffer_text(&spec)));
}

cJSON *reach_used(const cJSON *replayed)
{
    AUTO_JSON cJSON *targets = cJSON_CreateObject(), *used = cJSON_CreateObject();
    const cJSON *door, *item;
    if (!cJSON_AddArrayToObject(used, "door") || !cJSON_AddArrayToObject(used, "publish") ||
        !cJSON_AddArrayToObject(used, "unused"))
        return NULL;
    cJSON_ArrayForEach (door, member(replayed, "all_doors")) {
        AUTO_BUFFER struct buffer name = {0};
        cJSON_ArrayForEach (item, member(door, "uses"))
            add_use(targets, door, item);
        buffer_printf(&name, "door %.0f: %s%s", json_number(door, "door", 0),
                      json_text(door, "origin", ""),
                      json_text(cJSON_GetArrayItem(member(door, "rules"), 0), "path", ""));
        if (!member(door, "uses"))
            cJSON_AddItemToArray(member(used, "unused"), cJSON_CreateString(buffer_text(&name)));
    }
    cJSON_ArrayForEach (item, targets)
        add_spec(used, item);
    return take_pointer(&used);
}

static void copy_if_set(cJSON *to, const char *key, const cJSON *value)
{
    if (cJSON_IsTrue(value) || cJSON_IsString(value) || (cJSON_IsArray(value) && value->child))
        json_set(to, key, cJSON_Duplicate(value, true));
}

static void copy_pairs(cJSON *to, const char *key, const cJSON *pairs)
{
    AUTO_STRINGS struct strings specs = {0};
    const cJSON *pair;
    cJSON_ArrayForEach (pair, pairs)
        strings_printf(&specs, "%s:%s", json_text(pair, "host", ""), json_text(pair, "guest", ""));
    if (specs.count > 0)
        json_set_strings(to, key, &specs);
}

cJSON *reach_used_manifest(const cJSON *replayed, const cJSON *used)
{
    static const char *const same[][2] = {{"read-only", "read_only"}, {"hide", "hide"},
                                          {"only", "only"},           {"repo", "repo"},
                                          {"tool", "tools"},          {"root", "root"},
                                          {"sudo", "sudo"},           {"containers", "containers"},
                                          {"user", "user"},           {"workdir", "workdir"},
                                          {"tripwire", "tripwire"},   {"watch", "watch"},
                                          {"decoys", "decoys"}};
    const cJSON *file = member(member(replayed, "devcontainer"), "file"),
                *limits = member(replayed, "limits");
    AUTO_JSON cJSON *manifest = cJSON_CreateObject();
    if (!json_set_number(manifest, "version", MANIFEST_VERSION))
        return NULL;
    const char *workspace = json_text(replayed, "workspace", NULL);
    if (!json_text(replayed, "repo", NULL))
        json_set(manifest, workspace ? "workspace" : "no-workspace",
                 workspace ? cJSON_CreateString(workspace) : cJSON_CreateTrue());
    copy_if_set(manifest, file ? "devcontainer" : "image", file ? file : member(replayed, "image"));
    for (size_t i = 0; i < ARRAY_SIZE(same); i++)
        copy_if_set(manifest, same[i][0], member(replayed, same[i][1]));
    copy_pairs(manifest, "mount", member(replayed, "mounts"));
    copy_pairs(manifest, "copy", member(replayed, "copies"));
    copy_if_set(manifest, "door", member(used, "door"));
    copy_if_set(manifest, "publish", member(used, "publish"));
    json_set_number(manifest, "cpus", json_number(limits, "cpus", 1));
    AUTO_BUFFER struct buffer memory = {0}, disk = {0};
    buffer_printf(&memory, "%.0fM", json_number(limits, "memory_bytes", 0) / MIB);
    buffer_printf(&disk, "%.0fM", json_number(limits, "disk_bytes", 0) / MIB);
    return json_set_text(manifest, "memory", memory.data) &&
                   json_set_text(manifest, "disk", disk.data)
               ? take_pointer(&manifest)
               : NULL;
}
