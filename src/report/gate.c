#include "report/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/manifest_text.h"
#include "report/rules.h"

#define FINGERPRINT_LENGTH 20
#define ACCEPTED_SIZE_MAX (16 * MIB)

static struct digest fingerprint_of(const cJSON *finding, const char *acts)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s\n%s\n%s\n%s", json_text(finding, "rule", ""),
                  json_text(finding, "level", ""), json_text(finding, "package", ""), acts);
    struct digest digest = digest_of(buffer_text(&text), text.size);
    digest.hex[FINGERPRINT_LENGTH] = '\0';
    return digest;
}

static void set_fingerprint(cJSON *finding)
{
    AUTO_STRINGS struct strings acts = {0};
    AUTO_BUFFER struct buffer all = {0};
    EACH (act, finding, "acts")
        strings_add(&acts, text_of(act));
    strings_sort(&acts);
    for (size_t i = 0; i < acts.count; i++)
        buffer_printf(&all, "%s%s", i ? "\n" : "", acts.items[i]);
    json_set_text(finding, "fingerprint", fingerprint_of(finding, buffer_text(&all)).hex);
}

/* Of the whole report, or of the subject that has this name. For each level, `found` has the
 * subject of each finding, in order. */
static void judge(cJSON *part, const struct strings found[LEVEL_COUNT], const char *subject)
{
    const char *verdict = NULL;
    cJSON *counts = cJSON_CreateObject();
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        const struct strings *list = &found[level];
        size_t count = subject ? 0 : list->count;
        for (size_t i = subject ? strings_first_from(list, subject) : list->count;
             i < list->count && strcmp(list->items[i], subject) == 0; i++)
            count++;
        json_set_number(counts, level_names[level], (double)count);
        verdict = verdict || !count ? verdict : level_names[level];
    }
    json_set(part, "counts", counts);
    json_set_text(part, "verdict", verdict ? verdict : "nothing seen");
}

static void judge_all(cJSON *report)
{
    struct strings found[LEVEL_COUNT] = {0};
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        EACH (finding, report, "findings")
            if (member_is(finding, "level", level_names[level]))
                strings_add(&found[level], json_text(finding, "subject", ""));
        strings_sort(&found[level]);
    }
    judge(report, found, NULL);
    EACH (subject, report, "subjects")
        judge(subject, found, json_text(subject, "subject", ""));
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        strings_free(&found[level]);
}

void gate_rank(cJSON *report)
{
    cJSON *findings = member(report, "findings"), *ranked = cJSON_CreateArray();
    for (size_t turn = 0; ranked && turn < (size_t)LEVEL_COUNT * RULE_COUNT; turn++) {
        for (cJSON *next, *finding = first_of(report, "findings"); finding; finding = next) {
            next = finding->next;
            if (!member_is(finding, "level", level_names[turn / RULE_COUNT]) ||
                !member_is(finding, "rule", rules[turn % RULE_COUNT].name))
                continue;
            set_fingerprint(finding);
            cJSON_AddItemToArray(ranked, cJSON_DetachItemViaPointer(findings, finding));
        }
    }
    if (first_of(report, "findings"))
        report_add_once(member(report, "incomplete"),
                        "It has findings of a kind that this scant does not know", SIZE_MAX);
    if (ranked)
        json_set(report, "findings", ranked);
    judge_all(report);
}

static cJSON *read_accepted(const char *path, struct error *err)
{
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    if (manifest_text_read(&file, path, ACCEPTED_SIZE_MAX, err) < 0)
        return NULL;
    json_blank_extras(file.text.data);
    const char *stop = file.text.data;
    AUTO_JSON cJSON *json = cJSON_ParseWithOpts(stop, &stop, true);
    size_t number = 0;
    if (!json) {
        error_set(err,
                  "this is not JSON. Look here for a missing comma, bracket or plain double quote");
        manifest_text_blame(&file, stop, err);
        return NULL;
    }
    if (json_number(json, "version", 0) != ACCEPTED_VERSION ||
        !cJSON_IsArray(member(json, "accepted"))) {
        error_set(
            err,
            "%s needs \"version\": %d and a list \"accepted\". `scant accept` writes such a file",
            path, ACCEPTED_VERSION);
        return NULL;
    }
    EACH (entry, json, "accepted") {
        const char *reason = json_text(entry, "reason", ""),
                   *print = json_text(entry, "fingerprint", "");
        number++;
        if (reason[strspn(reason, " \t\r\n")] && strlen(print) == FINGERPRINT_LENGTH &&
            !print[strspn(print, "0123456789abcdef")])
            continue;
        error_set(
            err, "entry %zu of %s needs a \"reason\", and a \"fingerprint\" of %d small hex digits",
            number, path, FINGERPRINT_LENGTH);
        return NULL;
    }
    return take_pointer(&json);
}

