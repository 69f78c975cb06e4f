#include "plan/reach.h"

#include <string.h>

#include "base/digest.h"
#include "base/memory.h"
#include "plan/preset.h"

#define FINGERPRINT_DIGITS 8

bool reach_warn(cJSON *warnings, const char *kind, size_t door, const char *path, const char *text)
{
    cJSON *item = cJSON_CreateObject();
    return cJSON_AddItemToArray(warnings, item) && json_set_text(item, "kind", kind) &&
           (!door || json_set_number(item, "door", (double)door)) &&
           (!path || json_set_text(item, "path", path)) && json_set_text(item, "text", text);
}

static bool is_writable(const struct door *door)
{
    unsigned methods = 0;
    for (size_t i = 0; i < door->rule_count; i++)
        methods |= door->rules[i].methods;
    return door->websocket || (methods & ~(DOOR_READS | DOOR_OPTIONS));
}

static bool warn_of_door(cJSON *warnings, const struct door_entry *entry, size_t number)
{
    const struct door *door = &entry->door;
    const struct preset *preset = entry->preset;
    enum door_source source = entry->secret.source;
    bool writable = is_writable(door) && !(preset && preset->only_reads);
    const struct {
        bool holds;
        const char *kind, *text;
    } rows[] = {
        {door->kind == DOOR_TCP, "raw",
         "its bytes are not inspected, so the guest reaches all that this server reaches"},
        {door->kind == DOOR_INWARD, "inward",
         "any program or web page on this host can talk to the guest, and the guest can answer"},
        {door_host_is_wildcard(door->at.host), "wildcard",
         "whoever can make a name under this domain can hear from the guest"},
        {writable, "writable",
         "the guest can send the service anything it can read, and ask it to act elsewhere"},
        {preset && preset->is_fetcher, "fetcher",
         "this registry fetches what it is asked for from other hosts, which then see the name"},
        {preset && preset->targets && source, "token",
         "the guest can ask the registry for a token of any scope that this login has, and keep "
         "it"},
        {preset && preset->sources, "mirror",
         "a registry serves anyone's packages, and a mirror passes names on to its own upstream"},
        {door_is_http(door) && !writable && door->budget.up == DOOR_UNLIMITED, "url",
         "URLs and headers can carry data out, even in a GET; up=SIZE limits how much"},
        {door->kind == DOOR_HTTP && door_address_of_text(door->to.host) != DOOR_ADDRESS_LOOPBACK,
         "plain", "without TLS, anyone on the network can read and answer its requests"},
        {source && source != DOOR_FROM_COMMAND && !entry->secret.value[0], "no_secret",
         "its secret is not set here, so a run would not start"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (rows[i].holds && !reach_warn(warnings, rows[i].kind, number, NULL, rows[i].text))
            return false;
    return true;
}

bool reach_warn_of_doors(cJSON *warnings, const struct plan *plan)
{
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++)
        if (!warn_of_door(warnings, &plan->doors->entries[i], i + 1))
            return false;
    return true;
}

bool reach_add_fingerprints(cJSON *doors, const struct plan *plan)
{
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++) {
        const struct door_secret *secret = &plan->doors->entries[i].secret;
        cJSON *credential =
            cJSON_GetObjectItemCaseSensitive(cJSON_GetArrayItem(doors, (int)i), "credential");
        struct digest digest = digest_of(secret->value, strlen(secret->value));
        digest.hex[FINGERPRINT_DIGITS] = '\0';
        if ((secret->source &&
             !json_set_text(credential, "fingerprint", secret->value[0] ? digest.hex : NULL)) ||
            (secret->source == DOOR_FROM_COMMAND &&
             !json_set_text(credential, "from", secret->from)))
            return false;
    }
    return true;
}
