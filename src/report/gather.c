#include "report/gather.h"

#include <inttypes.h>
#include <time.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/log.h"
#include "report/draft.h"
#include "report/gate.h"
#include "report/sections.h"

static void free_memo(struct table_link *link)
{
    free(CONTAINER_OF(link, struct memo, link));
}

static void draft_free(struct draft *draft)
{
    cJSON_Delete(draft->report);
    cJSON_Delete(draft->printed);
    table_clear(&draft->memos, free_memo);
    review_close(&draft->review);
    close_fd(&draft->log);
    close_fd(&draft->programs);
}

static double seconds_since_1970(const char *time)
{
    struct tm parts = {0};
    const char *fraction = strptime(time, "%FT%T", &parts);
    return fraction ? (double)timegm(&parts) + strtod(fraction, NULL) : 0;
}

static int begin(struct draft *draft, struct error *err)
{
    cJSON *report = draft->report = cJSON_CreateObject();
    bool whole =
        json_set_number(report, "version", REPORT_VERSION) &&
        json_set_text(report, "verdict", "") && cJSON_AddObjectToObject(report, "counts") &&
        cJSON_AddObjectToObject(report, "run") && cJSON_AddArrayToObject(report, "notes") &&
        cJSON_AddArrayToObject(report, "incomplete") && cJSON_AddArrayToObject(report, "phases") &&
        cJSON_AddArrayToObject(report, "findings") && cJSON_AddArrayToObject(report, "programs");
    for (const struct section *section = sections; section->list; section++)
        whole = whole && cJSON_AddArrayToObject(report, section->list);
    if (!whole || !cJSON_AddObjectToObject(report, "omitted") ||
        !json_set_number(report, "dropped", 0))
        return fail_memory(err);
    draft_copy(draft, member(report, "run"), draft->record->json,
               (const char *[]){"id", "name", "state", "started", "ended", "command", "workspace",
                                "archive", "engine", "status", "stop", NULL});
    draft->started = seconds_since_1970(draft->record->started);
    return programs_open(draft, err);
}

static int read_log(struct draft *draft, struct error *err)
{
    AUTO_LOG_READER struct log_reader reader = {.fd = -1};
    if (log_reader_open(&reader, draft->record, err) < 0)
        return -1;
    const char *line;
    size_t size;
    int more;
    for (uint64_t offset = 0, number = 1; (more = log_reader_next(&reader, &line, &size, err)) > 0;
         offset += size + 1, number++) {
        AUTO_JSON cJSON *event = cJSON_ParseWithLength(line, size);
        if (json_number(event, "line", 0) != (double)number)
            return fail(err, "line %" PRIu64 " of the log is damaged. See: scant verify %.*s",
                        number, RECORD_SHORT_ID, draft->record->id);
        if (number == 1 && json_number(event, "version", 0) > LOG_VERSION)
            return fail(err, "a newer scant wrote this log. Upgrade to report on it");
        double elapsed = seconds_since_1970(json_text(event, "time", "")) - draft->started;
        if (elapsed > draft->now)
            draft->now = (double)(uint64_t)(elapsed * 1000) / 1000;
        if (programs_take(draft, event, offset, size, err) < 0)
            return -1;
        phases_take(draft, event);
        events_take(draft, event);
    }
    printed_judge(draft, true);
    return more;
}

