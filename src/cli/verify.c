#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "cli/command.h"
#include "record/log.h"

#define EXIT_NOT_INTACT 1

static const struct option_spec options[] = {
    {"hash", "HASH", "the run's last hash, as you kept it elsewhere"},
    {"json", NULL, "print the verdict as JSON"},
    {0},
};

/* The chain ties each line to the next. Only a hash that is kept apart can tie down the end. */
static int check_end(const struct record *record, const struct log_summary *found, const char *kept,
                     struct error *err)
{
    bool ended = record->state == RECORD_ENDED;
    if (found->torn && !record_is_running(record))
        return fail(err, "line %" PRIu64 " is cut short", found->lines + 1);
    if (ended && record->log.lines != found->lines)
        return fail(err,
                    "it has %" PRIu64 " lines, and the record says %" PRIu64
                    ": it was truncated or "
                    "added to",
                    found->lines, record->log.lines);
    if (ended && strcmp(record->log.hash, found->last.hex) != 0)
        return fail(err,
                    "its last hash is not the record's: line %" PRIu64 " was edited, or the "
                    "whole log rewritten",
                    found->lines);
    if (kept && strcasecmp(kept, found->last.hex) != 0)
        return fail(err, "its last hash is not the one given: it is not the log that you kept the "
                         "hash of");
    return 0;
}

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_LOG_READER struct log_reader reader = {.fd = -1};
    if (record_find(&record, arguments->words[0], err) < 0)
        return -1;
    struct log_summary found = {0};
    struct error problem;
    bool intact = log_reader_open(&reader, &record, &problem) == 0 &&
                  log_verify(&reader, &found, &problem) == 0 &&
                  check_end(&record, &found, arguments_value(arguments, "hash"), &problem) == 0;
    if (arguments_has(arguments, "json")) {
        AUTO_JSON cJSON *json = cJSON_CreateObject();
        json_set_text(json, "run", record.id);
        cJSON_AddBoolToObject(json, "intact", intact);
        cJSON_AddBoolToObject(json, "complete", intact && found.ended);
        json_set_number(json, "lines", (double)found.lines);
        json_set_text(json, "hash", intact ? found.last.hex : NULL);
        json_set_text(json, "problem", intact ? NULL : problem.text);
        if (json_print(json, err) < 0)
            return -1;
    } else if (!intact) {
        say("the log of run %.*s is NOT intact: %s", RECORD_SHORT_ID, record.id, problem.text);
    } else {
        printf("intact: %" PRIu64 " lines, last hash %s\n", found.lines, found.last.hex);
        if (!found.ended)
            say("the log has no closing line, so lines missing from its end would not show");
    }
    return intact ? 0 : EXIT_NOT_INTACT;
}

const struct command command_verify = {
    .name = "verify",
    .usage = "[--hash HASH] [--json] [RUN]",
    .summary = "check that a run's log is as it was written",
    .details = "Exits with 1 if a line was edited, removed, reordered or cut off.",
    .options = options,
    .words_max = 1,
    .run = run,
};
