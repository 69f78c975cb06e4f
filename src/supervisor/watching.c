#include "supervisor/watching.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "guest_watch.h"

#define COMMAND_PATIENCE_MS 30000 /* the user's own command may sleep for a reason */
#define RECIPE_PATIENCE_MS 1500

int watching_prepare(struct watching *watching, const struct host *host, int snapshot,
                     struct strings *environment, struct error *err)
{
    watching->host = host;
    if (!watching->host->plan->decoys)
        return 0;
    int found = snapshot < 0 ? 0 : decoys_load(&watching->decoys, snapshot, err);
    if (found < 0 || (!found && decoys_make(&watching->decoys, err) < 0) ||
        decoys_save(&watching->decoys, host->record->dir, err) < 0)
        return -1;
    for (size_t i = 0; i < DECOY_COUNT; i++) {
        if (decoy_is_file(i))
            continue;
        AUTO_BUFFER struct buffer assignment = {0};
        buffer_printf(&assignment, "%s=", decoy_kinds[i].place + 1);
        decoy_add_content(&assignment, &watching->decoys, i);
        strings_set_variable(environment, buffer_text(&assignment));
        environment->failed |= assignment.failed;
    }
    return (watching->index = decoy_index_make(&watching->decoys)) ? 0 : fail_memory(err);
}

int watching_start(struct watching *watching, struct error *err)
{
    const struct plan *plan = watching->host->plan;
    if (!plan->watch)
        return 0;
    AUTO_BUFFER struct buffer body = {0};
    const struct account *account = watching->host->account;
    struct guest_watch request = {account->ids.id, account->ids.id != 0 && !plan->sudo};
    if (plan->is_audit)
        request.patience_ms = plan->has_command ? COMMAND_PATIENCE_MS : RECIPE_PATIENCE_MS;
    text_copy(request.home, sizeof request.home, account->home);
    buffer_add(&body, &request, sizeof request);
    for (size_t i = 0; plan->decoys && i < DECOY_COUNT && decoy_is_file(i); i++) {
        buffer_printf(&body, "%s%s%c", account->home, decoy_kinds[i].place + 1, '\0');
        decoy_add_content(&body, &watching->decoys, i);
        buffer_add(&body, "", 1);
    }
    if (body.failed)
        return fail_memory(err);
    watching->host->send(watching->host->context, GUEST_WATCH, body.data, body.size);
    return 0;
}

static void pull_tripwire(struct watching *watching, size_t decoy, const char *what)
{
    struct error detail;
    error_set(&detail, "the decoy %s %s", decoy_kinds[decoy].place, what);
    if (watching->host->plan->tripwire)
        watching->host->trip(watching->host->context, TRIGGER_TRIPWIRE, detail.text);
}

static cJSON *describe_sighting(size_t decoy, enum decoy_encoding encoding, const char *in)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "decoy", decoy_kinds[decoy].place);
    json_set_text(fields, "encoding", decoy_encoding_text(encoding));
    json_set_text(fields, "in", in);
    return fields;
}

static void note(const struct watching *watching, const char *event, cJSON *fields)
{
    watching->host->log(watching->host->context, event, fields);
}

void watching_note_output(struct watching *watching, uint32_t command, int fd, size_t decoy,
                          enum decoy_encoding encoding)
{
    pull_tripwire(watching, decoy, "was in the command's output");
    cJSON *fields = describe_sighting(decoy, encoding, fd == 1 ? "stdout" : "stderr");
    json_set_number(fields, "command", command);
    note(watching, "decoy_seen", fields);
}

void watching_note_read(struct watching *watching, const char *path)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "path", path);
    note(watching, "file_read", fields);
}

static void log_reported(struct watching *watching, const char *name, uint32_t program,
                         cJSON *fields)
{
    json_set(fields, "program", program ? cJSON_CreateNumber(program) : cJSON_CreateNull());
    cJSON_AddTrueToObject(fields, "guest_reported");
    note(watching, name, fields);
}

struct heard {
    struct guest_event event;
    const char *texts[3];   /* those that its kind must have */
    const char *rest, *end; /* any others */
    cJSON *fields;
};

static bool add_program(struct watching *watching, const struct heard *heard)
{
    const struct guest_event *event = &heard->event;
    if (event->number >= event->program)
        return false;
    watching->programs++;
    AUTO_STRINGS struct strings arguments = {0};
    for (const char *word = heard->rest; word < heard->end; word += strlen(word) + 1)
        strings_add(&arguments, word);
    json_set_strings(heard->fields, "arguments", &arguments);
    const char *script = arguments.count > 1 ? arguments.items[1] : "";
    const struct plan *plan = watching->host->plan;
    bool is_hosts_too = plan->same_path && (path_is_within(heard->texts[0], plan->workspace) ||
                                            path_is_within(script, plan->workspace));
    uint32_t own = is_hosts_too ? 0 : decoys_read_by(heard->texts[0], script);
    if (own && !(event->flags & GUEST_EVENT_DOUBTFUL)) {
        size_t slot = watching->reader_count++ % WATCHING_READERS_MAX;
        watching->readers[slot].program = event->program;
        watching->readers[slot].decoys = own;
    }
    json_set(heard->fields, "parent",
             event->number ? cJSON_CreateNumber(event->number) : cJSON_CreateNull());
    cJSON_AddBoolToObject(heard->fields, "cut", event->flags & GUEST_EVENT_CUT);
    cJSON_AddBoolToObject(heard->fields, "replaces", event->flags & GUEST_EVENT_REPLACES);
    return true;
}

