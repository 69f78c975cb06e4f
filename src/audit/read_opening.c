/* The commands that editors, agents and git would run from a folder's files, unasked. */
#include <fnmatch.h>
#include <string.h>

#include "audit/read.h"
#include "base/memory.h"
#include "base/text.h"

#define COMMAND_MAX 16384
#define COMMAND_KEYS                                                                               \
    "@(*Command|apiKeyHelper|awsAuthRefresh|awsCredentialExport|otelHeadersHelper|run|entry)"
#define FOLDER_WORD                                                                                \
    "$?({)@(?(local|container)[wW]orkspace@(Folder|Root)|@(CLAUDE|GEMINI)_PROJECT_DIR)}"

struct reader {
    cJSON *list;
    const char *file;
};

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static void add_problem(const struct reader *reader, const char *why)
{
    struct error text;
    cJSON *item = cJSON_CreateObject();
    error_set(&text, "Not all that %.200s runs was tried: %s", reader->file, why);
    json_set_text(item, "problem", text.text);
    cJSON_AddItemToArray(reader->list, item);
}

static void add(const struct reader *reader, const char *command, bool is_script)
{
    int count = cJSON_GetArraySize(reader->list);
    if (!command[strspn(command, " \t\r\n")] || count > READ_OPENINGS_MAX)
        return;
    if (count == READ_OPENINGS_MAX || strlen(command) > COMMAND_MAX) {
        add_problem(reader, count == READ_OPENINGS_MAX ? "there are too many commands"
                                                       : "a command is too long");
        return;
    }
    cJSON *item = cJSON_CreateObject();
    json_set_text(item, "file", reader->file);
    json_set_text(item, "command", command);
    cJSON_AddBoolToObject(item, "is_script", is_script);
    cJSON_AddItemToArray(reader->list, item);
}

/* Each tool has its own word for the folder, in which the command starts. */
static void add_text(struct buffer *out, const char *text, bool is_word)
{
    AUTO_BUFFER struct buffer plain = {0};
    for (size_t size; *text; text += size) {
        char word[40];
        size = *text == '$' ? min_u64(strcspn(text, "}") + 1, strnlen(text, sizeof word - 1)) : 1;
        text_copy(word, size + 1, text);
        bool is_folder = matches(FOLDER_WORD, word);
        buffer_add(&plain, is_folder ? "." : text, 1);
        size = is_folder ? size : 1;
    }
    if (is_word)
        text_add_shell_word(out, buffer_text(&plain));
    else
        buffer_add_text(out, buffer_text(&plain));
}

static void add_words(struct buffer *out, const cJSON *words)
{
    for (const cJSON *word = cJSON_IsArray(words) ? words->child : NULL; word; word = word->next) {
        buffer_add_text(out, out->size ? " " : "");
        add_text(out, cJSON_IsString(word) ? word->valuestring : json_text(word, "value", ""),
                 true);
    }
}

/* A text is for the shell, a list is a program's words, and an object has several of those. */
static void take_command(const struct reader *reader, const cJSON *value, const cJSON *beside)
{
    AUTO_BUFFER struct buffer line = {0};
    const cJSON *item;
    cJSON_ArrayForEach (item, read_member(beside, "env")) {
        if (!matches("+([A-Za-z0-9_])", item->string) || !cJSON_IsString(item))
            continue;
        buffer_printf(&line, "%s=", item->string);
        add_text(&line, item->valuestring, true);
        buffer_add_text(&line, " ");
    }
    if (cJSON_IsString(value))
        add_text(&line, value->valuestring, false);
    add_words(&line, value);
    add_words(&line, read_member(beside, "args"));
    if (!cJSON_IsObject(value))
        add(reader, buffer_text(&line), false);
    for (item = cJSON_IsObject(value) ? value->child : NULL; item; item = item->next)
        take_command(reader, item, NULL);
}

