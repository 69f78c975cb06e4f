#include "fleet/tasks.h"

#include <fnmatch.h>
#include <stdio.h>

#include "audit/subject.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/needs.h"
#include "plan/manifest_text.h"

#define GAPS " \t\r\n"
#define NAME_SHOWN 200

static int set_source(cJSON *task, const char *text, struct error *err)
{
    struct subject subject;
    if (fnmatch("@(npm|pypi|crates|git):*", text, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
        return fail(
            err,
            "a pod cannot fetch '%s'. Write npm:NAME, pypi:NAME, crates:NAME or git:URL, or "
            "a JSON object with a command",
            text);
    if (subject_parse(&subject, text, err) < 0)
        return -1;
    return json_set_text(task, "source", text) && json_set_text(task, "subject", text)
               ? 0
               : fail_memory(err);
}

static int set_command(cJSON *task, const cJSON *command, struct error *err)
{
    bool is_list = cJSON_IsArray(command) && command->child;
    for (const cJSON *word = is_list ? command->child : NULL; word; word = word->next)
        is_list = is_list && cJSON_IsString(word);
    if (is_list)
        json_set(task, "command", cJSON_Duplicate(command, true));
    else if (cJSON_IsString(command) && *command->valuestring)
        json_set_words(task, "command", (char *[]){"sh", "-c", command->valuestring, NULL});
    else
        return fail(err, "\"command\" must be a list of strings, or a line for the shell");
    return 0;
}

static int check_keys(const cJSON *given, struct error *err)
{
    for (const cJSON *item = given->child; item; item = item->next) {
        bool is_text = fnmatch("@(name|subject|repository)", item->string, FNM_EXTMATCH) == 0;
        if (!is_text && fnmatch("@(command|needs)", item->string, FNM_EXTMATCH) != 0)
            return fail(
                err,
                "unknown key \"%s\". A task has a name, a subject or a repository, a command "
                "and needs",
                item->string);
        if (member(given, item->string) != item)
            return fail(err, "\"%s\" is given twice. Keep one", item->string);
        if (is_text && !cJSON_IsNull(item) &&
            (!cJSON_IsString(item) || !*item->valuestring ||
             (*item->string == 'n' && strlen(item->valuestring) > NAME_SHOWN)))
            return fail(err, "\"%s\" must be a string, and a name one of up to %d bytes",
                        item->string, NAME_SHOWN);
    }
    return 0;
}

/* A table that was exported has null for what a row lacks. */
static const cJSON *given_member(const cJSON *given, const char *key)
{
    return cJSON_IsNull(member(given, key)) ? NULL : member(given, key);
}

static int read_object(cJSON *task, const cJSON *given, size_t number, struct error *err)
{
    const char *subject = json_text(given, "subject", NULL),
               *repository = json_text(given, "repository", NULL);
    const cJSON *command = given_member(given, "command"), *needs = given_member(given, "needs");
    AUTO_BUFFER struct buffer source = {0}, name = {0};
    if (check_keys(given, err) < 0)
        return -1;
    if (subject ? repository || command : !repository && !command)
        return fail(err, "give a task a subject to audit, or else a repository, a command or both");
    if (subject || repository)
        buffer_printf(&source, "%s%s",
                      subject || text_starts_with(repository, "git:") ? "" : "git:",
                      subject ? subject : repository);
    if ((source.data && set_source(task, source.data, err) < 0) ||
        (command && set_command(task, command, err) < 0) ||
        (needs && needs_add_json(cJSON_AddArrayToObject(task, "needs"), needs, err) < 0))
        return -1;
    buffer_printf(&name, "task %zu", number);
    if (command || json_text(given, "name", NULL))
        json_set_text(task, "subject", json_text(given, "name", buffer_text(&name)));
    return 0;
}

/* An object may take several lines. Moves `at` past the task, or to the fault. */
static int read_task(cJSON *task, const char **at, size_t number, struct error *err)
{
    const char *end = *at + strcspn(*at, "\r\n");
    if (**at == '[')
        return fail(err, "tasks are not in a list, but one after another. jq '.[]' makes them so");
    if (**at == '{') {
        AUTO_JSON cJSON *given = cJSON_ParseWithOpts(*at, &end, false);
        if (!given) {
            *at = end;
            return fail(err, "this is not valid JSON");
        }
        if (read_object(task, given, number, err) < 0)
            return -1;
    } else {
        AUTO_FREE char *line = strndup(*at, (size_t)(end - *at));
        if (!line)
            return fail_memory(err);
        size_t length = strcspn(line, "#");
        length = length > 0 && strchr(GAPS, line[length - 1]) ? length : strlen(line);
        while (length > 0 && strchr(GAPS, line[length - 1]))
            length--;
        line[length] = '\0';
        if (set_source(task, line, err) < 0)
            return -1;
    }
    *at = end;
    return 0;
}

static int read_file(cJSON *tasks, const char *path, struct error *err)
{
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    if (manifest_text_read(&file, strcmp(path, "-") == 0 ? "/dev/stdin" : path, TASKS_FILE_MAX,
                           err) < 0)
        return -1;
    size_t number = (size_t)cJSON_GetArraySize(tasks), line = 1;
    const char *at = buffer_text(&file.text), *counted = at;
    while (*(at += strspn(at, GAPS)) && number <= FLEET_TASKS_MAX) {
        if (*at == '#') {
            at += strcspn(at, "\r\n");
            continue;
        }
        for (; counted < at; counted++)
            line += *counted == '\n' || (*counted == '\r' && counted[1] != '\n');
        AUTO_BUFFER struct buffer place = {0};
        cJSON *task = cJSON_CreateObject();
        buffer_printf(&place, "%s:%zu", path, line);
        if (!cJSON_AddItemToArray(tasks, task) || !json_set_text(task, "at", place.data))
            return fail_memory(err);
        if (read_task(task, &at, number++, err) < 0)
            return manifest_text_blame(&file, at, err);
    }
    return 0;
}

static bool is_repeated(const cJSON *task, const cJSON *first)
{
    return !member(task, "command") && !member(first, "command") && !member(task, "needs") &&
           !member(first, "needs") && member_is(task, "source", json_text(first, "source", "")) &&
           member_is(task, "hash", json_text(first, "hash", ""));
}

/* Reports tell tasks by their names. A subject that is listed twice is audited once. */
static int drop_repeats(cJSON *tasks, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    cJSON *next, *task;
    cJSON_ArrayForEach (task, tasks)
        strings_add(&names, json_text(task, "subject", ""));
    strings_sort(&names);
    AUTO_FREE const cJSON **firsts = calloc(names.count + 1, sizeof(cJSON *));
    if (!firsts || names.failed)
        return fail_memory(err);
    for (task = tasks->child; task; task = next) {
        const char *name = json_text(task, "subject", "");
        const cJSON **first = &firsts[strings_first_from(&names, name)];
        next = task->next;
        if (!*first)
            *first = task;
        else if (is_repeated(task, *first))
            cJSON_Delete(cJSON_DetachItemViaPointer(tasks, task));
        else if (!member(task, "line"))
            return fail(err, "%s: two tasks are called %s. Give each a \"name\" of its own",
                        json_text(task, "at", "the command line"), name);
    }
    return 0;
}

cJSON *tasks_read(const struct arguments *arguments, struct error *err)
{
    const char *lockfile = arguments_value(arguments, "lockfile"),
               *since = arguments_value(arguments, "since");
    if (since && !lockfile) {
        error_set(err, "--since compares two lockfiles. Name the new one with --lockfile");
        return NULL;
    }
    AUTO_JSON cJSON *tasks =
        lockfile ? subjects_of_lockfile(lockfile, since, err) : cJSON_CreateArray();
    cJSON *task;
    if (!tasks)
        return NULL;
    cJSON_ArrayForEach (task, tasks)
        json_set_text(task, "source", json_text(task, "subject", ""));
    for (size_t i = 1; i < arguments->word_count; i++) {
        cJSON_AddItemToArray(tasks, task = cJSON_CreateObject());
        if (set_source(task, arguments->words[i], err) < 0)
            return NULL;
    }
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].spec->name, "tasks") == 0 &&
            read_file(tasks, arguments->options[i].value, err) < 0)
            return NULL;
    if (!tasks->child)
        error_set(err, "there is no task. Name subjects, or give --tasks or --lockfile");
    else if (cJSON_GetArraySize(tasks) > FLEET_TASKS_MAX)
        error_set(err, "a fleet has at most %d tasks. Make several", FLEET_TASKS_MAX);
    else if (drop_repeats(tasks, err) == 0)
        return take_pointer(&tasks);
    return NULL;
}
