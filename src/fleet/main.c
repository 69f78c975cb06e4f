/* scant-fleet: `scant fleet`, for the operator and inside pods. */
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "fleet/fleet.h"
#include "fleet/objects.h"
#include "fleet/options.h"
#include "plan/plan.h"

static const struct action {
    const char *name;
    int (*run)(struct fleet *fleet, struct error *err);
    enum {
        WORDS_NONE,
        WORDS_ANY,
        WORDS_FLEET,
        WORDS_FLEET_OR_NONE
    } words;
    bool takes_needs, is_in_pod;
} actions[] = {
    {"run", fleet_run, WORDS_ANY, .takes_needs = true},
    {"ps", fleet_ps, WORDS_FLEET_OR_NONE},
    {"report", fleet_report, WORDS_FLEET},
    {"renew", fleet_renew, WORDS_FLEET},
    {"halt", fleet_halt, WORDS_FLEET_OR_NONE},
    {"resume", fleet_resume, WORDS_FLEET_OR_NONE},
    {"drill", fleet_drill, WORDS_NONE},
    {"serve", fleet_serve, WORDS_NONE, .takes_needs = true},
    {"rm", fleet_rm, WORDS_FLEET},
    {"keep", fleet_keep, WORDS_ANY, .takes_needs = true, .is_in_pod = true},
    {"task", fleet_task, WORDS_NONE, .takes_needs = true, .is_in_pod = true},
};

static int check_options(const struct action *action, const struct arguments *arguments,
                         struct error *err)
{
    char word[16];
    snprintf(word, sizeof word, " %s ", action->name);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const struct option_spec *spec = arguments->options[i].spec, *own = fleet_options;
        while (own->name && own != spec)
            own++;
        if (own->name ? own->detail && !strstr(own->detail, word) : !action->takes_needs)
            return fail(err, "`scant fleet %s` does not take --%s. Leave it out", action->name,
                        spec->name);
    }
    return 0;
}

static int read_names(struct fleet *fleet, const struct action *action, struct error *err)
{
    const struct arguments *arguments = fleet->arguments;
    const char *name =
        action->words >= WORDS_FLEET ? arguments->words[1] : arguments_value(arguments, "name");
    const char *namespace = arguments_value(arguments, "namespace");
    size_t most = action->words == WORDS_NONE ? 1 : 2;
    if (action->words != WORDS_ANY && arguments->word_count > most)
        return fail(err, "'%s' is one word too many", arguments->words[most]);
    if (!name && action->words == WORDS_FLEET)
        return fail(err, "name a fleet. `scant fleet ps` lists them");
    if (name && !kube_is_label(name, FLEET_NAME_MAX))
        return fail(err,
                    "'%s' is not a fleet's name, which has up to %d small letters, digits and "
                    "inner dashes",
                    name, FLEET_NAME_MAX);
    if (namespace && !kube_is_label(namespace, sizeof fleet->kube.namespace - 1))
        return fail(err, "'%s' is not a namespace's name", namespace);
    text_copy(fleet->name, sizeof fleet->name, name ? name : "");
    return 0;
}

static int dispatch(char **argv, struct error *err)
{
    AUTO_ARGUMENTS struct arguments arguments = {0};
    struct fleet fleet = {&arguments};
    if (arguments_parse(&arguments, argv,
                        (const struct option_spec *[]){fleet_options, plan_options, NULL}, 0,
                        err) < 0)
        return -1;
    for (const struct action *action = actions; action < actions + ARRAY_SIZE(actions); action++) {
        if (!text_same(action->name, arguments.words[0]))
            continue;
        if (check_options(action, &arguments, err) < 0 || read_names(&fleet, action, err) < 0 ||
            (!arguments_has(&arguments, "dry-run") &&
             kube_open(&fleet.kube, arguments_value(&arguments, "namespace"),
                       arguments_value(&arguments, "context"), action->is_in_pod, err) < 0))
            return -1;
        AUTO_JSON cJSON *patch = objects_pod_patch(&fleet, err);
        fleet.pod_patch = patch;
        return patch ? action->run(&fleet, err) : -1;
    }
    return fail(err, "say what to do: run, ps, report, renew, halt, resume, drill, serve or rm");
}

int main(int argc, char **argv)
{
    struct error err = {0};
    int status = dispatch(argv + (argc > 0), &err);
    if (status >= 0 && fflush(stdout) != 0)
        status = fail_errno(&err, "write to standard output");
    if (status < 0)
        say("%s", err.text);
    return status < 0 ? EXIT_REFUSED : status;
}
