/* What recipes, package managers and their scripts did, and what kept them from it. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "decoy/decoy.h"
#include "guest_watch.h"
#include "report/draft.h"
#include "report/options.h"
#include "stage/glob.h"

#define TOOLS_MAX 10000
#define SLEEP_REPORTED 60 /* seconds */

static const char *argument(const cJSON *event, int number)
{
    const char *word = cJSON_GetStringValue(cJSON_GetArrayItem(member(event, "arguments"), number));
    return word ? word : "";
}

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

bool phases_is_tool(struct draft *draft, uint32_t program, const char *family)
{
    return draft_memo(draft, false, "tool %s %u", family, program);
}

/* What a package manager's child was started to do, if that is a package's own code; or NULL. */
static const char *script_of(struct draft *draft, const cJSON *event)
{
    uint32_t parent = (uint32_t)json_number(event, "parent", 0);
    if (phases_is_tool(draft, parent, "npm"))
        return strcmp(argument(event, 1), "-c") == 0 ? argument(event, 2) : NULL;
    if (!phases_is_tool(draft, parent, "pip"))
        return matches("*/build-script-*", argument(event, 0)) ? "build.rs" : NULL;
    if (matches("*/_in_process.py", argument(event, 1)))
        return argument(event, 2);
    return strstr(argument(event, 2), "setup.py") || strstr(argument(event, 3), "setup.py")
               ? "setup.py"
               : NULL;
}

static void on_program(struct draft *draft, const cJSON *event)
{
    const char *tool = decoy_installed_tool(json_text(event, "path", ""), argument(event, 1));
    const char *family = !tool                                                     ? NULL
                         : matches("@(npm|npx|yarn|pnpm)?(-cli)?(.js|.cjs)", tool) ? "npm"
                         : matches("pip*([0-9.])", tool)                           ? "pip"
                                                                                   : NULL;
    if (family && draft->tools++ < TOOLS_MAX)
        draft_memo(draft, true, "tool %s %u", family, program_of(event));
    const char *script = script_of(draft, event);
    cJSON *row = script ? draft_add_row(draft, "scripts", program_of(event)) : NULL;
    draft_copy(draft, row, event, (const char *[]){"folder", NULL});
    if (row)
        json_set(row, "command", draft_text(script, REPORT_TEXT_MAX));
}

/* A recipe's phase is `sh -s RECIPE_MARK RECIPE PHASE ARGUMENT...`. */
static void on_command(struct draft *draft, const cJSON *event)
{
    const char *file = argument(event, 5), *command = argument(event, 6);
    if (strcmp(argument(event, 2), RECIPE_MARK) != 0)
        return;
    bool opens = strcmp(argument(event, 3), RECIPE_OPENING) == 0;
    AUTO_BUFFER struct buffer act = {0}, title = {0};
    if (opens) {
        buffer_printf(&act, "%s: %s", file, command);
        findings_add(draft,
                     (struct sighting){RULE_RUNS_ON_OPEN, LEVEL_LOW, true, 0, file, .file = file,
                                       .act = buffer_text(&act)},
                     "%s", command);
    }
    if (opens)
        buffer_printf(&title, "A command in %.200s", file);
    else
        buffer_printf(&title, "The %s recipe's %s phase", argument(event, 3), argument(event, 4));
    struct memo *memo = draft_memo(draft, true, "phase %.0f", json_number(event, "command", 0));
    cJSON *row = memo ? memo->row = draft_add_row(draft, "phases", 0) : NULL;
    json_set_text(row, "phase", buffer_text(&title));
}

static void on_exit_of_command(struct draft *draft, const cJSON *event)
{
    const struct memo *memo =
        draft_memo(draft, false, "phase %.0f", json_number(event, "command", 0));
    double status = json_number(event, "status", 0);
    if (memo)
        json_set_number(memo->row, "status", status);
    if (memo && status != 0)
        draft_incomplete(draft, "%s failed with status %.0f", json_text(memo->row, "phase", ""),
                         status);
}

/* pip runs these only to describe the machine to an index. */
static void on_missing(struct draft *draft, const cJSON *event)
{
    const char *path = json_text(event, "name", "");
    bool is_name = !strchr(path, '/') || text_starts_with(path, GUEST_MISSING_FOLDER "/");
    const char *name = is_name ? path_last_name(path) : path;
    if (phases_is_tool(draft, program_of(event), "pip") && matches("@(lsb_release|rustc)", name))
        return;
    draft_incomplete(
        draft,
        is_name ? "The program %.200s was wanted, and the guest lacks it. Add it with --tool"
                : "The program %.200s could not be run",
        name);
}

static void on_sleep(struct draft *draft, const cJSON *event)
{
    uint64_t seconds = (uint64_t)json_number(event, "seconds", 0);
    if (seconds >= SLEEP_REPORTED)
        findings_add(draft,
                     (struct sighting){RULE_LONG_SLEEP, LEVEL_MEDIUM, false, program_of(event), ""},
                     "a wait of about %s", text_duration(seconds / 10 * 10 * SECOND).text);
}

static void on_survivor(struct draft *draft, const cJSON *event)
{
    bool was_killed = json_number(event, "killed", 0) != 0;
    findings_add(draft,
                 (struct sighting){RULE_LEFT_RUNNING, LEVEL_MEDIUM, false, program_of(event), ""},
                 was_killed ? "it had to be killed" : "it ran on after its command had ended");
    if (was_killed)
        draft_incomplete(draft, "A program that was left running had not ended, and was killed");
}

void phases_take(struct draft *draft, const cJSON *event)
{
    static const struct {
        const char *name;
        void (*take)(struct draft *draft, const cJSON *event);
    } handlers[] = {
        {"program", on_program},         {"command", on_command},     {"exit", on_exit_of_command},
        {"program_missing", on_missing}, {"sleep_skipped", on_sleep}, {"survivor", on_survivor},
    };
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++)
        if (member_is(event, "event", handlers[i].name))
            handlers[i].take(draft, event);
}
