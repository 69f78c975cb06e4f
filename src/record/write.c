/* A record from the start of its run to the end. Only the run's supervisor calls these. */
#include <fcntl.h>
#include <uuid.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/stored.h"

cJSON *record_describe_start(const struct record_start *start)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    bool whole = json_set_text(json, "name", start->plan->name) &&
                 json_set_text(json, "engine", start->engine) &&
                 json_set_text(json, "engine_fallback", start->engine_fallback) &&
                 json_set_text(json, "image", start->plan->image) &&
                 json_set_text(json, "image_digest", start->image_digest) &&
                 cJSON_AddBoolToObject(json, "template", start->has_template) &&
                 json_set_text(json, "template_fallback", start->template_fallback);
    return whole ? take_pointer(&json) : NULL;
}

/* The patterns are there because a review after a crash must hide what the run hid. */
static bool add_start(struct record *record, const struct record_start *start)
{
    const struct plan *plan = start->plan;
    cJSON *json = record->json = record_describe_start(start);
    return json && json_set_text(json, "workspace", plan->workspace) &&
           (!plan->archive || json_set_text(json, "archive", plan->archive)) &&
           (!start->repository || json_set_text(json, "repository", start->repository)) &&
           (!start->continues || json_set_text(json, "continues", start->continues)) &&
           (!start->parent || (json_set_text(json, "parent", start->parent) &&
                               json_set_text(json, "family", start->family))) &&
           json_set_text(json, "directory", start->directory) &&
           json_set_words(json, "command", start->command) &&
           (!plan->workspace || (json_set_strings(json, "hide", &plan->hide) &&
                                 json_set_strings(json, "only", &plan->only))) &&
           record_set_state(record, RECORD_RUNNING) &&
           json_set_text(json, "started", text_timestamp().text);
}

static int abandon(struct record *record, struct marker *marker, struct error *err)
{
    struct error ignored;
    tree_remove(AT_FDCWD, record->path, &ignored);
    marker_remove(marker);
    return fail_advise(err, "scant keeps a record of each run there; make room, or set "
                            "XDG_STATE_HOME to a local folder that you can write");
}

struct record_id record_new_id(void)
{
    uuid_t raw;
    struct record_id id;
    uuid_generate_random(raw);
    uuid_unparse_lower(raw, id.text);
    return id;
}

int record_create(struct record *record, struct marker *marker, const struct record_start *start,
                  struct error *err)
{
    *record = RECORD_NONE;
    if (record_set_id(record, start->id ? start->id : record_new_id().text, err) < 0)
        return -1;
    if (!add_start(record, start))
        return fail_memory(err);
    if (!start->parent && record_check_workspace(record, err) < 0)
        return -1;
    /* The marker comes first, so that whatever a kill leaves half made is found and swept. */
    if (marker_create(marker, record->id, start->parent, err) < 0 ||
        (record->dir = folder_make(AT_FDCWD, record->path, err)) < 0)
        return abandon(record, marker, err);
    return 0;
}

int record_publish(struct record *record, struct marker *marker, bool serves, struct error *err)
{
    json_set(record->json, "serves", cJSON_CreateBool(serves));
    if (record_save(record, err) < 0)
        return abandon(record, marker, err);
    record_index(record, RECORD_BY_NAME, record->name);
    record_index(record, RECORD_BY_PLACE, record->directory);
    if (!text_same(record->workspace, record->directory))
        record_index(record, RECORD_BY_PLACE, record->workspace);
    return 0;
}

void record_persist(struct record *record)
{
    bool is_first = !record->is_persisted;
    record->is_persisted = true;
    if (is_first)
        record_save(record, &(struct error){0});
}

void record_lose_template(struct record *record, const char *why)
{
    json_set(record->json, "template", cJSON_CreateFalse());
    json_set_text(record->json, "template_fallback", why);
}

static double milliseconds(uint64_t nanoseconds)
{
    uint64_t microseconds = nanoseconds / 1000;
    return (double)microseconds / 1000;
}

cJSON *record_describe_stop(const struct record_stop *stop)
{
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "reason", trigger_info(stop->trigger)->reason);
    json_set_text(json, "detail", stop->detail);
    cJSON_AddBoolToObject(json, "tripped", trigger_is_trip(stop->trigger));
    json_set_text(json, "at", text_time(stop->at).text);
    json_set_number(json, "doors_dead_ms", milliseconds(stop->doors_dead));
    json_set_number(json, "vm_dead_ms", milliseconds(stop->vm_dead));
    return json;
}

const char *record_part_name(enum record_part part)
{
    static const char *const names[] = {"stop", "doors", "changes", "output"};
    return names[part];
}

void record_set_part(struct record *record, enum record_part part, cJSON *value)
{
    json_set(record->json, record_part_name(part), value ? value : cJSON_CreateNull());
}

int record_end(struct record *record, int status, uint64_t log_lines, const char *log_hash,
               struct error *err)
{
    cJSON *log = cJSON_AddObjectToObject(record->json, "log");
    json_set_number(log, "lines", (double)log_lines);
    json_set_text(log, "hash", log_hash);
    json_set_number(record->json, "status", status);
    json_set_text(record->json, "ended", text_timestamp().text);
    record_set_state(record, RECORD_ENDED);
    return record_save(record, err);
}

int record_note_incomplete(struct record *record, const cJSON *reasons, struct error *err)
{
    if (!json_set(record->json, "incomplete", cJSON_Duplicate(reasons, true)))
        return fail_memory(err);
    return record_save(record, err);
}
