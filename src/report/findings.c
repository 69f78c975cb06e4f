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
    buffer_printf(&title, "%s%s%s", rule->title, sighting->subject[0] ? " " : "",
                  subject ? subject->valuestring : "");
    cJSON *finding = cJSON_CreateObject();
    draft->failed |= !cJSON_AddItemToArray(member(draft->report, "findings"), finding) ||
                     !json_set_text(finding, "rule", rule->name) ||
                     !json_set_text(finding, "level", level_names[sighting->level]) ||
                     !json_set_text(finding, "title", buffer_text(&title)) ||
                     !json_set_text(finding, "seen_by", sighting->by_host ? "host" : "guest") ||
                     !json_set_number(finding, "at", draft->now) ||
                     !json_set_text(finding, "file", sighting->file) ||
                     !json_set_text(finding, "excerpt", NULL) ||
                     !cJSON_AddArrayToObject(finding, "evidence");
    draft_set_program(finding, sighting->program);
    return finding;
}

static void add_evidence(cJSON *finding, const char *text)
{
    AUTO_JSON cJSON *line = draft_text(text, REPORT_TEXT_MAX);
    size_t count = 0;
    for (const cJSON *other = first_of(finding, "evidence"); other; other = other->next)
        if (++count == REPORT_EVIDENCE_MAX || cJSON_Compare(other, line, true))
            return;
    if (cJSON_AddItemToArray(member(finding, "evidence"), line))
        line = NULL;
}

/* Each rule and level has its own room, so a flood of one kind cannot crowd out another. */
void findings_add(struct draft *draft, struct sighting sighting, const char *format, ...)
{
    size_t *alike = &draft->alike[sighting.rule][sighting.level];
    struct memo *memo =
        draft_memo(draft, *alike < REPORT_ALIKE_MAX, "finding %d %d %u %s", sighting.rule,
                   sighting.level, sighting.program, sighting.subject);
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
    add_evidence(memo->row, text);
    draft_increase(memo->row, "count", 1);
    if (sighting.excerpt && sighting.excerpt[0])
        json_set(memo->row, "excerpt", draft_text(sighting.excerpt, REPORT_TEXT_MAX));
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
    bool found = false;
    json_set_text(finding, "command", json_text(program, "command", NULL));
    cJSON *chain = cJSON_AddArrayToObject(finding, "started_by");
    for (size_t depth = 0; program && depth < PROGRAMS_CHAIN_MAX; depth++) {
        found = found || find_source(draft->record, top, program, source);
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
    cJSON *findings = member(draft->report, "findings");
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        size_t count = 0;
        for (enum rule_id rule = 0; rule < RULE_COUNT; rule++) {
            cJSON *next = findings->child;
            for (size_t left = draft->alike[rule][level]; left > 0 && next;) {
                cJSON *finding = next;
                next = next->next;
                if (!member_is(finding, "rule", rules[rule].name) ||
                    !member_is(finding, "level", level_names[level]))
                    continue;
                name_program(draft, finding, top);
                cJSON_AddItemToArray(findings, cJSON_DetachItemViaPointer(findings, finding));
                left--;
                count++;
            }
        }
        json_set_number(member(draft->report, "counts"), level_names[level], (double)count);
    }
    const char *highest = json_text(findings->child, "level", "nothing seen");
    cJSON_ReplaceItemInObjectCaseSensitive(draft->report, "verdict", cJSON_CreateString(highest));
}
