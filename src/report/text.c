/* The report for a terminal. The guest's text is escaped even in a pipe, and never starts a line.
 */
#include <stdarg.h>

#include "base/memory.h"
#include "report/formats.h"
#include "report/rules.h"
#include "report/sections.h"
#include "review/print.h"

#define LINE_MAX_SHOWN 240
#define ROWS_SHOWN 20
#define PROGRAMS_SHOWN 40
#define EXCERPT_LINES_SHOWN 8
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

static void print_finding(const cJSON *finding)
{
    static const char *const labels[LEVEL_COUNT] = {"HIGH", "MEDIUM", "LOW"};
    static const enum tone tones[LEVEL_COUNT] = {TONE_REMOVED, TONE_WARNING, TONE_HEADER};
    enum level level = level_named(json_text(finding, "level", ""));
    blank_line();
    line(tones[level], "%-8s%s (%s)", labels[level], json_text(finding, "title", ""),
         report_witness(member_is(finding, "seen_by", "host")));
    line(TONE_PLAIN, INDENT "by     %s",
         json_text(finding, "command", "a program that is not known"));
    for (const cJSON *above = first_of(finding, "started_by"); above; above = above->next)
        line(TONE_PLAIN, INDENT "under  %s", above->valuestring);
    const char *label = "saw";
    for (const cJSON *item = first_of(finding, "evidence"); item; item = item->next, label = "")
        line(TONE_PLAIN, INDENT "%-7s%s", label, item->valuestring);
    if (cJSON_GetArraySize(member(finding, "evidence")) == REPORT_EVIDENCE_MAX)
        line(TONE_PLAIN, INDENT "       %.0f events in all", json_number(finding, "count", 0));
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

void format_text(const cJSON *report, bool brief, const char *colour)
{
    printer = printer_for(stdout, colour);
    printer.escape = true;
    const cJSON *run = member(report, "run");
    const char *id = json_text(run, "id", "");
    AUTO_BUFFER struct buffer verdict = {0};
    report_add_verdict(&verdict, report);
    if (brief)
        blank_line();
    line(TONE_HEADER, "Run %.*s: %s", RECORD_SHORT_ID, id, buffer_text(&verdict));
    if (!first_of(report, "findings"))
        line(TONE_PLAIN, REPORT_CAVEAT);
    for (const cJSON *note = first_of(report, "notes"); note; note = note->next)
        line(TONE_PLAIN, "%s", note->valuestring);
    for (const cJSON *finding = first_of(report, "findings"); finding; finding = finding->next)
        print_finding(finding);
    if (!brief) {
        print_programs(report);
        for (const struct section *section = sections; section->list; section++)
            print_section(report, section);
    }
    blank_line();
    if (first_of(report, "findings"))
        line(TONE_PLAIN, "Which program did a thing is always guest-reported.");
    line(TONE_PLAIN, "More: scant report %.*s %s", RECORD_SHORT_ID, id,
         brief ? "[--html | --json | --sarif]" : "--html > report.html");
}