static const cJSON *find_entry(const cJSON *file, const cJSON *finding, const cJSON *act)
{
    struct digest fingerprint = fingerprint_of(finding, text_of(act));
    EACH (entry, file, "accepted")
        if (member_is(entry, "fingerprint", fingerprint.hex))
            return entry;
    return NULL;
}

int gate_pass_accepted(cJSON *report, const char *path, struct error *err)
{
    AUTO_JSON cJSON *file = read_accepted(path, err);
    cJSON *findings = member(report, "findings"),
          *accepted = cJSON_AddArrayToObject(report, "accepted");
    if (!file && err->code == ENOENT)
        error_append(err, "Audit without it first, and then write it with `scant accept`");
    if (!file)
        return fail_within(err, "--accept");
    for (cJSON *next, *finding = findings->child; finding; finding = next) {
        const cJSON *entry = NULL, *act = first_of(finding, "acts");
        next = finding->next;
        while (act && (entry = find_entry(file, finding, act)))
            act = act->next;
        if (entry && json_set_text(finding, "reason", json_text(entry, "reason", "")))
            cJSON_AddItemToArray(accepted, cJSON_DetachItemViaPointer(findings, finding));
    }
    gate_rank(report);
    return 0;
}

static int write_accepted(const cJSON *file, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0}, draft = {0};
    buffer_printf(&text, "{\"version\": %d, \"accepted\": [", ACCEPTED_VERSION);
    EACH (entry, file, "accepted") {
        buffer_add_text(&text, "\n  ");
        json_format(&text, entry);
        buffer_add_text(&text, entry->next ? "," : "");
    }
    buffer_add_text(&text, "\n]}\n");
    buffer_printf(&draft, "%s.%d.new", path, getpid());
    AUTO_CLOSE int fd = open(buffer_text(&draft), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0 && !text.failed && write_full(fd, text.data, text.size) == 0 &&
        rename(draft.data, path) == 0)
        return 0;
    error_set_errno(err, "write %s", path);
    if (fd >= 0)
        unlink(draft.data);
    return -1;
}

static bool add_entries(cJSON *file, const cJSON *finding, const char *reason)
{
    bool is_new = false;
    EACH (act, finding, "acts") {
        if (find_entry(file, finding, act))
            continue;
        cJSON *entry = cJSON_CreateObject();
        json_set_text(entry, "fingerprint", fingerprint_of(finding, text_of(act)).hex);
        json_set_text(entry, "package", json_text(finding, "package", NULL));
        json_set_text(entry, "rule", json_text(finding, "rule", ""));
        json_set_text(entry, "act", text_of(act));
        json_set_text(entry, "reason", reason);
        is_new |= cJSON_AddItemToArray(member(file, "accepted"), entry);
    }
    return is_new;
}

int gate_accept(const cJSON *report, const char *path, const char *reason, char *const *wanted,
                struct error *err)
{
    AUTO_JSON cJSON *file = access(path, F_OK) < 0 && errno == ENOENT
                                ? cJSON_Parse("{\"accepted\": []}")
                                : read_accepted(path, err);
    int count = 0;
    if (!file)
        return -1;
    EACH (finding, report, "findings")
        count += !*wanted && add_entries(file, finding, reason);
    for (; *wanted; wanted++) {
        const cJSON *finding = first_of(report, "findings");
        while (finding && !member_is(finding, "fingerprint", *wanted))
            finding = finding->next;
        if (!finding)
            return fail(err, "no finding has the fingerprint %s. `scant report` shows them",
                        *wanted);
        count += add_entries(file, finding, reason);
    }
    return write_accepted(file, path, err) < 0 ? -1 : count;
}
