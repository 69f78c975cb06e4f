/* Makes the one plan of a run from all of its sources. */
#include <string.h>

#include "base/memory.h"
#include "plan/door.h"
#include "plan/draft.h"
#include "plan/manifest.h"

static int set_pairs(struct plan *plan, const char *const *pairs, struct error *err)
{
    for (; pairs && *pairs; pairs += 2)
        if (plan_set(plan, pairs[0], pairs[1], NULL, err) < 0)
            return fail_within(err, "--%s", pairs[0]);
    return 0;
}

/* Someone who names two folders, or two kill files, may well believe that both count. */
static void warn_if_replaced(const struct arguments *arguments, const struct option_given *given)
{
    const char *last = arguments_value(arguments, given->spec->name);
    if (need_is_path(given->spec) && strcmp(last, given->value) != 0)
        say("a run has one --%s, so it takes %s and leaves out %s%s", given->spec->name, last,
            given->value,
            strcmp(given->spec->name, "workspace") == 0 ? ". --mount adds more folders" : "");
}

static int set_arguments(struct plan *plan, const struct arguments *arguments, struct error *err)
{
    const struct option_given *first = arguments->options;
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(first[i].spec->name, "manifest") == 0 &&
            manifest_load(plan, first[i].value, err) < 0)
            return -1;
    for (size_t i = 0; i < arguments->option_count; i++) {
        if (need_named(first[i].spec->name) != first[i].spec)
            continue;
        if (plan_set(plan, first[i].spec->name, first[i].value, NULL, err) < 0)
            return fail_within(err, "--%s", first[i].spec->name);
        warn_if_replaced(arguments, &first[i]);
    }
    const char *result = arguments_value(arguments, "result");
    const char *hook = arguments_value(arguments, "on-exit");
    plan->keep_output = arguments_has(arguments, "keep-output");
    plan->lasting |= arguments_has(arguments, "detach");
    if ((result && !(plan->result = strdup(result))) || (hook && !(plan->hook = strdup(hook))))
        return fail_memory(err);
    return 0;
}

/* It is read once, so that nothing applied later can change it. No secret's value is kept. */
static int load_policy(struct asking *ask, struct error *err)
{
    AUTO_PLAN_VALUES struct plan policy = {0};
    plan_init(&policy);
    if (manifest_load(&policy, ask->policy, err) < 0)
        return fail_within(err, "--ask-within");
    ask->timeout_max = policy.timeout;
    ask->allowed = take_pointer(&policy.doors);
    for (size_t i = 0; ask->allowed && i < ask->allowed->count; i++)
        explicit_bzero(ask->allowed->entries[i].secret.value, DOOR_SECRET_SIZE);
    return 0;
}

static int fill(struct plan *plan, const struct plan_sources *sources, struct error *err)
{
    AUTO_PLAN_VALUES struct plan kept = {0};
    plan_init(plan);
    plan->lasting = sources->lasting;
    plan->is_audit = sources->is_audit;
    plan->has_command = sources->command != NULL;
    if ((sources->agent && plan_set_agent(plan, sources->agent, err) < 0) ||
        set_pairs(plan, sources->defaults, err) < 0 ||
        (sources->from && from_begin(plan, sources->from, &kept, err) < 0) ||
        (sources->manifest && manifest_load(plan, sources->manifest, err) < 0) ||
        (sources->arguments && set_arguments(plan, sources->arguments, err) < 0) ||
        set_pairs(plan, sources->overrides, err) < 0)
        return -1;
    plan->no_workspace |= sources->names_workspace && !plan->workspace;
    if ((plan->from && from_fill_in(plan, &kept, err) < 0) || plan_finish(plan, err) < 0 ||
        (!sources->is_bound && plan->ask.policy && load_policy(&plan->ask, err) < 0) ||
        (plan->from && from_check(plan, &kept, err) < 0) ||
        (sources->agent && plan_finish_agent(plan, sources->agent, sources->command, err) < 0))
        return -1;
    for (char *const *word = sources->command; !sources->agent && word && *word; word++)
        strings_add(&plan->command, *word);
    if (plan->command.failed || plan->resuming.failed || plan->settings.failed)
        return fail_memory(err);
    return sources->is_bound ? 0 : plan_check(plan, err);
}

const struct plan *plan_resolve(const struct plan_sources *sources, struct error *err)
{
    AUTO_PLAN_VALUES struct plan draft = {0};
    return fill(&draft, sources, err) < 0 ? NULL : plan_seal(&draft, err);
}
