#include "cli/command.h"
#include "cli/launch.h"

static const struct option_spec options[] = {
    PLAN_FROM, PLAN_RESULT, PLAN_HOOK, {"json", NULL, "print the run's record rather than its id"},
    {0},
};

static int run(const struct arguments *arguments, struct error *err)
{
    if (arguments_has(arguments, "apply"))
        return fail(err, "--apply waits for one command to succeed, and a started VM runs many. "
                         "Use `scant apply RUN` when you are ready");
    return launch(&(struct plan_sources){.arguments = arguments, .lasting = true}, err);
}

const struct command command_start = {
    .name = "start",
    .usage = "[NEEDS]",
    .summary = "leave a VM running for `scant exec`, and print its id",
    .details = "With neither --timeout nor --lease, it gets --timeout " PLAN_LASTING_TIMEOUT
               ". `scant kill` stops it sooner.",
    .options = options,
    .takes_needs = true,
    .run = run,
};
