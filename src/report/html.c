/* The report as one page, with no script. The guest's text reaches it only through put_text, and
 * only as the content of elements. The page's policy forbids loading anything, as a backstop. */
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "report/formats.h"
#include "report/html_style.h"
#include "report/rules.h"
#include "report/sections.h"

#define OPEN_ROWS_MAX 40 /* a longer table starts folded */
#define DEPTH_SHOWN 16
#define MARK_LIMIT 99.5 /* percent; a mark further right would stand outside its lane */

static void put(const char *markup)
{
    fputs(markup, stdout);
}

static void put_part(const char *text, size_t size)
{
    AUTO_BUFFER struct buffer safe = {0};
    text_escape(&safe, text, size);
    for (const char *at = buffer_text(&safe); *at; at++) {
        if (strchr("<>&\"'", *at))
            printf("&#%d;", *at);
        else
            putchar(*at);
    }
}

static void put_text(const char *text)
{
    put_part(text, strlen(text));
}

static void put_code(const char *text)
{
    put("<code>");
    put_text(text);
    put("</code>");
}

static void put_block(const char *text, bool is_diff)
{
    if (!*text)
        return;
    put("<pre>");
    while (*text) {
        const char *tag = !is_diff              ? "span"
                          : *text == '+'        ? "ins"
                          : *text == '-'        ? "del"
                          : strchr("d#", *text) ? "b"
                                                : "span";
        printf("<%s>", tag);
        for (size_t size; *text && *text != '\n'; text += size + (text[size] == '\t')) {
            put_part(text, size = strcspn(text, "\t\n"));
            put(text[size] == '\t' ? "\t" : "");
        }
        printf("</%s>\n", tag);
        text += *text == '\n';
    }
    put("</pre>");
}

static void put_witness(bool by_host)
{
    printf(" <span class=\"tag %s\">%s</span>", by_host ? "host" : "guest",
           report_witness(by_host));
}

static void put_program(const cJSON *report, uint32_t number)
{
    const cJSON *program = report_program(report, number);
    if (!program)
        return;
    printf("<a href=\"#program-%u\">", number);
    put_code(json_text(program, "command", ""));
    put("</a>");
}

static void put_fact(const char *label, const char *text)
{
    if (!text || !*text)
        return;
    if (*label)
        printf("<dt>%s</dt>", label);
    put("<dd>");
    put_code(text);
    put("</dd>");
}

static void put_facts(const char *label, const cJSON *object, const char *key)
{
    for (const cJSON *item = first_of(object, key); item; item = item->next, label = "")
        put_fact(label, text_of(item));
}

static void put_head(const cJSON *report)
{
    const cJSON *run = member(report, "run");
    AUTO_BUFFER struct buffer verdict = {0}, command = {0}, outcome = {0};
    report_add_verdict(&verdict, report);
    report_add_command(&command, member(run, "command"));
    buffer_printf(&outcome, "%s, for %.1f s on the %s engine", json_text(run, "started", ""),
                  json_number(run, "seconds", 0), json_text(run, "engine", ""));
    printf("<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
           "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
           "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
           "<title>scant report: %s</title>\n<style>\n%s</style></head>\n<body>\n"
           "<header><p class=\"faint\">scant report</p><h1 class=\"%s\">%s</h1><dl>",
           buffer_text(&verdict), html_style,
           json_text(first_of(report, "findings"), "level",
                     first_of(report, "incomplete") ? "medium" : ""),
           buffer_text(&verdict));
    put_fact("Command", command.data);
    put_fact("Audited", json_text(run, "archive", json_text(run, "workspace", NULL)));
    put_fact("Lockfile", json_text(report, "lockfile", NULL));
    put_fact("Since", json_text(report, "since", NULL));
    put_fact("Against", json_text(first_of(report, "subjects"), "against", NULL));
    put_fact("Fleet", json_text(report, "fleet", NULL));
    put_fact("Run", run || !member(report, "fleet") ? report_id(report) : NULL);
    put_fact("Started", run ? outcome.data : NULL);
    put_facts("Incomplete", report, "incomplete");
    put("</dl>");
    if (!first_of(report, "findings") && !first_of(report, "incomplete"))
        put("<p class=\"note\">" REPORT_CAVEAT "</p>");
    for (const cJSON *note = first_of(report, "notes"); note; note = note->next) {
        put("<p class=\"note\">");
        put_text(text_of(note));
        put("</p>");
    }
    put("</header>\n");
}

