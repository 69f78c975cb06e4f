#include "report/merge.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "report/gate.h"
#include "report/options.h"
#include "review/shapes.h"
#include "stage/glob.h"

static bool has_text(const cJSON *list, const char *text)
{
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (strcmp(text_of(item), text) == 0)
            return true;
    return false;
}

static void note(cJSON *behaviour, const char *kind, const char *prefix, const char *text,
                 bool is_exact)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "%s%s%s", prefix, *prefix ? ": " : "", is_exact ? text : "");
    report_add_steady(&line, is_exact ? "" : text);
    report_add_once(member(behaviour, kind), buffer_text(&line), REPORT_ROWS_MAX);
}

static void note_run(cJSON *behaviour, const cJSON *report)
{
    EACH (row, report, "scripts")
        note(behaviour, "scripts", json_text(row, "package", ""), json_text(row, "command", ""),
             false);
    EACH (row, report, "programs")
        note(behaviour, "programs", "", path_last_name(json_text(row, "path", "")), false);
    EACH (row, report, "names")
        note(behaviour, "hosts", "", json_text(row, "name", ""), true);
    EACH (row, report, "connections")
        note(behaviour, "hosts", "", json_text(row, "address", ""), true);
    EACH (row, report, "changes")
        if (!shape_is_in_package(json_text(row, "path", "")) && !member_is(row, "verdict", "git"))
            note(behaviour, "files", "", json_text(row, "path", ""), false);
    EACH (row, report, "startup_writes")
        note(behaviour, "files", "", json_text(row, "path", ""), false);
    EACH (row, report, "decoys")
        if (!json_flag(row, "expected"))
            note(behaviour, "decoys", "", json_text(row, "decoy", ""), true);
}

static cJSON *behaviour_of(const cJSON *part)
{
    cJSON *behaviour = cJSON_Parse(
        "{\"scripts\": [], \"programs\": [], \"hosts\": [], \"files\": [], \"decoys\": []}");
    EACH (report, part, "reports")
        note_run(behaviour, report);
    return behaviour;
}

static cJSON *novelties(const cJSON *part, const cJSON *old_part)
{
    AUTO_JSON cJSON *old = behaviour_of(old_part);
    cJSON *new = behaviour_of(part);
    for (cJSON *list = new ? new->child : NULL; list; list = list->next) {
        for (cJSON *next, *item = list->child; item; item = next) {
            next = item->next;
            if (has_text(member(old, list->string), text_of(item)))
                cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
        }
    }
    return new;
}

static bool is_among(const cJSON *finding, const char *act, const cJSON *report)
{
    EACH (other, report, "findings")
        if (member_is(other, "rule", json_text(finding, "rule", "")) &&
            member_is(other, "level", json_text(finding, "level", "")) &&
            member_is(other, "package", json_text(finding, "package", "")) &&
            has_text(member(other, "acts"), act))
            return true;
    return false;
}

/* Whether the reports from `first` up to `end` have all of its acts. */
static bool is_told(const cJSON *finding, const cJSON *first, const cJSON *end)
{
    EACH (act, finding, "acts") {
        const cJSON *report = first;
        while (report != end && !is_among(finding, text_of(act), report))
            report = report->next;
        if (report == end)
            return false;
    }
    return true;
}

/* The second report of a part is of the run that was as in CI. */
static void take_findings(cJSON *whole, cJSON *subject, const cJSON *part, const cJSON *old)
{
    const cJSON *first = first_of(part, "reports");
    size_t unchanged = 0;
    EACH (report, part, "reports") {
        EACH (finding, report, "findings") {
            if (is_told(finding, first, report))
                continue;
            if (old && is_told(finding, first_of(old, "reports"), NULL)) {
                unchanged++;
                continue;
            }
            cJSON *copy = cJSON_Duplicate(finding, true);
            cJSON_AddItemToArray(member(whole, "findings"), copy);
            json_copy(copy, subject, "subject");
            json_copy(copy, subject, "line");
            if (!member(copy, "package")) {
                json_copy(copy, part, "package");
                json_copy(copy, part, "package_version");
            }
            json_set_text(copy, "run", json_text(member(report, "run"), "id", ""));
            cJSON_AddBoolToObject(copy, "only_in_ci", report != first);
            if (report != first)
                json_set(copy, "program", cJSON_CreateNull());
        }
    }
    if (old)
        json_set_number(subject, "unchanged", (double)unchanged);
}

