/* The report for a terminal. The guest's text is escaped even in a pipe, and never starts a line.
 */
#include <stdarg.h>

#include "base/memory.h"
#include "report/formats.h"
#include "report/options.h"
#include "report/rules.h"
#include "report/sections.h"
#include "review/print.h"

#define LINE_MAX_SHOWN 400
#define ROWS_SHOWN 20
#define PROGRAMS_SHOWN 40
#define EXCERPT_LINES_SHOWN 8
#define EVIDENCE_SHOWN 5
#define STARTERS_SHOWN 3
#define SUBJECT_SHOWN 48
#define DEPTH_SHOWN 12
#define INDENT "        "

static struct printer printer;

static void line(enum tone tone, const char *format, ...) PRINTF_LIKE(2);
static void line(enum tone tone, const char *format, ...)
{
    char text[LINE_MAX_SHOWN + sizeof "..."];
    va_list list;
    va_start(list, format);
    int size = vsnprintf(text, sizeof text, format, list);
    va_end(list);
    if (size > LINE_MAX_SHOWN) {
        for (size = LINE_MAX_SHOWN; size > 0 && (text[size] & 0xc0) == 0x80;)
            size--;
        memcpy(text + size, "...", sizeof "...");
    }
    print_line(&printer, tone, text, strlen(text));
}

static void blank_line(void)
{
    putchar('\n');
}

static void print_excerpt(const char *text)
{
    for (int shown = 0; *text; shown++) {
        int length = (int)strcspn(text, "\n");
        if (shown == EXCERPT_LINES_SHOWN) {
            line(TONE_PLAIN, INDENT "  ...");
            break;
        }
        line(TONE_HUNK, INDENT "  | %.*s", length, text);
        text += length + (text[length] == '\n');
    }
}

static void print_finding(const cJSON *finding, bool brief)
{
    static const char *const labels[LEVEL_COUNT] = {"HIGH", "MEDIUM", "LOW"};
    static const enum tone tones[LEVEL_COUNT] = {TONE_REMOVED, TONE_WARNING, TONE_HEADER};
    enum level level = level_named(json_text(finding, "level", ""));
    blank_line();
    line(tones[level], "%-8s%s (%s)", labels[level], json_text(finding, "title", ""),
         report_witness(member_is(finding, "seen_by", "host")));
    int shown = 0;
    AUTO_BUFFER struct buffer package = {0};
    report_add_package(&package, finding);
    if (package.size > 0 || member(finding, "subject"))
        line(TONE_PLAIN, INDENT "in     %s%s",
             package.size ? package.data : json_text(finding, "subject", ""),
             json_flag(finding, "only_in_ci") ? ", only when run as in CI" : "");
    if (!member_is(finding, "rule", rules[RULE_RUNS_ON_OPEN].name))
        line(TONE_PLAIN, INDENT "by     %s",
             json_text(finding, "command", "a program that is not known"));
    EACH (above, finding, "started_by")
        if (!strstr(text_of(above), RECIPE_MARK) && (!brief || shown++ < STARTERS_SHOWN))
            line(TONE_PLAIN, INDENT "under  %s", text_of(above));
    shown = 0;
    EACH (item, finding, "evidence")
        if (shown++ < (brief ? EVIDENCE_SHOWN : REPORT_EVIDENCE_MAX))
            line(TONE_PLAIN, INDENT "%-7s%s", shown == 1 ? "saw" : "", text_of(item));
    if (shown == REPORT_EVIDENCE_MAX || (brief && shown > EVIDENCE_SHOWN))
        line(TONE_PLAIN, INDENT "       %.0f events in all", json_number(finding, "count", 0));
    line(TONE_PLAIN, INDENT "id     %s", json_text(finding, "fingerprint", ""));
    print_excerpt(json_text(finding, "excerpt", ""));
}

/* Returns whether the list has anything. */
static bool print_heading(const cJSON *report, const char *list, const char *title, bool by_host)
{
    double total = report_total(report, list);
    if (total > 0) {
        blank_line();
        line(TONE_HEADER, "%s: %.0f (%s)", title, total, report_witness(by_host));
    }
    return total > 0;
}

static void print_rest(const cJSON *report, const char *list, int shown)
{
    if (report_total(report, list) > shown)
        line(TONE_PLAIN, "  and %.0f more", report_total(report, list) - shown);
}

static void print_programs(const cJSON *report)
{
    if (!print_heading(report, "programs", "Programs", false))
        return;
    int shown = 0;
    for (const cJSON *row = first_of(report, "programs"); row && shown < PROGRAMS_SHOWN;
         row = row->next, shown++) {
        char status[32] = "";
        if (json_number(row, "status", 0) != 0)
            snprintf(status, sizeof status, " (status %.0f)", json_number(row, "status", 0));
        line(TONE_PLAIN, "  %-5u%*s%s%s", program_of(row),
             2 * (int)min_u64((uint64_t)json_number(row, "depth", 0), DEPTH_SHOWN), "",
             json_text(row, "command", ""), status);
    }
    print_rest(report, "programs", shown);
}

