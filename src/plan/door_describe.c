/* Doors as JSON, for the log and for `scant reach`. */
#include "plan/door.h"

#include "base/clock.h"
#include "base/memory.h"
#include "plan/door_secret.h"
#include "plan/preset.h"

static bool set_word(cJSON *object, const char *key, const char *text)
{
    return json_set_text(object, key, text[0] ? text : NULL);
}

static bool set_limit(cJSON *object, const char *key, uint64_t limit)
{
    return limit == DOOR_UNLIMITED ? json_set_text(object, key, NULL)
                                   : json_set_number(object, key, (double)limit);
}

static bool set_seconds(cJSON *object, const char *key, uint64_t span)
{
    return span ? json_set_number(object, key, (double)span / (double)SECOND)
                : json_set_text(object, key, NULL);
}

static bool add_rules(cJSON *json, const struct door *door)
{
    cJSON *rules = cJSON_AddArrayToObject(json, "rules");
    for (size_t i = 0; rules && i < door->rule_count; i++) {
        const struct door_rule *rule = &door->rules[i];
        AUTO_STRINGS struct strings methods = {0};
        door_methods_list(&methods, rule->methods);
        cJSON *item = cJSON_CreateObject();
        if (!cJSON_AddItemToArray(rules, item) || !json_set_strings(item, "methods", &methods) ||
            !json_set_text(item, "path", rule->path[0] ? rule->path : "/") ||
            !cJSON_AddBoolToObject(item, "exact", rule->exact) ||
            !set_word(item, "query", rule->query))
            return false;
    }
    return rules;
}

static bool add_budget(cJSON *json, const struct door_budget *budget)
{
    cJSON *item = cJSON_AddObjectToObject(json, "budget");
    return item && set_limit(item, "requests", budget->requests) &&
           set_limit(item, "up", budget->up) && set_limit(item, "down", budget->down) &&
           set_limit(item, "rate", budget->rate) &&
           set_seconds(item, "rate_seconds", budget->period);
}

/* A command line can hold a secret of its own, so it is left out. */
static bool add_credential(cJSON *json, const struct door *door, const struct door_secret *secret)
{
    if (secret->source == DOOR_NO_SECRET)
        return json_set_text(json, "credential", NULL);
    cJSON *item = cJSON_AddObjectToObject(json, "credential");
    return item && json_set_text(item, "source", door_source_text(secret->source)) &&
           set_word(item, "from", secret->source == DOOR_FROM_COMMAND ? "" : secret->from) &&
           set_word(item, "header", door->header) && set_word(item, "scheme", door->scheme) &&
           set_word(item, "user", door->user) &&
           set_word(item, "placeholder_in", secret->variable) &&
           set_seconds(item, "refresh_seconds", secret->refresh);
}

static bool describe(cJSON *json, const struct door_entry *entry, size_t number)
{
    const struct door *door = &entry->door;
    AUTO_BUFFER struct buffer origin = {0}, to = {0};
    door_format_origin(&origin, door);
    if (door->to.port)
        door_endpoint_format(&to, &door->to, 0);
    return json_set_number(json, "door", (double)number) &&
           json_set_text(json, "kind", door_kind_text(door->kind)) &&
           json_set_text(json, "origin", buffer_text(&origin)) &&
           json_set_text(json, "preset", entry->preset ? entry->preset->name : NULL) &&
           set_word(json, "preset_subject", entry->subject) &&
           cJSON_AddBoolToObject(json, "inspected", door_is_http(door)) && add_rules(json, door) &&
           cJSON_AddBoolToObject(json, "websocket", door->websocket) &&
           set_word(json, "to", buffer_text(&to)) &&
           cJSON_AddBoolToObject(json, "may_be_private", door->may_be_private) &&
           set_word(json, "ca", door->ca) &&
           set_seconds(json, "idle_seconds", door_is_http(door) ? door->idle : 0) &&
           add_budget(json, &door->budget) && add_credential(json, door, &entry->secret);
}

cJSON *door_describe(const struct door_entry *entry, size_t number)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    return describe(json, entry, number) ? take_pointer(&json) : NULL;
}

cJSON *door_list_describe(const struct door_list *list)
{
    AUTO_JSON cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; array && list && i < list->count; i++)
        if (!cJSON_AddItemToArray(array, door_describe(&list->entries[i], i + 1)))
            return NULL;
    return take_pointer(&array);
}
