#include "mcp/tool.h"

#include <string.h>

#include "base/memory.h"
#include "mcp/machine.h"

#define COUNT_MAX 1e12
#define PATH "A path in the VM. A relative one starts at the workspace."
#define FORK "fork", PARAMETER_TEXT, "The id of a fork to act in. Default: the VM itself."

static const struct tool tools[] = {
    {"run",
     "Run a program in the VM and wait for it. No shell reads the arguments, so there are no pipes "
     "or globs unless you run a shell that the VM has. Files and background processes last "
     "between calls. The middle of a long output is cut.",
     TOOL_RUNS,
     tool_run,
     {{"argv", PARAMETER_TEXTS, "The program and its arguments.", true},
      {"stdin", PARAMETER_TEXT, "Its input. Default: none."},
      {"cwd", PARAMETER_TEXT, "The folder to start in. Default: the workspace."},
      {"env", PARAMETER_TEXTS, "More variables, each as NAME=VALUE."},
      {"timeout", PARAMETER_COUNT, "Seconds until it is killed with all it started. Default: 120.",
       .least = 1},
      {FORK}}},
    {"read_file",
     "Read a file in the VM. A PNG, JPEG, GIF or WebP file comes as an image. A long file is cut, "
     "and the answer says where to go on.",
     TOOL_READS,
     tool_read_file,
     {{"path", PARAMETER_TEXT, PATH, true},
      {"offset", PARAMETER_COUNT, "How many lines to skip; with base64, bytes."},
      {"limit", PARAMETER_COUNT, "The most lines to read; with base64, bytes.", .least = 1},
      {"encoding", PARAMETER_ENCODING, "Use base64 for binary data. Default: text."},
      {FORK}}},
    {"write_file",
     "Create or replace a file in the VM, making any missing folders.",
     TOOL_WRITES,
     tool_write_file,
     {{"path", PARAMETER_TEXT, PATH, true},
      {"content", PARAMETER_TEXT, "All that the file is to hold.", true},
      {"encoding", PARAMETER_ENCODING, "Of the content. Default: text."},
      {FORK}}},
    {"edit_file",
     "Replace exact text in a file in the VM. It must occur once, unless replace_all is set.",
     TOOL_WRITES,
     tool_edit_file,
     {{"path", PARAMETER_TEXT, PATH, true},
      {"old_text", PARAMETER_TEXT, "The text to find, with its exact white space.", true},
      {"new_text", PARAMETER_TEXT, "What takes its place.", true},
      {"replace_all", PARAMETER_FLAG, "Replace every occurrence."},
      {FORK}}},
    {"list_files",
     "List a folder in the VM. A file is followed by its size in bytes, and a folder by a slash.",
     TOOL_READS,
     tool_list_files,
     {{"path", PARAMETER_TEXT, PATH},
      {"depth", PARAMETER_COUNT, "How many levels to list. Default: 1.", .least = 1},
      {FORK}}},
    {"search",
     "Find the lines that match a pattern in the text files under a path in the VM, as "
     "PATH:LINE:TEXT. Passes over .git and binary files.",
     TOOL_READS,
     tool_search,
     {{"pattern", PARAMETER_TEXT, "A POSIX extended regular expression; \\d, \\w, \\s, \\b work.",
       true},
      {"path", PARAMETER_TEXT, PATH},
      {"glob", PARAMETER_TEXT, "Only files that match this, such as *.py or src/*.c."},
      {"ignore_case", PARAMETER_FLAG, "Match upper and lower case alike."},
      {"fixed", PARAMETER_FLAG, "Take the pattern as plain text."},
      {FORK}}},
    {"diff",
     "Show how the workspace in the VM differs from the person's, as a unified diff. Only the "
     "person can apply the changes.",
     TOOL_READS,
     tool_diff,
     {{"stat", PARAMETER_FLAG, "List only the files, with the lines added and removed."}, {FORK}}},
    {"snapshot",
     "Save the VM as it is now, with its files and running programs, to roll back to or fork from.",
     TOOL_WRITES,
     tool_snapshot,
     {{"name", PARAMETER_TEXT, "Letters, digits, dots, dashes and underscores.", true},
      {"replace", PARAMETER_FLAG, "Remove an earlier snapshot of that name first."},
      {FORK}}},
    {"rollback",
     "Return the VM to a snapshot. All that you changed since is lost. What was sent over the "
     "network is not undone.",
     TOOL_WRITES,
     tool_rollback,
     {{"name", PARAMETER_TEXT, "Of the snapshot.", true}, {FORK}}},
    {"fork",
     "Make copies of the VM, to try several approaches side by side. Each has its own changes, "
     "which the person can apply by its id. Give that id to other tools as `fork`.",
     TOOL_WRITES,
     tool_fork,
     {{"count", PARAMETER_COUNT, "How many, up to 16. Default: 1.", .least = 1},
      {"snapshot", PARAMETER_TEXT, "Start them from this snapshot. Default: from now."},
      {FORK}}},
    {"end_fork",
     "Stop a fork that you no longer need, and its own forks. Its changes are kept for the person.",
     TOOL_WRITES,
     tool_end_fork,
     {{"fork", PARAMETER_TEXT, "Its id.", true}}},
    {"reach",
     "Describe all that the VM has: its workspace, programs, ways to the network, and limits. Only "
     "the person can widen that.",
     TOOL_READS, tool_reach},
    {"reset",
     "Destroy the VM and start a fresh one, which sees the person's workspace with none of your "
     "changes.",
     TOOL_WRITES, tool_reset},
};