static void print_section(const cJSON *report, const struct section *section)
{
    if (!print_heading(report, section->list, section->title, section->by_host))
        return;
    int shown = 0;
    for (const cJSON *row = first_of(report, section->list); row && shown < ROWS_SHOWN;
         row = row->next, shown++) {
        AUTO_BUFFER struct buffer text = {0};
        section->describe(&text, row);
        if (program_of(row))
            buffer_printf(&text, " [program %u]", program_of(row));
        line(TONE_PLAIN, "  %s", buffer_text(&text));
    }
    print_rest(report, section->list, shown);
}

static void print_subjects(const cJSON *report)
{
    int width = (int)strlen("SUBJECT");
    EACH (subject, report, "subjects")
        width = (int)max_u64((uint64_t)width,
                             strnlen(json_text(subject, "subject", ""), SUBJECT_SHOWN));
    blank_line();
    line(TONE_HEADER, "%-*s  %-8s  %-12s  %-7s  VERDICT", width, "SUBJECT", "RUN", "RECIPES",
         "SCRIPTS");
    EACH (subject, report, "subjects") {
        AUTO_BUFFER struct buffer verdict = {0};
        const char *run = cJSON_GetStringValue(first_of(subject, "runs"));
        report_add_verdict(&verdict, subject);
        line(TONE_PLAIN, "%-*s  %-8.8s  %-12s  %-7d  %s", width, json_text(subject, "subject", ""),
             run ? run : "-", json_text(subject, "recipes", "-"),
             cJSON_GetArraySize(member(subject, "scripts")), buffer_text(&verdict));
    }
}

static void print_comparison(const cJSON *subject)
{
    bool differs = false;
    blank_line();
    line(TONE_HEADER, "New since %s:", json_text(subject, "against", ""));
    EACH (list, subject, "new")
        EACH (item, member(subject, "new"), list->string) {
            line(TONE_ADDED, "  %-9s %s", item == list->child ? list->string : "", text_of(item));
            differs = true;
        }
    if (!differs)
        line(TONE_PLAIN, "  no script, program, host, file or decoy");
    if (json_number(subject, "unchanged", 0) > 0)
        line(TONE_PLAIN, "  Findings that both have are left out: %.0f",
             json_number(subject, "unchanged", 0));
}

static void print_head(const cJSON *report, const char *id)
{
    AUTO_BUFFER struct buffer verdict = {0};
    report_add_verdict(&verdict, report);
    if (member(report, "fleet"))
        line(TONE_HEADER, "Fleet %s: %s", json_text(report, "fleet", ""), buffer_text(&verdict));
    else
        line(TONE_HEADER, "%s %.*s: %s", member(report, "subjects") ? "Audit" : "Run",
             RECORD_SHORT_ID, id, buffer_text(&verdict));
    if (!first_of(report, "findings") && !first_of(report, "incomplete"))
        line(TONE_PLAIN, REPORT_CAVEAT);
    EACH (gap, report, "incomplete")
        line(TONE_WARNING, "  %s", text_of(gap));
    EACH (note, report, "notes")
        line(TONE_PLAIN, "%s", text_of(note));
    if (first_of(report, "accepted"))
        line(TONE_PLAIN, "Findings that were accepted are left out: %d",
             cJSON_GetArraySize(member(report, "accepted")));
    if (member(report, "subjects"))
        print_subjects(report);
    if (member(first_of(report, "subjects"), "new"))
        print_comparison(first_of(report, "subjects"));
}

void format_text(const cJSON *report, bool brief, const char *colour)
{
    printer = printer_for(stdout, colour);
    printer.escape = true;
    const char *id = report_id(report);
    if (brief)
        blank_line();
    print_head(report, id);
    EACH (finding, report, "findings")
        print_finding(finding, brief);
    if (!brief)
        print_programs(report);
    for (const struct section *section = sections; section->list; section++)
        if (!brief || section->describe == report_describe_script)
            print_section(report, section);
    blank_line();
    if (first_of(report, "findings"))
        line(TONE_PLAIN, "Which program did a thing is always guest-reported.");
    if (member(report, "fleet"))
        line(TONE_PLAIN, "More: scant report RUN, or scant fleet report %s --html > report.html",
             json_text(report, "fleet", ""));
    else if (*id)
        line(TONE_PLAIN, "More: scant report %.*s %s", RECORD_SHORT_ID, id,
             brief ? "[--html | --json | --sarif]" : "--html > report.html");
}
