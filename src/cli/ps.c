#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "record/questions.h"
#include "record/record.h"
#include "terminal/table.h"

#define COMMAND_SHOWN 48

static const struct option_spec options[] = {
    {"all", NULL, "also list the runs that have ended", 'a'},
    {"json", NULL, "print the whole records as a JSON array"},
    {0},
};

static struct short_text describe_state(const struct record *record)
{
    enum trigger trigger = record->stop.trigger;
    struct short_text out;
    int questions = cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(record->json, "questions"));
    if (questions > 0)
        snprintf(out.text, sizeof out.text, "asking (%d)", questions);
    else if (cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(record->json, "incomplete")))
        snprintf(out.text, sizeof out.text, "incomplete (%d)", record->status);
    else if (trigger_is_trip(trigger))
        snprintf(out.text, sizeof out.text, "stopped (%s)", trigger_info(trigger)->reason);
    else if (trigger == TRIGGER_EXIT)
        snprintf(out.text, sizeof out.text, "exited (%d)", record->status);
    else
        text_copy(out.text, sizeof out.text,
                  trigger == TRIGGER_FAILURE ? "failed" : record_state_text(record->state));
    return out;
}

static void add_row(struct table *table, const struct record *record)
{
    const cJSON *json = record->json, *word;
    AUTO_BUFFER struct buffer command = {0};
    cJSON_ArrayForEach (word, cJSON_GetObjectItemCaseSensitive(json, "command"))
        buffer_printf(&command, "%s%s", command.size ? " " : "",
                      cJSON_IsString(word) ? word->valuestring : "");
    size_t shown = COMMAND_SHOWN;
    if (command.size > shown) {
        while (shown > 0 && (command.data[shown] & 0xc0) == 0x80)
            shown--;
        buffer_resize(&command, shown);
        buffer_add_text(&command, "...");
    }
    char id[RECORD_SHORT_ID + 1], started[32];
    text_copy(id, sizeof id, record->id);
    const char *time = record->started;
    snprintf(started, sizeof started, "%.10s %.8s", time, strlen(time) > 11 ? time + 11 : "");
    table_add_row(table,
                  (const char *[]){
                      id, record->name ? record->name : "-", describe_state(record).text, started,
                      json_text(json, "engine", "-"), record_has_stage(record) ? "kept" : "-",
                      record->workspace ? record->workspace : "-", buffer_text(&command)});
}

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_RECORDS struct records records = {0};
    if (records_read(&records, err) < 0)
        return -1;
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    AUTO_TABLE struct table table = {8};
    table_add_row(&table, (const char *[]){"RUN", "NAME", "STATE", "STARTED (UTC)", "ENGINE",
                                           "STAGE", "WORKSPACE", "COMMAND"});
    for (size_t i = 0; i < records.count; i++) {
        struct record *record = &records.items[i];
        if (!record_is_running(record) && !arguments_has(arguments, "all"))
            continue;
        cJSON *questions = record_is_running(record) ? record_read_questions(record->path) : NULL;
        if (questions)
            json_set(record->json, "questions", questions);
        add_row(&table, record);
        cJSON_AddBoolToObject(record->json, "has_stage", record_has_stage(record));
        cJSON_AddItemToArray(list, take_pointer(&record->json));
    }
    return arguments_has(arguments, "json") ? json_print(list, err) : table_print(&table, err);
}

const struct command command_ps = {
    .name = "ps",
    .usage = "[-a] [--json]",
    .summary = "list runs",
    .options = options,
    .run = run,
};