static void put_finding(const cJSON *report, const cJSON *finding)
{
    const char *level = json_text(finding, "level", "");
    printf("<article class=\"%s\"><h3><span class=\"tag level\">%s</span> ", level, level);
    put_text(json_text(finding, "title", ""));
    put_witness(member_is(finding, "seen_by", "host"));
    printf("</h3><p class=\"faint\">%s</p><dl>",
           rules[rule_named(json_text(finding, "rule", ""))].why);
    AUTO_BUFFER struct buffer package = {0};
    report_add_package(&package, finding);
    put_fact("Subject", json_text(finding, "subject", NULL));
    put_fact("Package", package.data);
    put_fact("When", json_flag(finding, "only_in_ci") ? "only as in CI" : NULL);
    if (report_program(report, program_of(finding))) {
        put("<dt>Program</dt><dd>");
        put_program(report, program_of(finding));
        put("</dd>");
    } else {
        put_fact("Program", json_text(finding, "command", "not known"));
    }
    put_facts("Started by", finding, "started_by");
    put_fact("From", json_text(finding, "source", NULL));
    put_facts("Evidence", finding, "evidence");
    if (cJSON_GetArraySize(member(finding, "evidence")) == REPORT_EVIDENCE_MAX)
        printf("<dd>%.0f events in all</dd>", json_number(finding, "count", 0));
    put_fact("Fingerprint", json_text(finding, "fingerprint", NULL));
    put_fact("Accepted", json_text(finding, "reason", NULL));
    put("</dl>");
    put_block(json_text(finding, "excerpt", ""), false);
    put("</article>\n");
}

static void put_mark(const cJSON *report, const char *class, double from, double to)
{
    double start = json_number(member(report, "run"), "ready", 0);
    double whole = json_number(member(report, "run"), "seconds", 0) - start + 0.001;
    double left = 100 * (from - start) / whole;
    printf("<i class=\"%s\" style=\"left:%.2f%%;width:%.2f%%\"></i>", class,
           left < MARK_LIMIT ? left : MARK_LIMIT, 100 * (to - from) / whole);
}

/* With no `class`, each row has a level. */
static void put_lane(const cJSON *report, const char *list, const char *label, const char *class)
{
    if (!first_of(report, list))
        return;
    printf("<tr><td class=\"kind\">%s</td><td><div class=\"lane\">", label);
    for (const cJSON *row = first_of(report, list); row; row = row->next)
        if (cJSON_IsNumber(member(row, "at")))
            put_mark(report, class ? class : json_text(row, "level", ""), json_number(row, "at", 0),
                     json_number(row, "at", 0));
    put("</div></td></tr>\n");
}

static void open_table(const char *what, double count)
{
    printf("<details%s><summary>%.0f %s</summary><table>\n", count > OPEN_ROWS_MAX ? "" : " open",
           count, what);
}

static void close_table(const cJSON *report, const char *list)
{
    double omitted = list ? json_number(member(report, "omitted"), list, 0) : 0;
    put("</table>");
    if (omitted > 0)
        printf("<p class=\"faint\">%.0f of them are not listed here.</p>", omitted);
    put("</details>\n");
}

static void put_row(const cJSON *report, const struct section *section, const cJSON *row,
                    bool in_timeline)
{
    AUTO_BUFFER struct buffer text = {0};
    section->describe(&text, row);
    put("<tr><td class=\"time\">");
    if (cJSON_IsNumber(member(row, "at")))
        printf("%.2f s", json_number(row, "at", 0));
    if (in_timeline)
        printf("</td><td class=\"kind toned %s\">%s", section->by_host ? "host" : "guest",
               section->label);
    put("</td><td>");
    put_code(buffer_text(&text));
    if (!in_timeline && member(row, "headers")) {
        put_block(json_text(row, "headers", ""), false);
        put_block(json_text(row, "body", ""), false);
    }
    put("</td><td class=\"side faint\">");
    put_program(report, program_of(row));
    put("</td></tr>\n");
}

struct moment {
    double at;
    size_t order;
    const struct section *section;
    const cJSON *row;
};

static int compare_moments(const void *a, const void *b)
{
    const struct moment *one = a, *other = b;
    if (one->at != other->at)
        return one->at < other->at ? -1 : 1;
    return (one->order > other->order) - (one->order < other->order);
}

static void put_timeline(const cJSON *report)
{
    AUTO_BUFFER struct buffer all = {0};
    size_t count = 0;
    put("<section id=\"timeline\"><h2>Timeline</h2><table>");
    put_lane(report, "findings", "finding", NULL);
    put_lane(report, "programs", "program", "guest");
    for (const struct section *section = sections; section->list; section++) {
        put_lane(report, section->list, section->label, section->by_host ? "host" : "guest");
        for (const cJSON *row = first_of(report, section->list); row; row = row->next)
            if (cJSON_IsNumber(member(row, "at")))
                buffer_add(&all, &(struct moment){json_number(row, "at", 0), count++, section, row},
                           sizeof(struct moment));
    }
    printf("<tr><td class=\"kind\"></td><td><div class=\"axis\"><span>%.1f s</span>"
           "<span>%.1f s</span></div></td></tr></table>\n",
           json_number(member(report, "run"), "ready", 0),
           json_number(member(report, "run"), "seconds", 0));
    struct moment *moments = (void *)all.data;
    if (count > 0 && !all.failed) {
        qsort(moments, count, sizeof *moments, compare_moments);
        open_table("events, in order", (double)count);
        for (size_t i = 0; i < count; i++)
            put_row(report, moments[i].section, moments[i].row, true);
        close_table(report, NULL);
    }
    put("</section>\n");
}

