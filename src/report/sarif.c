/* The findings as SARIF 2.1.0, for code scanning. */
#include <ctype.h>

#include "base/digest.h"
#include "base/text.h"
#include "report/formats.h"
#include "report/rules.h"
#include "report/sections.h"

#define SCHEMA                                                                                     \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

static cJSON *append_object(cJSON *list)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    return object;
}

static bool set_message(cJSON *object, const char *key, const char *text)
{
    return json_set_text(cJSON_AddObjectToObject(object, key), "text", text);
}

/* Even in a plain message, brackets make a link and braces a placeholder. Some viewers also take it
 * for Markdown or HTML, so what starts those is written as a byte. */
static void add_inert(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer safe = {0};
    text_escape(&safe, text, strlen(text));
    for (const char *at = buffer_text(&safe); *at; at++) {
        if (strchr("<`", *at))
            buffer_printf(out, "\\\\x%02x", *at);
        else if (strchr("[]\\{}", *at))
            buffer_printf(out, "%c%c", strchr("{}", *at) ? *at : '\\', *at);
        else
            buffer_add(out, at, 1);
    }
}

static void describe(struct buffer *out, const cJSON *finding)
{
    add_inert(out, json_text(finding, "title", ""));
    buffer_printf(out, " (%s).", report_witness(member_is(finding, "seen_by", "host")));
    AUTO_BUFFER struct buffer package = {0};
    report_add_package(&package, finding);
    if (package.size > 0) {
        buffer_add_text(out, "\nPackage: ");
        add_inert(out, package.data);
    }
    if (json_text(finding, "command", NULL)) {
        buffer_add_text(out, "\nProgram (guest-reported): ");
        add_inert(out, json_text(finding, "command", ""));
    }
    for (const cJSON *item = first_of(finding, "evidence"); item; item = item->next) {
        buffer_add_text(out, "\nEvidence: ");
        add_inert(out, text_of(item));
    }
}

/* Code scanning shows no result that lacks a place, so the last resort is the top folder. */
static bool add_location(cJSON *result, const cJSON *finding, const char *lockfile)
{
    const char *file = json_text(finding, "source", json_text(finding, "file", "."));
    AUTO_BUFFER struct buffer uri = {0};
    for (const char *at = member(finding, "line") ? lockfile : file; *at; at++)
        buffer_printf(&uri, isalnum((unsigned char)*at) || strchr("/-._~", *at) ? "%c" : "%%%02X",
                      (unsigned char)*at);
    cJSON *location = append_object(cJSON_AddArrayToObject(result, "locations"));
    cJSON *physical = cJSON_AddObjectToObject(location, "physicalLocation");
    return json_set_text(cJSON_AddObjectToObject(physical, "artifactLocation"), "uri",
                         buffer_text(&uri)) &&
           json_set_number(cJSON_AddObjectToObject(physical, "region"), "startLine",
                           json_number(finding, "line", 1));
}

static const char *const levels[LEVEL_COUNT] = {"error", "warning", "note"};

static bool add_fingerprints(cJSON *result, const cJSON *finding)
{
    AUTO_BUFFER struct buffer identity = {0}, line = {0};
    cJSON *prints = cJSON_AddObjectToObject(result, "partialFingerprints");
    buffer_printf(&identity, "%s\n%s", json_text(finding, "title", ""),
                  json_text(finding, "source", ""));
    buffer_printf(&line, "%.16s:1", json_text(finding, "fingerprint", ""));
    return json_set_text(prints, "finding/v1",
                         digest_of(buffer_text(&identity), identity.size).hex) &&
           json_set_text(prints, "primaryLocationLineHash", buffer_text(&line));
}

static bool add_result(cJSON *results, const cJSON *finding, const char *lockfile)
{
    const char *rule = json_text(finding, "rule", "");
    AUTO_BUFFER struct buffer message = {0};
    describe(&message, finding);
    cJSON *result = append_object(results);
    return !message.failed && json_set_text(result, "ruleId", rule) &&
           json_set_number(result, "ruleIndex", rule_named(rule)) &&
           json_set_text(result, "level", levels[level_named(json_text(finding, "level", ""))]) &&
           set_message(result, "message", message.data) &&
           add_location(result, finding, lockfile) && add_fingerprints(result, finding) &&
           json_set_text(cJSON_AddObjectToObject(result, "properties"), "seenBy",
                         json_text(finding, "seen_by", ""));
}

static bool add_rule(cJSON *item, const struct rule *rule)
{
    static const char *const severities[LEVEL_COUNT] = {"8.0", "5.0", "2.0"};
    AUTO_BUFFER struct buffer name = {0}, help = {0};
    for (const char *at = rule->name; *at; at++)
        if (*at != '-')
            buffer_printf(&name, "%c", at == rule->name || at[-1] == '-' ? toupper(*at) : *at);
    buffer_printf(&help, "%s If it is expected, record that with `scant accept`.", rule->why);
    cJSON *properties = cJSON_AddObjectToObject(item, "properties");
    return json_set_text(item, "id", rule->name) &&
           json_set_text(item, "name", buffer_text(&name)) &&
           set_message(item, "shortDescription", rule->summary) &&
           set_message(item, "fullDescription", rule->why) &&
           set_message(item, "help", buffer_text(&help)) &&
           json_set_text(cJSON_AddObjectToObject(item, "defaultConfiguration"), "level",
                         levels[rule->level]) &&
           json_set_text(properties, "security-severity", severities[rule->level]) &&
           json_set_words(properties, "tags", (char *[]){"security", NULL});
}

static bool add_tool(cJSON *run)
{
    cJSON *driver = cJSON_AddObjectToObject(cJSON_AddObjectToObject(run, "tool"), "driver");
    bool whole =
        json_set_text(driver, "name", "scant") && json_set_text(driver, "version", SCANT_VERSION);
    cJSON *list = cJSON_AddArrayToObject(driver, "rules");
    for (const struct rule *rule = rules; rule < rules + RULE_COUNT; rule++)
        whole = whole && add_rule(append_object(list), rule);
    return whole;
}

static bool add_invocation(cJSON *run, const cJSON *report)
{
    cJSON *invocation = append_object(cJSON_AddArrayToObject(run, "invocations"));
    bool whole =
        cJSON_AddBoolToObject(invocation, "executionSuccessful", !first_of(report, "incomplete"));
    cJSON *list = cJSON_AddArrayToObject(invocation, "toolExecutionNotifications");
    for (size_t i = 0; i < 2; i++) {
        EACH (note, report, i ? "notes" : "incomplete") {
            AUTO_BUFFER struct buffer text = {0};
            cJSON *item = append_object(list);
            add_inert(&text, text_of(note));
            whole = whole && set_message(item, "message", buffer_text(&text)) &&
                    json_set_text(item, "level", i ? "note" : "error");
        }
    }
    return whole;
}

int format_sarif(const cJSON *report, struct error *err)
{
    AUTO_JSON cJSON *sarif = cJSON_CreateObject();
    bool whole =
        json_set_text(sarif, "$schema", SCHEMA) && json_set_text(sarif, "version", "2.1.0");
    cJSON *run = append_object(cJSON_AddArrayToObject(sarif, "runs"));
    whole = whole && add_tool(run) && add_invocation(run, report);
    cJSON *results = cJSON_AddArrayToObject(run, "results");
    for (const cJSON *finding = first_of(report, "findings"); finding; finding = finding->next)
        whole = whole && add_result(results, finding, json_text(report, "lockfile", "."));
    return whole ? json_print(sarif, err) : fail_memory(err);
}
