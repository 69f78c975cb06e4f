#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "record/log.h"

#define FOLLOW_POLL (100 * MILLISECOND)

static const struct option_spec options[] = {
    {"follow", NULL, "go on printing until the run ends", 'f'},
    {"json", NULL, "print the log's own JSON lines"},
    {0},
};

static bool is_bookkeeping(const char *key)
{
    return strcmp(key, "line") == 0 || strcmp(key, "previous") == 0 || strcmp(key, "time") == 0 ||
           strcmp(key, "event") == 0 || strcmp(key, "version") == 0;
}

/* Nested objects are flattened, and what is null, false or empty is left out. */
static void add_fields(struct buffer *out, const cJSON *object)
{
    for (const cJSON *field = object->child; field; field = field->next) {
        if (is_bookkeeping(field->string) || cJSON_IsNull(field) || cJSON_IsFalse(field) ||
            (cJSON_IsArray(field) && !field->child))
            continue;
        if (cJSON_IsObject(field)) {
            add_fields(out, field);
            continue;
        }
        buffer_printf(out, " %s=", field->string);
        if (cJSON_IsString(field) && field->valuestring[0] && !strpbrk(field->valuestring, " \"="))
            buffer_add_text(out, field->valuestring);
        else
            json_format(out, field);
    }
}

static void print_line(const char *line, size_t size, bool as_json)
{
    AUTO_JSON cJSON *json = as_json ? NULL : cJSON_ParseWithLength(line, size);
    AUTO_BUFFER struct buffer text = {0}, safe = {0};
    if (json && cJSON_IsObject(json)) {
        buffer_printf(&text, "%.23s %-8s", json_text(json, "time", ""),
                      json_text(json, "event", ""));
        add_fields(&text, json);
    } else {
        buffer_add(&text, line, size);
    }
    /* This changes nothing in a line that scant wrote. */
    text_escape(&safe, text.data, text.size);
    puts(buffer_text(&safe));
}

static bool is_still_running(const struct record *record)
{
    AUTO_RECORD struct record now = RECORD_NONE;
    struct error ignored;
    return record_open(&now, record->id, &ignored) == 0 && record_is_running(&now);
}

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_LOG_READER struct log_reader reader = {.fd = -1};
    if (record_find(&record, arguments->words[0], err) < 0 ||
        log_reader_open(&reader, &record, err) < 0)
        return -1;
    for (;;) {
        /* Asked before reading, so that the last lines of a run that ends meanwhile are not missed.
         */
        bool more_will_come = arguments_has(arguments, "follow") && is_still_running(&record);
        const char *line;
        size_t size;
        int more;
        while ((more = log_reader_next(&reader, &line, &size, err)) > 0)
            print_line(line, size, arguments_has(arguments, "json"));
        if (more < 0 || !more_will_come || fflush(stdout) != 0)
            return more;
        clock_sleep(FOLLOW_POLL);
    }
}

const struct command command_log = {
    .name = "log",
    .usage = "[-f] [--json] [RUN]",
    .summary = "show what a run did",
    .options = options,
    .words_max = 1,
    .run = run,
};
