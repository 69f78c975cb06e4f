/* The requests by which the operator changes what a run may do. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "supervisor/caller.h"

#define TIMEOUT_MAX (UINT64_C(3650) * 86400 * SECOND)

/* Commands that start from now on get the doors' variables, but for those that the user has set. */
static int add_doors(struct run *run, const struct control_message *request, struct strings *said,
                     struct error *err)
{
    AUTO_STRINGS struct strings words = {0}, secrets = {0}, variables = {0};
    control_split_words(request, &words, &secrets);
    AUTO_DOOR_LIST struct door_list *list = door_list_load(&words, &secrets, err);
    if (!list || doors_add(run->doors, list, &variables, said, err) < 0)
        return -1;
    for (size_t i = 0; i < variables.count; i++) {
        char **own = run->plan->environment.items;
        while (own && *own && strncmp(*own, variables.items[i], strcspn(*own, "=") + 1) != 0)
            own++;
        if (!own || !*own)
            strings_set_variable(&run->environment, variables.items[i]);
    }
    return 0;
}

static int extend(struct run *run, uint64_t from_now, struct strings *said, struct error *err)
{
    const struct plan *plan = run->plan;
    struct family *family = run->kill_switch.family;
    uint64_t whole = clock_now() - family->started + from_now;
    if (!plan->ask.is_on)
        return fail(err, "it was started without --ask, so its timeout stands");
    if (origin_parent(&run->origin))
        return fail(err, "a fork has its family's deadline. Extend run %.*s", RECORD_SHORT_ID,
                    family->founder);
    if (!plan->timeout)
        return fail(err, "it has no timeout");
    if (from_now > TIMEOUT_MAX)
        return fail(err, "a timeout is at most %s", text_duration(TIMEOUT_MAX).text);
    if (whole <= plan->timeout + family->more_time)
        return fail(err, "it has more than %s left already. To stop it: scant kill",
                    text_duration(from_now).text);
    if (plan->ask.timeout_max && whole > plan->ask.timeout_max)
        return fail(err, "the policy %s allows it %s in all", plan->ask.policy,
                    text_duration(plan->ask.timeout_max).text);
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "timeout_seconds", (double)whole / (double)SECOND);
    if (run_log(run, "timeout_extended", fields) < 0)
        return fail(err, "the log cannot be written");
    family->more_time = whole - plan->timeout;
    strings_printf(said, "it now stops in %s", text_duration(from_now).text);
    return 0;
}

static int act(struct run *run, const struct control_message *request, struct strings *said,
               struct error *err)
{
    const struct control_header *header = &request->header;
    if (header->type == CONTROL_ADD_DOORS)
        return add_doors(run, request, said, err);
    if (header->type == CONTROL_EXTEND)
        return extend(run, header->timeout, said, err);
    if (header->type == CONTROL_ANSWER && header->flags <= CONTROL_ALLOW_HOST)
        return doors_answer(run->doors, header->number, header->flags, said, err);
    if (header->type == CONTROL_REMOVE_DOOR && request->words.count == 1)
        return doors_remove(run->doors, request->words.items[0], said, err);
    return fail(err, "the request is misshapen");
}

int widen_begin(struct caller *caller, const struct control_message *request, struct error *err)
{
    struct run *run = caller->server->run;
    AUTO_CONTROL struct control_message answer = {.header.type = CONTROL_DONE};
    int result = act(run, request, &answer.words, err);
    channel_flush(&run->channel);
    if (result == 0)
        caller_reply(caller, &answer);
    return result;
}
