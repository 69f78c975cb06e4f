#include "reach/history.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "plan/door_rules.h"
#include "record/log.h"

#define USES_MAX 1000 /* of one door: a wildcard has one for each host */

struct replay {
    cJSON *plan, *doors;
    struct buffer uses; /* for each request's number, a pointer to its use */
};

static cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static cJSON *find_door(const struct replay *replay, const cJSON *event)
{
    cJSON *door = replay->doors ? replay->doors->child : NULL;
    while (door && json_number(door, "door", 0) != json_number(event, "door", -1))
        door = door->next;
    return door;
}

static void add_to(cJSON *use, const char *key, double amount)
{
    json_set_number(use, key, json_number(use, key, 0) + amount);
}

/* Cuts `path` to the segments that it shares with `other`. */
static void keep_common(char *path, const char *other)
{
    for (char *slash; !path_is_within(other, path) && (slash = strrchr(path, '/'));)
        *slash = '\0';
}

/* A door faces the guest, so what it reports counts only as far as its own rules allow. */
static bool is_by_a_rule(const cJSON *door, const char *method, const char *path)
{
    const cJSON *rule, *name;
    cJSON_ArrayForEach (rule, member(door, "rules")) {
        const char *top = json_text(rule, "path", "/");
        cJSON_ArrayForEach (name, member(rule, "methods")) {
            if (cJSON_IsString(name) && strcmp(name->valuestring, method) == 0 &&
                path_is_within(path, strcmp(top, "/") == 0 ? "" : top))
                return true;
        }
    }
    return false;
}

/* A wildcard is narrowed to the host, unless it has a secret, which no two doors may share. */
static bool format_origin(struct buffer *out, const cJSON *door, const char *place, size_t size)
{
    const char *origin = json_text(door, "origin", ""), *star = strchr(origin, '*');
    struct door_endpoint pattern, at;
    if (!star || cJSON_IsObject(member(door, "credential"))) {
        buffer_add_text(out, origin);
        return !out->failed;
    }
    uint16_t port = door_default_port(text_starts_with(origin, "https") ? DOOR_HTTPS : DOOR_HTTP);
    if (door_endpoint_parse(&pattern, star, strlen(star), port, &(struct error){0}) < 0 ||
        door_endpoint_parse(&at, place, size, port, &(struct error){0}) < 0 ||
        at.port != pattern.port || !door_host_covers(pattern.host, at.host))
        return false;
    buffer_add(out, origin, (size_t)(star - origin));
    door_endpoint_format(out, &at, port);
    return !out->failed;
}

/* A use is all that went through one door to one origin. */
static cJSON *note_request(cJSON *door, const cJSON *event)
{
    const char *url = json_text(event, "url", ""), *place = strstr(url, "://");
    const char *method = json_text(event, "method", "");
    place = place ? place + strlen("://") : url;
    const char *rest = place + strcspn(place, "/");
    AUTO_BUFFER struct buffer name = {0}, normal = {0};
    if (!format_origin(&name, door, place, (size_t)(rest - place)) ||
        (json_flag(door, "inspected") &&
         (door_path_normalize(&normal, rest, strcspn(rest, "?"), &(struct error){0}) < 0 ||
          !is_by_a_rule(door, method, buffer_text(&normal)))))
        return NULL;
    const char *origin = name.data, *whole = buffer_text(&normal);
    AUTO_FREE char *path = strndup(whole, strcspn(whole, "*"));
    if (!path)
        return NULL;
    /* No spec's path has a star, a final slash, or that many bytes. */
    bool is_cut = whole[strlen(path)] == '*';
    for (char *slash;
         (slash = strrchr(path, '/')) && (is_cut || !slash[1] || strlen(path) >= DOOR_PATH_SIZE);
         is_cut = false)
        *slash = '\0';
    if (json_flag(door, "inspected") && !json_text(door, "preset", NULL) &&
        !is_by_a_rule(door, method, path))
        return NULL;
    cJSON *uses =
        member(door, "uses") ? member(door, "uses") : cJSON_AddObjectToObject(door, "uses");
    if (!member(uses, origin) && cJSON_GetArraySize(uses) >= USES_MAX)
        return NULL;
    cJSON *use =
        member(uses, origin) ? member(uses, origin) : cJSON_AddObjectToObject(uses, origin);
    keep_common(path, json_text(use, "path", path));
    json_set_text(use, "path", path);
    json_set_number(use, "methods",
                    (unsigned)json_number(use, "methods", 0) | door_method(method, strlen(method)));
    add_to(use, "requests", 1);
    return use;
}