static void add_notes(struct draft *draft)
{
    const cJSON *run = member(draft->report, "run");
    if (!json_flag(run, "watch"))
        draft_note(draft, "The run was not watched, so only its doors, undeclared names and "
                          "changes are known. Use `scant audit`, or add --watch.");
    else if (!json_flag(run, "decoys"))
        draft_note(draft, "The run had no decoys, so a search for credentials would not show.");
    if (draft->alike[RULE_UNDECLARED_NAME][LEVEL_MEDIUM] && !json_flag(run, "sinkhole"))
        draft_note(draft, "Undeclared names got no answer. With --sinkhole, what would have been "
                          "sent to them shows too.");
    if (json_flag(run, "root"))
        draft_note(draft, "The command ran as root, so it could silence or forge all that is "
                          "guest-reported.");
    else if (json_flag(run, "sudo"))
        draft_note(draft, "The command could become root with sudo, so it could silence or forge "
                          "all that is guest-reported.");
    if (draft->root_commands > 0)
        draft_note(draft,
                   "`scant exec --root` ran %zu command%s as root, which could silence or forge "
                   "all that is guest-reported from then on.",
                   draft->root_commands, draft->root_commands == 1 ? "" : "s");
    if (member_is(run, "state", "running"))
        draft_note(draft, "The run has not ended. Its changes are known only once it has.");
    else if (!member_is(run, "state", "ended"))
        draft_note(draft, "The run's supervisor died, so its last events and its changes are "
                          "missing here. `scant diff` shows the changes.");
}

/* The narrowest door that still lets in a later version of the same file. */
static void advise_door(struct draft *draft)
{
    const char *url = draft->unanswered, *host = url + strlen("https://");
    const char *releases = strstr(url, "/releases/download/");
    const char *end =
        releases ? releases + strlen("/releases/download") : host + strcspn(host, "/?");
    AUTO_FREE char *door = strndup(url, (size_t)(end - url));
    AUTO_BUFFER struct buffer word = {0};
    text_add_shell_word(&word, door ? door : "");
    draft_incomplete(
        draft, "The sinkhole gave an empty answer for %.200s. To let it be read, add --door %s%s",
        url, buffer_text(&word),
        releases ? " --door https://release-assets.githubusercontent.com" : "");
}

static void add_gaps(struct draft *draft)
{
    const cJSON *run = member(draft->report, "run"), *stop = member(run, "stop");
    if (!member_is(run, "state", "ended"))
        draft_incomplete(draft, "The run has no end in its record");
    else if (!member_is(stop, "reason", "exit"))
        draft_incomplete(draft, "The run was stopped: %s", json_text(stop, "detail", ""));
    else if (json_number(run, "status", 0) != 0)
        draft_incomplete(draft, "The command failed with status %.0f",
                         json_number(run, "status", 0));
    if (*draft->unanswered &&
        (first_of(draft->report, "incomplete") || draft->alike[RULE_DOWNLOAD][LEVEL_LOW]))
        advise_door(draft);
    if (json_number(draft->report, "dropped", 0) > 0)
        draft_incomplete(draft, "The guest dropped events");
    if (member(member(draft->report, "omitted"), "findings"))
        draft_incomplete(
            draft, "There were more than %d findings of one kind. `scant log` has every event",
            REPORT_ALIKE_MAX);
}

cJSON *report_make(const struct record *record, bool with_diff, struct error *err)
{
    __attribute__((cleanup(draft_free))) struct draft draft = {
        record, .seed = table_seed(), .log = -1, .programs = -1, .review = REVIEW_NONE};
    if (begin(&draft, err) < 0)
        return NULL;
    files_list(&draft);
    if (read_log(&draft, err) < 0)
        return NULL;
    json_set_number(member(draft.report, "run"), "seconds", draft.now);
    json_set_number(member(draft.report, "run"), "ready", draft.ready);
    json_set_number(member(draft.report, "run"), "root_commands", (double)draft.root_commands);
    double dropped = json_number(draft.report, "dropped", 0);
    if (dropped > 0)
        findings_add(&draft, (struct sighting){RULE_EVENTS_DROPPED, LEVEL_MEDIUM, false, 0, ""},
                     "at least %.0f events were dropped", dropped);
    files_judge(&draft, with_diff);
    if (programs_list(&draft, err) < 0)
        return NULL;
    findings_finish(&draft);
    add_notes(&draft);
    add_gaps(&draft);
    gate_rank(draft.report);
    if (draft.failed)
        error_set(err, "out of memory");
    return draft.failed ? NULL : take_pointer(&draft.report);
}
