/* scant door: a live run's doors, and the answers to its questions. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/order.h"
#include "cli/reach_print.h"
#include "plan/door.h"
#include "reach/history.h"
#include "record/questions.h"
#include "terminal/table.h"

#define JSON_VERSION 1

static const struct option_spec options[] = {
    {"once", NULL, "allow: let this one request through, and add no door"},
    {"host", NULL, "allow: add a door for its method on its whole host"},
    {"publish", "PORT[:GUEST_PORT]", "add: a way in, from the host's loopback"},
    {"json", NULL, "ls: print JSON"},
    {0},
};

static int door_ls(const struct record *record, const struct arguments *arguments,
                   struct error *err)
{
    AUTO_JSON cJSON *reach = reach_replay(record, err);
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    if (!reach)
        return -1;
    cJSON *questions = record_is_running(record) ? record_read_questions(record->path) : NULL;
    if (!json_set(json, "questions", questions ? questions : cJSON_CreateArray()) ||
        !json_set(json, "doors", cJSON_DetachItemFromObjectCaseSensitive(reach, "doors")) ||
        !json_set_number(json, "version", JSON_VERSION))
        return fail_memory(err);
    if (arguments_has(arguments, "json"))
        return json_print(json, err);
    reach_print_doors(cJSON_GetObjectItemCaseSensitive(json, "doors"));
    if (cJSON_GetArraySize(questions) == 0)
        return 0;
    AUTO_TABLE struct table table = {4};
    table_add_row(&table, (const char *[]){"QUESTION", "OPEN UNTIL (UTC)", "METHOD", "URL"});
    const cJSON *question;
    cJSON_ArrayForEach (question, questions) {
        char number[24], until[24], method[32];
        snprintf(number, sizeof number, "%.0f", json_number(question, "question", 0));
        snprintf(until, sizeof until, "%.19s", json_text(question, "until", ""));
        snprintf(method, sizeof method, "%s%s", json_text(question, "method", ""),
                 json_flag(question, "websocket") ? " (WebSocket)" : "");
        table_add_row(&table,
                      (const char *[]){number, until, method, json_text(question, "url", "")});
    }
    puts("");
    return table_print(&table, err);
}

/* Secrets and settings are read here, in the operator's own environment. */
static int door_add(const struct record *record, const struct arguments *arguments,
                    struct error *err)
{
    AUTO_DOOR_LIST struct door_list *list = NULL;
    AUTO_CONTROL struct control_message request = {.header.type = CONTROL_ADD_DOORS};
    AUTO_STRINGS struct strings secrets = {0};
    for (size_t i = 2; i < arguments->word_count; i++)
        if (door_list_add(&list, arguments->words[i], NULL, err) < 0)
            return -1;
    for (size_t i = 0; i < arguments->option_count; i++)
        if (door_list_publish(&list, arguments->options[i].value, err) < 0)
            return fail_within(err, "--publish");
    if (!list)
        return fail(err, "name a door to add, as for --door, or give --publish PORT");
    if (door_list_write(list, &request.words, &secrets, err) < 0)
        return -1;
    request.header.number = (uint32_t)request.words.count;
    for (size_t i = 0; i < secrets.count; i++)
        strings_add(&request.words, secrets.items[i]);
    return order_give(record, &request, err);
}

static int door_rm(const struct record *record, const struct arguments *arguments,
                   struct error *err)
{
    AUTO_CONTROL struct control_message request = {.header.type = CONTROL_REMOVE_DOOR};
    strings_add(&request.words, arguments->words[2]);
    return order_give(record, &request, err);
}

static int door_answer(const struct record *record, const struct arguments *arguments,
                       struct error *err)
{
    bool once = arguments_has(arguments, "once"), host = arguments_has(arguments, "host");
    uint64_t number = 0;
    if (once && host)
        return fail(err, "--once and --host contradict each other. Give one");
    if (arguments->word_count > 2 &&
        text_parse_count(arguments->words[2], 1, UINT32_MAX, &number, err) < 0)
        return fail_advise(err, "Name a question by its number in `scant door ls`");
    struct control_header header = {.type = CONTROL_ANSWER, .number = (uint32_t)number};
    header.flags = strcmp(arguments->words[0], "deny") == 0 ? CONTROL_DENY
                   : once                                   ? CONTROL_ALLOW_ONCE
                   : host                                   ? CONTROL_ALLOW_HOST
                                                            : CONTROL_ALLOW_DOOR;
    return order_give(record, &(struct control_message){header}, err);
}

static const struct action {
    const char *name, *usage;
    size_t words_min, words_max; /* after the action's name */
    const char *options;         /* a pattern for those that apply */
    int (*run)(const struct record *record, const struct arguments *arguments, struct error *err);
} actions[] = {
    {"ls", "[RUN] [--json]", 0, 1, "json", door_ls},
    {"add", "RUN [SPEC...] [--publish PORT]", 1, ANY_WORDS, "publish", door_add},
    {"rm", "RUN DOOR", 2, 2, "", door_rm},
    {"allow", "[RUN [QUESTION]] [--once|--host]", 0, 2, "@(once|host)", door_answer},
    {"deny", "[RUN [QUESTION]]", 0, 2, "", door_answer},
};

static int run(const struct arguments *arguments, struct error *err)
{
    const struct action *action = actions;
    while (action < actions + ARRAY_SIZE(actions) &&
           (arguments->word_count == 0 || strcmp(arguments->words[0], action->name) != 0))
        action++;
    if (action == actions + ARRAY_SIZE(actions))
        return fail(err, "`scant door` goes on with ls, add, rm, allow or deny. See its --help");
    size_t count = arguments->word_count - 1;
    bool fits = count >= action->words_min && count <= action->words_max;
    for (size_t i = 0; i < arguments->option_count; i++)
        fits =
            fits && fnmatch(action->options, arguments->options[i].spec->name, FNM_EXTMATCH) == 0;
    if (!fits)
        return fail(err, "usage: scant door %s %s", action->name, action->usage);
    AUTO_RECORD struct record record = RECORD_NONE;
    if (record_find_running(&record, arguments->words[1], err) < 0)
        return -1;
    return action->run(&record, arguments, err);
}

const struct command command_door = {
    .name = "door",
    .usage = "ls|add|rm|allow|deny ...",
    .summary = "list and change a live run's doors, and answer what it asks",
    .details = "  ls [RUN] [--json]\n"
               "      its doors, and its open questions\n"
               "  allow [RUN [QUESTION]] [--once|--host]\n"
               "      add the narrowest door that covers the request\n"
               "  deny [RUN [QUESTION]]\n"
               "  add RUN [SPEC...] [--publish PORT[:GUEST_PORT]]\n"
               "  rm RUN DOOR\n"
               "      by its number, preset, host or URL; its open connections are cut\n"
               "\n"
               "allow, deny and add are for a run that was started with --ask.",
    .options = options,
    .words_max = ANY_WORDS,
    .run = run,
};
