#include "cli/command.h"
#include "fleet/options.h"
#include "review/options.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return options_hand_over((const char *[]){FLEET_PROGRAM, NULL}, arguments, err);
}

const struct command command_fleet = {
    .name = "fleet",
    .usage = "run|ps|report|renew|halt|resume|drill|serve|rm ...",
    .summary = "run many tasks on Kubernetes, under one switch",
    .details = "  run [SUBJECT...] [NEEDS]   make a fleet of tasks, and print its name\n"
               "  ps [FLEET]                 list the fleets, or the tasks of one\n"
               "  report FLEET               fetch the results, and report on them all\n"
               "  renew FLEET                keep a fleet with a --lease going\n"
               "  halt [FLEET]               stop it, or all in the namespace, until resume\n"
               "  resume [FLEET]             lift that halt\n"
               "  drill                      halt a resisting guest on each node, and time it\n"
               "  serve [NEEDS]              run `scant serve` behind a Service\n"
               "  rm FLEET                   remove it and its results from the cluster\n\n"
               "Only run and serve take the needs below, and not those that would reach into the\n"
               "pod, such as --mount and --copy. --name and --lease are the whole fleet's.\n"
               "halt and drill exit with 1 if a pod was not confirmed dead in time.",
    .options = fleet_options,
    .takes_needs = true,
    .words_max = ANY_WORDS,
    .run = run,
};
