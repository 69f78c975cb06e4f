#include "report/sections.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "report/rules.h"

static const char *text(const cJSON *row, const char *key)
{
    return json_text(row, key, "");
}

static struct short_text size(const cJSON *row, const char *key)
{
    return text_size((uint64_t)json_number(row, key, 0));
}

static void describe_request(struct buffer *out, const cJSON *row)
{
    buffer_printf(out, "%s %s: ", text(row, "method"), text(row, "url"));
    if (member_is(row, "outcome", "refused"))
        buffer_printf(out, "refused, %s", text(row, "reason"));
    else if (member_is(row, "outcome", "sinkhole"))
        buffer_printf(out, "sinkhole, body %s", size(row, "body_bytes").text);
    else if (text(row, "error")[0])
        buffer_add_text(out, text(row, "error"));
    else if (json_number(row, "status", 0) > 0)
        buffer_printf(out, "%.0f, ", json_number(row, "status", 0));
    if (member(row, "up") && !text(row, "error")[0])
        buffer_printf(out, "%s up, %s down", size(row, "up").text, size(row, "down").text);
}

static void describe_change(struct buffer *out, const cJSON *row)
{
    static const char *const verdicts[][2] = {{"held", " (held)"},
                                              {"never", " (never applied)"},
                                              {"ignored", " (ignored by git)"},
                                              {"git", " (git's own)"},
                                              {NULL, ""}};
    size_t i = 0;
    while (verdicts[i][0] && !member_is(row, "verdict", verdicts[i][0]))
        i++;
    buffer_printf(out, "%s %s%s", text(row, "change"), text(row, "path"), verdicts[i][1]);
}

static void describe_read(struct buffer *out, const cJSON *row)
{
    buffer_add_text(out, text(row, "path"));
}

static void describe_name(struct buffer *out, const cJSON *row)
{
    buffer_printf(out, "%s%s", text(row, "name"), json_flag(row, "declared") ? " (a door)" : "");
}

static void describe_connection(struct buffer *out, const cJSON *row)
{
    buffer_printf(out, "%s %s, port %.0f", text(row, "protocol"), text(row, "address"),
                  json_number(row, "port", 0));
}

static void describe_decoy(struct buffer *out, const cJSON *row)
{
    buffer_printf(out, "%s%s", text(row, "decoy"),
                  json_flag(row, "expected") ? " (the program's own file)" : "");
}

static void describe_startup(struct buffer *out, const cJSON *row)
{
    buffer_printf(out, "%s (%s)", text(row, "path"), text(row, "kind"));
}

void report_add_package(struct buffer *out, const cJSON *row)
{
    buffer_printf(out, "%s%s%s", text(row, "package"), *text(row, "package_version") ? "@" : "",
                  text(row, "package_version"));
    EACH (above, row, "brought_in_by")
        buffer_printf(out, ", from %s", text_of(above));
}

void report_describe_script(struct buffer *out, const cJSON *row)
{
    report_add_package(out, row);
    buffer_printf(out, "%s%s", *text(row, "package") ? ": " : "", text(row, "command"));
}

const struct section sections[] = {
    {"requests", "Requests at doors", "request", true, describe_request},
    {"names", "Names looked up", "lookup", false, describe_name},
    {"connections", "Connections to addresses", "connection", false, describe_connection},
    {"decoys", "Decoys opened", "decoy", false, describe_decoy},
    {"startup_writes", "Startup locations written", "startup", false, describe_startup},
    {"scripts", "Install scripts", "script", false, report_describe_script},
    {"changes", "Workspace changes", "change", true, describe_change},
    {"reads", "Workspace files read", "read", true, describe_read},
    {0},
};

const char *report_id(const cJSON *report)
{
    EACH (subject, report, "subjects")
        if (first_of(subject, "runs"))
            return text_of(first_of(subject, "runs"));
    return text(member(report, "run"), "id");
}

double report_total(const cJSON *report, const char *list)
{
    return cJSON_GetArraySize(member(report, list)) +
           json_number(member(report, "omitted"), list, 0);
}

void report_add_verdict(struct buffer *out, const cJSON *report)
{
    double total = 0;
    bool is_incomplete = first_of(report, "incomplete");
    buffer_add_text(out, is_incomplete ? "incomplete" : "");
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        double count = json_number(member(report, "counts"), level_names[level], 0);
        if (count > 0)
            buffer_printf(out, "%s%.0f %s",
                          total > 0       ? ", "
                          : is_incomplete ? ", with "
                                          : "",
                          count, level_names[level]);
        total += count;
    }
    buffer_add_text(out, total == 1      ? " finding"
                         : total > 0     ? " findings"
                         : is_incomplete ? ""
                                         : "nothing seen");
}

bool report_add_once(cJSON *list, const char *text, size_t most)
{
    AUTO_JSON cJSON *line = json_bytes(text, strlen(text));
    size_t count = 0;
    for (const cJSON *other = list ? list->child : NULL; other; other = other->next, count++)
        if (cJSON_Compare(other, line, true))
            return true;
    return count < most && cJSON_AddItemToArray(list, take_pointer(&line));
}

/* The length of a version of three numbers, of a long number or of a hash; or 0. */
static size_t varying_part(const char *text)
{
    size_t digits = strspn(text, "0123456789"), hex = strspn(text, "0123456789abcdef-");
    int version = 0;
    if (digits > 0)
        sscanf(text, "%*[0-9].%*[0-9].%*[0-9]%n", &version);
    return version                     ? (size_t)version
           : digits >= 5 && hex < 16   ? digits
           : hex >= 16 && *text != '-' ? hex
                                       : 0;
}

void report_add_steady(struct buffer *out, const char *text)
{
    for (size_t size; *text; text += size ? size : 1)
        buffer_add(out, (size = varying_part(text)) ? "*" : text, 1);
}
