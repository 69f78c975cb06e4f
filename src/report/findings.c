/* Sightings into findings: merging, ranking, and finding the file of the repository to blame. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "report/draft.h"
#include "report/sections.h"
#include "stage/glob.h"
#include "stage/host.h"

#define SUBJECT_MAX 150

static cJSON *make_finding(struct draft *draft, const struct sighting *sighting)
{
    const struct rule *rule = &rules[sighting->rule];
    AUTO_JSON cJSON *subject = draft_text(sighting->subject, SUBJECT_MAX);
    AUTO_BUFFER struct buffer title = {0};
    buffer_printf(&title, "%s%s%s", rule->title, sighting->subject[0] ? " " : "", text_of(subject));
    cJSON *finding = cJSON_CreateObject();
    draft->failed |= !cJSON_AddItemToArray(member(draft->report, "findings"), finding) ||
                     !json_set_text(finding, "rule", rule->name) ||
                     !json_set_text(finding, "level", level_names[sighting->level]) ||
                     !json_set_text(finding, "title", buffer_text(&title)) ||
                     !json_set_text(finding, "seen_by", sighting->by_host ? "host" : "guest") ||
                     !json_set_number(finding, "at", draft->now) ||
                     !json_set_text(finding, "file", sighting->file) ||
                     !json_set_text(finding, "excerpt", NULL) ||
                     !cJSON_AddArrayToObject(finding, "evidence") ||
                     !cJSON_AddArrayToObject(finding, "acts");
    draft_set_program(finding, sighting->program);
    return finding;
}

static struct memo *memo_of(struct draft *draft, const struct sighting *sighting, bool make)
{
    return draft_memo(draft, make, "finding %d %d %u %s", sighting->rule, sighting->level,
                      sighting->program, sighting->group ? sighting->group : sighting->subject);
}

/* Each rule and level has its own room, so a flood of one kind cannot crowd out another. */
void findings_add(struct draft *draft, struct sighting sighting, const char *format, ...)
{
    size_t *alike = &draft->alike[sighting.rule][sighting.level];
    struct memo *memo = memo_of(draft, &sighting, *alike < REPORT_ALIKE_MAX);
    if (!memo) {
        draft_omit(draft, "findings", 1);
        return;
    }
    if (!memo->row) {
        memo->row = make_finding(draft, &sighting);
        ++*alike;
    }
    char text[REPORT_TEXT_MAX + 2];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    AUTO_JSON cJSON *line = draft_text(text, REPORT_TEXT_MAX);
    AUTO_BUFFER struct buffer act = {0};
    report_add_once(member(memo->row, "evidence"), text_of(line), REPORT_EVIDENCE_MAX);
    if (!sighting.act)
        report_add_steady(&act, sighting.subject);
    if (!report_add_once(member(memo->row, "acts"), sighting.act ? sighting.act : buffer_text(&act),
                         REPORT_ACTS_MAX))
        draft_incomplete(draft, "A finding has more than %d different acts", REPORT_ACTS_MAX);
    if (sighting.group && !member(memo->row, "grouped"))
        cJSON_AddTrueToObject(memo->row, "grouped");
    draft_increase(memo->row, "count", 1);
    if (sighting.excerpt && sighting.excerpt[0])
        json_set(memo->row, "excerpt", draft_text(sighting.excerpt, REPORT_TEXT_MAX));
}

static void remove_text(cJSON *list, const char *text)
{
    cJSON *item = list->child;
    while (item && strcmp(text_of(item), text) != 0)
        item = item->next;
    cJSON_Delete(cJSON_DetachItemViaPointer(list, item));
}

void findings_retract(struct draft *draft, struct sighting sighting)
{
    struct memo *memo = memo_of(draft, &sighting, false);
    if (!memo || !memo->row)
        return;
    remove_text(member(memo->row, "acts"), sighting.act);
    remove_text(member(memo->row, "evidence"), sighting.act);
    if (first_of(memo->row, "acts"))
        return;
    cJSON_Delete(cJSON_DetachItemViaPointer(member(draft->report, "findings"), memo->row));
    memo->row = NULL;
    draft->alike[sighting.rule][sighting.level]--;
}