static void take_tree(const struct reader *reader, const cJSON *tree)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, tree) {
        if (matches("command", item->string))
            take_command(reader, item, tree);
        else if (matches(COMMAND_KEYS, item->string))
            take_command(reader, item, NULL);
        else if (!matches("@(windows|osx)", item->string))
            take_tree(reader, item);
    }
}

static bool is_wanted(const cJSON *task, const cJSON *tasks)
{
    const char *label = json_text(task, "label", NULL);
    const cJSON *other, *name;
    cJSON_ArrayForEach (other, tasks) {
        if (label && text_same(label, json_text(other, "dependsOn", NULL)))
            return true;
        cJSON_ArrayForEach (name, read_member(other, "dependsOn"))
            if (label && text_same(label, cJSON_GetStringValue(name)))
                return true;
    }
    return false;
}

static bool runs_on_open(const cJSON *task)
{
    return strcasecmp(json_text(read_member(task, "runOptions"), "runOn", ""), "folderOpen") == 0;
}

static void take_tasks(const struct reader *reader, const cJSON *tasks)
{
    const cJSON *task;
    bool has_wishes = false;
    cJSON_ArrayForEach (task, tasks)
        has_wishes |= runs_on_open(task) && read_member(task, "dependsOn");
    cJSON_ArrayForEach (task, tasks) {
        AUTO_BUFFER struct buffer line = {0};
        if (!runs_on_open(task) && !(has_wishes && is_wanted(task, tasks)))
            continue;
        buffer_add_text(&line, "npm run ");
        text_add_shell_word(&line, json_text(task, "script", ""));
        if (read_member(task, "script"))
            add(reader, buffer_text(&line), false);
        take_tree(reader, task);
    }
}

static void take_json(const struct reader *reader, char *text)
{
    json_blank_extras(text);
    AUTO_JSON cJSON *json = cJSON_Parse(text);
    json_drop_shadowed(json);
    if (strstr(text, "\\u0000"))
        add_problem(reader, "a text has a NUL in it");
    const cJSON *hooks[] = {read_member(read_member(json, "husky"), "hooks"),
                            read_member(json, "simple-git-hooks"), read_member(json, "gitHooks")};
    bool is_package = matches("package.json", reader->file);
    if (!json)
        add_problem(reader, "it is not JSON in UTF-8");
    else if (matches("*/tasks.json", reader->file))
        take_tasks(reader, read_member(json, "tasks"));
    else if (matches(".huskyrc*", reader->file))
        take_command(reader, read_member(json, "hooks"), NULL);
    else if (!is_package)
        take_tree(reader, json);
    for (size_t i = 0; is_package && i < ARRAY_SIZE(hooks); i++)
        take_command(reader, hooks[i], NULL);
}

static void take_file(const struct reader *reader, char *text)
{
    struct error err;
    if (strlen(text) > READ_OPENING_SIZE_MAX) {
        add_problem(reader, "it is larger than 1 MiB");
        return;
    }
    if (!text[strspn(text, " \t\r\n")])
        return;
    if (matches("@(*.json|.huskyrc)", reader->file)) {
        take_json(reader, text);
    } else if (matches("*.y?(a)ml", reader->file)) {
        AUTO_JSON cJSON *tree = read_yaml(text, &err);
        if (!tree)
            add_problem(reader, err.text);
        take_tree(reader, tree);
    } else if (!matches("*.@(toml|sample|md|txt)", reader->file)) {
        add(reader, text, true);
    } else if (matches("*.toml", reader->file) &&
               (strstr(text, "command") || strstr(text, "notify"))) {
        add_problem(reader, "scant does not read TOML settings");
    }
}

cJSON *read_openings(char *files, size_t size)
{
    cJSON *list = cJSON_CreateArray();
    for (char *name = files, *end = files + size, *text;
         name < end && (text = strchr(name, '\0') + 1) < end;) {
        struct reader reader = {list, name};
        name = strchr(text, '\0') + 1;
        take_file(&reader, text);
    }
    return list;
}