static bool add_lookup(struct watching *watching, const struct heard *heard)
{
    cJSON_AddBoolToObject(heard->fields, "declared", heard->event.flags & GUEST_EVENT_DECLARED);
    struct decoy_scan scan = {watching->index};
    for (uint32_t found = decoy_scan_feed(&scan, heard->texts[0], strlen(heard->texts[0]));
         found;) {
        size_t decoy = decoy_take_first(&found);
        pull_tripwire(watching, decoy, "was in a name that was looked up (guest-reported)");
        cJSON *fields = describe_sighting(decoy, scan.encodings[decoy], "name");
        json_set_text(fields, "name", heard->texts[0]);
        log_reported(watching, "decoy_seen", heard->event.program, fields);
    }
    return true;
}

static bool add_decoy(struct watching *watching, const struct heard *heard)
{
    uint32_t decoy = heard->event.number;
    if (!watching->index || decoy >= DECOY_COUNT)
        return false;
    bool expected = false;
    for (size_t i = 0; i < WATCHING_READERS_MAX; i++)
        expected |= watching->readers[i].program == heard->event.program &&
                    (watching->readers[i].decoys >> decoy & 1);
    if (!expected)
        pull_tripwire(watching, decoy, "was opened (guest-reported)");
    json_set_text(heard->fields, "decoy", decoy_kinds[decoy].place);
    cJSON_AddBoolToObject(heard->fields, "expected", expected);
    return true;
}

static const struct kind {
    const char *name;
    const char *texts[3], *number; /* the fields that they go in */
    bool (*add)(struct watching *watching, const struct heard *heard);
} kinds[GUEST_EVENT_KINDS] = {
    [GUEST_EVENT_PROGRAM] = {"program", {"path", "folder"}, NULL, add_program},
    [GUEST_EVENT_EXIT] = {"program_exit", {NULL}, "status"},
    [GUEST_EVENT_LOOKUP] = {"lookup", {"name"}, NULL, add_lookup},
    [GUEST_EVENT_CONNECT] = {"connect", {"protocol", "address", "door"}, "port"},
    [GUEST_EVENT_DECOY] = {"decoy_opened", {NULL}, NULL, add_decoy},
    [GUEST_EVENT_STARTUP] = {"startup_write", {"path", "kind", "excerpt"}},
    [GUEST_EVENT_WRITE] = {"file_write", {"path"}},
    [GUEST_EVENT_DROPPED] = {"dropped", {NULL}, "count"},
    [GUEST_EVENT_HOME] = {"home_file", {"path", "act"}},
    [GUEST_EVENT_MISSING] = {"program_missing", {"name"}},
    [GUEST_EVENT_SLEEP] = {"sleep_skipped", {NULL}, "seconds"},
    [GUEST_EVENT_SURVIVOR] = {"survivor", {NULL}, "killed"},
};

/* Programs come in the order of their numbers, and no event names one that is yet to come. */
static bool hear_one(struct watching *watching, struct heard *heard)
{
    const struct guest_event *event = &heard->event;
    uint32_t known = watching->programs;
    if (event->kind >= GUEST_EVENT_KINDS || !kinds[event->kind].name ||
        (event->kind == GUEST_EVENT_PROGRAM ? event->program != known + 1 : event->program > known))
        return false;
    const struct kind *kind = &kinds[event->kind];
    AUTO_JSON cJSON *fields = heard->fields = cJSON_CreateObject();
    for (size_t i = 0; i < ARRAY_SIZE(kind->texts) && kind->texts[i]; i++) {
        if (heard->rest >= heard->end)
            return false;
        heard->texts[i] = heard->rest;
        json_set_text(fields, kind->texts[i], heard->rest[0] ? heard->rest : NULL);
        heard->rest += strlen(heard->rest) + 1;
    }
    if (kind->number)
        json_set_number(fields, kind->number, event->number);
    if (kind->add && !kind->add(watching, heard))
        return false;
    log_reported(watching, kind->name, event->program, take_pointer(&fields));
    return true;
}

bool watching_hear(struct watching *watching, const char *body, size_t size)
{
    for (const char *end = body + size; body < end;) {
        struct heard heard = {0};
        if (!watching->host->plan->watch || (size_t)(end - body) < sizeof heard.event)
            return false;
        memcpy(&heard.event, body, sizeof heard.event);
        heard.rest = body + sizeof heard.event;
        if (heard.event.size > (size_t)(end - heard.rest))
            return false;
        body = heard.end = heard.rest + heard.event.size;
        if ((heard.event.size && heard.end[-1]) || !hear_one(watching, &heard))
            return false;
    }
    return true;
}

void watching_free(struct watching *watching)
{
    free(take_pointer(&watching->index));
}