/* Whether a word of the program's is a file that the workspace has, whose path then is in `out`. */
static bool names_file(const struct record *record, int top, const cJSON *program, const char *word,
                       char out[PATH_MAX])
{
    char whole[PATH_MAX + 1];
    struct stat status;
    const char *folder = word[0] == '/' ? "/" : json_text(program, "folder", "");
    *whole = '/';
    if (folder[0] != '/' || host_path_follow(whole + 1, folder + 1, word + strspn(word, "/")) < 0)
        return false;
    const char *rest = path_below(whole, GUEST_WORKSPACE);
    if (!rest && !(rest = path_below(whole, record->workspace)))
        return false;
    text_copy(out, PATH_MAX, rest + (*rest == '/'));
    return host_status(top, out, &status) == 0 && S_ISREG(status.st_mode);
}

static bool takes_script(const cJSON *program)
{
    static const char *const patterns[] = {"sh",      "[bd]ash", "zsh",   "node*",
                                           "python*", "perl*",   "ruby*", "php*"};
    const char *typed = cJSON_GetStringValue(first_of(program, "arguments"));
    for (size_t i = 0; typed && i < ARRAY_SIZE(patterns); i++)
        if (fnmatch(patterns[i], path_last_name(typed), 0) == 0)
            return true;
    return false;
}

/* The program itself, the script that is its first argument, or what such a tool reads unasked. */
static bool find_source(const struct record *record, int top, const cJSON *program,
                        char out[PATH_MAX])
{
    static const char *const implied[][2] = {
        {"make", "Makefile"},     {"npm", "package.json"}, {"yarn", "package.json"},
        {"pnpm", "package.json"}, {"pip", "setup.py"},     {"pip3", "setup.py"},
        {"cargo", "build.rs"},
    };
    const char *path = json_text(program, "path", "");
    const char *first = cJSON_GetStringValue(cJSON_GetArrayItem(member(program, "arguments"), 1));
    if (names_file(record, top, program, path, out) ||
        (first && takes_script(program) && names_file(record, top, program, first, out)))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(implied); i++)
        if (strcmp(path_last_name(path), implied[i][0]) == 0)
            return names_file(record, top, program, implied[i][1], out);
    return false;
}

static void name_program(struct draft *draft, cJSON *finding, int top)
{
    const cJSON *program = report_program(draft->report, program_of(finding));
    char source[PATH_MAX];
    bool found = false, has_package = false;
    json_set_text(finding, "command", json_text(program, "command", NULL));
    cJSON *chain = cJSON_AddArrayToObject(finding, "started_by");
    for (size_t depth = 0; program && depth < PROGRAMS_CHAIN_MAX; depth++) {
        found = found || find_source(draft->record, top, program, source);
        has_package =
            has_package || packages_name(draft, finding, json_text(program, "folder", ""));
        if (depth > 0)
            cJSON_AddItemToArray(chain, cJSON_Duplicate(member(program, "command"), false));
        program = report_program(draft->report, (uint32_t)json_number(program, "parent", 0));
    }
    json_set_text(finding, "source", found ? source : NULL);
}

void findings_finish(struct draft *draft)
{
    const char *workspace = draft->record->workspace;
    AUTO_CLOSE int top = open(workspace ? workspace : "", O_PATH | O_DIRECTORY | O_CLOEXEC);
    EACH (finding, draft->report, "findings") {
        int more = cJSON_GetArraySize(member(finding, "acts")) - 1;
        AUTO_BUFFER struct buffer title = {0};
        buffer_printf(&title, "%s and %d more", json_text(finding, "title", ""), more);
        if (member(finding, "grouped") && more > 0)
            json_set_text(finding, "title", buffer_text(&title));
        cJSON_DeleteItemFromObjectCaseSensitive(finding, "grouped");
        name_program(draft, finding, top);
    }
    EACH (script, draft->report, "scripts")
        packages_name(draft, script, json_text(script, "folder", ""));
}