static void take_gaps(cJSON *subject, const cJSON *part)
{
    cJSON *gaps = cJSON_AddArrayToObject(subject, "incomplete");
    EACH (report, part, "reports")
        EACH (gap, report, "incomplete")
            report_add_once(gaps, text_of(gap), REPORT_EVIDENCE_MAX);
    EACH (gap, part, "incomplete")
        report_add_once(gaps, text_of(gap), REPORT_EVIDENCE_MAX + 2);
}

static void list_runs(cJSON *subject, const char *key, const cJSON *part)
{
    cJSON *runs = cJSON_AddArrayToObject(subject, key);
    EACH (report, part, "reports")
        cJSON_AddItemToArray(runs, cJSON_Duplicate(member(member(report, "run"), "id"), false));
}

static void take_subject(cJSON *whole, cJSON *subject, const cJSON *part, const cJSON *old)
{
    const char *name = json_text(subject, "subject", "");
    bool is_alone = !first_of(whole, "subjects")->next;
    AUTO_JSON cJSON *behaviour = behaviour_of(part);
    list_runs(subject, "runs", part);
    json_copy(subject, part, "recipes");
    json_copy(subject, behaviour, "scripts");
    cJSON_DeleteItemFromObjectCaseSensitive(subject, "problem");
    take_gaps(subject, part);
    take_findings(whole, subject, part, old);
    EACH (gap, subject, "incomplete") {
        AUTO_BUFFER struct buffer text = {0};
        buffer_printf(&text, "%s%s%s", is_alone ? "" : name, is_alone ? "" : ": ", text_of(gap));
        cJSON_AddItemToArray(member(whole, "incomplete"), cJSON_CreateString(buffer_text(&text)));
    }
    if (!old)
        return;
    list_runs(subject, "against_runs", old);
    json_set(subject, "new", novelties(part, old));
    AUTO_JSON cJSON *other = cJSON_CreateObject();
    take_gaps(other, old);
    if (first_of(other, "incomplete"))
        report_add_once(member(whole, "notes"),
                        "The audit of what it is set against was incomplete, so some of what shows "
                        "as new may not be.",
                        REPORT_ROWS_MAX);
}

/* A single subject's report also has the detail of its first run. */
static void take_detail(cJSON *whole, const cJSON *report)
{
    for (const cJSON *item = report ? report->child : NULL; item; item = item->next)
        if (item->string && !member(whole, item->string) && strcmp(item->string, "accepted") != 0)
            json_copy(whole, report, item->string);
    EACH (item, report, "notes")
        report_add_once(member(whole, "notes"), text_of(item), REPORT_ROWS_MAX);
}

static cJSON *read_part(int folder, size_t number, struct error *err)
{
    char name[32];
    snprintf(name, sizeof name, AUDIT_PART, number);
    return json_read_file(folder, name, AUDIT_FILE_MAX, err);
}

cJSON *report_merge(const char *path, struct error *err)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_JSON cJSON *whole =
        *path ? json_read_file(folder, AUDIT_LIST, AUDIT_FILE_MAX, err) : cJSON_CreateObject();
    size_t count = (size_t)cJSON_GetArraySize(member(whole, "subjects")), number = 0;
    if (!whole)
        return NULL;
    json_set_number(whole, "version", REPORT_VERSION);
    cJSON_AddArrayToObject(whole, "incomplete");
    cJSON_AddArrayToObject(whole, "notes");
    cJSON_AddArrayToObject(whole, "findings");
    EACH (subject, whole, "subjects") {
        bool is_compared = member(subject, "against");
        AUTO_JSON cJSON *part = read_part(folder, number++, err);
        AUTO_JSON cJSON *old = part && is_compared ? read_part(folder, count, err) : NULL;
        if (!part || (is_compared && !old))
            return NULL;
        take_subject(whole, subject, part, old);
        if (count == 1)
            take_detail(whole, first_of(part, "reports"));
    }
    gate_rank(whole);
    return take_pointer(&whole);
}