static const struct {
    const char *schema, *wanted;
} types[] = {
    [PARAMETER_TEXT] = {"{\"type\":\"string\"}", "a string"},
    [PARAMETER_TEXTS] = {"{\"type\":\"array\",\"items\":{\"type\":\"string\"}}",
                         "an array of strings"},
    [PARAMETER_COUNT] = {"{\"type\":\"integer\"}", "a whole number in its range"},
    [PARAMETER_FLAG] = {"{\"type\":\"boolean\"}", "true or false"},
    [PARAMETER_ENCODING] = {"{\"type\":\"string\",\"enum\":[\"text\",\"base64\"]}",
                            "\"text\" or \"base64\""},
};

const struct tool *tool_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (strcmp(tools[i].name, name) == 0)
            return &tools[i];
    return NULL;
}

static cJSON *input_schema(const struct tool *tool)
{
    cJSON *schema = cJSON_Parse("{\"type\":\"object\",\"additionalProperties\":false}");
    cJSON *properties = cJSON_AddObjectToObject(schema, "properties");
    AUTO_STRINGS struct strings required = {0};
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        cJSON *property = cJSON_Parse(types[parameter->type].schema);
        json_set_text(property, "description", parameter->description);
        if (parameter->type == PARAMETER_COUNT)
            json_set_number(property, "minimum", parameter->least);
        json_set(properties, parameter->name, property);
        if (parameter->required)
            strings_add(&required, parameter->name);
    }
    if (required.count > 0)
        json_set_strings(schema, "required", &required);
    return schema;
}

cJSON *tool_list(void)
{
    cJSON *list = cJSON_CreateArray();
    for (const struct tool *tool = tools; list && tool < tools + ARRAY_SIZE(tools); tool++) {
        cJSON *item = cJSON_CreateObject();
        cJSON_AddItemToArray(list, item);
        json_set_text(item, "name", tool->name);
        json_set_text(item, "description", tool->description);
        json_set(item, "inputSchema", input_schema(tool));
        cJSON *hints = cJSON_AddObjectToObject(item, "annotations");
        cJSON_AddBoolToObject(hints, "readOnlyHint", tool->effect == TOOL_READS);
        cJSON_AddBoolToObject(hints, "openWorldHint",
                              tool->effect == TOOL_RUNS && machine_plan()->doors);
    }
    return list;
}

static bool fits(const struct parameter *parameter, const cJSON *value)
{
    const cJSON *item;
    switch (parameter->type) {
    case PARAMETER_TEXT:
        return cJSON_IsString(value);
    case PARAMETER_FLAG:
        return cJSON_IsBool(value);
    case PARAMETER_COUNT:
        return cJSON_IsNumber(value) && value->valuedouble >= parameter->least &&
               value->valuedouble <= COUNT_MAX &&
               value->valuedouble == (double)(uint64_t)value->valuedouble;
    case PARAMETER_ENCODING:
        return cJSON_IsString(value) && (strcmp(value->valuestring, "text") == 0 ||
                                         strcmp(value->valuestring, "base64") == 0);
    default:
        cJSON_ArrayForEach (item, value) {
            if (!cJSON_IsString(item))
                return false;
        }
        return cJSON_IsArray(value);
    }
}

/* Models often send null for what they mean to leave out. */
int tool_check(const struct tool *tool, const cJSON *arguments, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        const cJSON *value = cJSON_GetObjectItemCaseSensitive(arguments, parameter->name);
        bool given = value && !cJSON_IsNull(value);
        if (given ? !fits(parameter, value) : parameter->required)
            return fail(err, "%s needs \"%s\" to be %s. %s", tool->name, parameter->name,
                        types[parameter->type].wanted, parameter->description);
        strings_add(&names, parameter->name);
    }
    for (const cJSON *value = arguments ? arguments->child : NULL; value; value = value->next)
        if (!strings_has(&names, value->string))
            return fail(err, "%s has no parameter \"%.100s\". See its input schema", tool->name,
                        value->string);
    return 0;
}