/* Returns whether there is a table to fill. */
static bool open_section(const cJSON *report, const char *list, const char *title, bool by_host)
{
    printf("<section id=\"%s\"><h2>%s", list, title);
    put_witness(by_host);
    put("</h2>");
    if (first_of(report, list))
        open_table("in all", report_total(report, list));
    else
        put("<p class=\"faint\">None seen.</p></section>\n");
    return first_of(report, list);
}

static const char *highest_level(const cJSON *report, uint32_t program)
{
    const cJSON *finding = first_of(report, "findings");
    while (finding && program_of(finding) != program)
        finding = finding->next;
    return json_text(finding, "level", "");
}

static void put_programs(const cJSON *report)
{
    if (!open_section(report, "programs", "Programs", false))
        return;
    double end = json_number(member(report, "run"), "seconds", 0);
    for (const cJSON *row = first_of(report, "programs"); row; row = row->next) {
        const char *level = highest_level(report, program_of(row));
        uint64_t depth = min_u64((uint64_t)json_number(row, "depth", 0), DEPTH_SHOWN);
        printf("<tr id=\"program-%u\"><td class=\"toned %s\" style=\"padding-left:%urem\">",
               program_of(row), level, (unsigned)depth);
        put_code(json_text(row, "command", ""));
        if (json_number(row, "status", 0) != 0)
            printf(" <span class=\"faint\">status %.0f</span>", json_number(row, "status", 0));
        put("</td><td class=\"side\"><div class=\"lane\">");
        put_mark(report, level, json_number(row, "at", 0), json_number(row, "ended", end));
        put("</div></td></tr>\n");
    }
    close_table(report, "programs");
    put("</section>\n");
}

static void put_subjects(const cJSON *report)
{
    put("<section id=\"subjects\"><h2>Subjects</h2><table><tr "
        "class=\"faint\"><td>Subject</td><td>Verdict</td>"
        "<td class=\"kind\">Recipes</td><td class=\"side\">Install scripts</td></tr>\n");
    EACH (subject, report, "subjects") {
        AUTO_BUFFER struct buffer verdict = {0};
        enum level level = level_named(json_text(subject, "verdict", ""));
        report_add_verdict(&verdict, subject);
        put("<tr><td>");
        put_code(json_text(subject, "subject", ""));
        printf("</td><td class=\"toned %s\">%s</td><td>",
               level < LEVEL_COUNT ? level_names[level] : "", buffer_text(&verdict));
        put_text(json_text(subject, "recipes", ""));
        put("</td><td class=\"side\">");
        EACH (script, subject, "scripts")
            put_code(text_of(script));
        put("</td></tr>\n");
    }
    put("</table></section>\n");
}

static void put_comparison(const cJSON *subject)
{
    put("<section id=\"new\"><h2>New in behaviour</h2><dl>");
    EACH (list, subject, "new") {
        put("<dt>");
        put_text(list->string);
        put(list->child ? "</dt>" : "</dt><dd class=\"faint\">none</dd>");
        put_facts("", member(subject, "new"), list->string);
    }
    printf("</dl><p class=\"faint\">Findings that both have are left out: %.0f.</p></section>\n",
           json_number(subject, "unchanged", 0));
}

static void put_detail(const cJSON *report)
{
    put_timeline(report);
    put_programs(report);
    for (const struct section *section = sections; section->list; section++) {
        if (!open_section(report, section->list, section->title, section->by_host))
            continue;
        for (const cJSON *row = first_of(report, section->list); row; row = row->next)
            put_row(report, section, row, false);
        close_table(report, section->list);
        put("</section>\n");
    }
    if (member(report, "subjects"))
        return;
    put("<section id=\"diff\"><h2>Diff");
    put_witness(true);
    put("</h2>");
    put_block(json_text(report, "diff", ""), true);
    if (!json_text(report, "diff", "")[0])
        put("<p class=\"faint\">No change is staged now, but for any that git ignores.</p>");
    put("</section>\n");
}

void format_html(const cJSON *report)
{
    bool is_batch = cJSON_GetArraySize(member(report, "subjects")) > 1;
    put_head(report);
    if (is_batch)
        put_subjects(report);
    if (member(first_of(report, "subjects"), "new"))
        put_comparison(first_of(report, "subjects"));
    if (first_of(report, "findings"))
        put("<h2 id=\"findings\">Findings</h2>\n");
    EACH (finding, report, "findings")
        put_finding(report, finding);
    if (member(report, "subjects") && !is_batch)
        put_subjects(report);
    if (first_of(report, "accepted"))
        put("<h2 id=\"accepted\">Accepted</h2>\n");
    EACH (finding, report, "accepted")
        put_finding(report, finding);
    if (member(report, "run"))
        put_detail(report);
    put("<footer>The guest cannot forge or hide what is seen by the host. What is "
        "guest-reported, as is which program did a thing, holds unless the command gained root in "
        "the guest. Made by scant " SCANT_VERSION ".</footer>\n</body></html>\n");
}