static void take_event(struct replay *replay, cJSON **event)
{
    const char *name = json_text(*event, "event", "");
    cJSON *door = find_door(replay, *event), **uses = (cJSON **)replay->uses.data;
    double request = json_number(*event, "request", 0);
    size_t known = replay->uses.size / sizeof(cJSON *);
    if (strcmp(name, "start") == 0 && !replay->plan) {
        replay->plan = cJSON_DetachItemFromObjectCaseSensitive(*event, "plan");
        replay->doors = member(replay->plan, "doors");
        json_set(replay->plan, "cgroup", cJSON_CreateBool(json_flag(*event, "cgroup")));
    } else if (strcmp(name, "door_added") == 0 && replay->doors) {
        static const char *const bookkeeping[] = {"line", "previous", "time", "event", "version"};
        for (size_t i = 0; i < ARRAY_SIZE(bookkeeping); i++)
            cJSON_DeleteItemFromObjectCaseSensitive(*event, bookkeeping[i]);
        cJSON_AddTrueToObject(*event, "added");
        cJSON_AddItemToArray(replay->doors, take_pointer(event));
    } else if (strcmp(name, "door_removed") == 0) {
        json_set(door, "removed", cJSON_CreateTrue());
    } else if (strcmp(name, "timeout_extended") == 0) {
        json_set_number(member(replay->plan, "limits"), "timeout_seconds",
                        json_number(*event, "timeout_seconds", 0));
    } else if (strcmp(name, "door_request") == 0) {
        cJSON *use = door ? note_request(door, *event) : NULL;
        buffer_add(&replay->uses, &use, sizeof(cJSON *));
    } else if (strcmp(name, "door_response") == 0 && request >= 1 && request <= (double)known) {
        add_to(uses[(size_t)request - 1], "up", json_number(*event, "up", 0));
        add_to(uses[(size_t)request - 1], "down", json_number(*event, "down", 0));
    }
}

static int read_log(struct replay *replay, const struct record *record, struct error *err)
{
    AUTO_LOG_READER struct log_reader reader = {.fd = -1};
    const char *line;
    size_t size;
    int more = log_reader_open(&reader, record, err) < 0 ? -1 : 1;
    while (more > 0 && (more = log_reader_next(&reader, &line, &size, err)) > 0) {
        AUTO_JSON cJSON *event = cJSON_ParseWithLength(line, size);
        take_event(replay, &event);
    }
    if (more == 0 && !cJSON_IsArray(replay->doors))
        return fail(err, "the log of run %.*s has no plan", RECORD_SHORT_ID, record->id);
    return more == 0 && replay->uses.failed ? fail_memory(err) : more;
}

cJSON *reach_replay(const struct record *record, struct error *err)
{
    struct replay replay = {0};
    int result = read_log(&replay, record, err);
    AUTO_JSON cJSON *plan = replay.plan;
    buffer_free(&replay.uses);
    if (result < 0)
        return NULL;
    cJSON *all = cJSON_Duplicate(replay.doors, true);
    for (cJSON *next, *door = replay.doors->child; door; door = next) {
        next = door->next;
        cJSON_DeleteItemFromObjectCaseSensitive(door, "uses");
        if (json_flag(door, "removed") || json_flag(door, "once"))
            cJSON_Delete(cJSON_DetachItemViaPointer(replay.doors, door));
    }
    if (json_set(plan, "all_doors", all) && json_set_text(plan, "run", record->id))
        return take_pointer(&plan);
    error_set(err, "out of memory");
    return NULL;
}
