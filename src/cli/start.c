#include <signal.h>

#include "base/memory.h"
#include "cli/command.h"
#include "cli/unattended.h"
#include "client/client.h"

static const struct option_spec options[] = {
    UNATTENDED_RESULT,
    UNATTENDED_HOOK,
    {"json", NULL, "print the run's record rather than its id"},
    {0},
};

static int run(const struct arguments *arguments, struct error *err)
{
    if (arguments_has(arguments, "apply"))
        return fail(err, "--apply waits for one command to succeed, and a started VM runs many. "
                         "Use `scant apply RUN` when you are ready");
    AUTO_SCANT_PLAN struct scant_plan *plan = library_plan_of(arguments, "json", err);
    AUTO_VM struct scant_vm *vm = plan ? scant_start(plan, SCANT_LASTING, PUBLIC(err)) : NULL;
    if (!vm)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    if (arguments_has(arguments, "json") ? json_print(vm->record.json, err) == 0
                                         : puts(scant_id(vm)) >= 0 && fflush(stdout) == 0)
        return 0;
    error_set_errno(err, "the VM was stopped, since its id could not be written");
    scant_kill(vm, NULL);
    return -1;
}

const struct command command_start = {
    .name = "start",
    .usage = "[NEEDS]",
    .summary = "leave a VM running for `scant exec`, and print its id",
    .details = "With neither --timeout nor --lease, it gets --timeout " LIBRARY_LASTING_TIMEOUT
               ". `scant kill` stops it sooner.",
    .options = options,
    .takes_needs = true,
    .run = run,
};
