#include "cli/launch.h"

#include <signal.h>
#include <stdio.h>

#include "client/client.h"
#include "supervisor/supervisor.h"
#include "terminal/streams.h"

const struct option_spec launch_options[] = {PLAN_FROM, PLAN_DETACH, PLAN_RESULT,
                                             PLAN_HOOK, PLAN_OUTPUT, {0}};

static int start_lasting(const struct plan *plan, bool as_json, struct error *err)
{
    AUTO_VM struct scant_vm *vm = client_start(plan, streams_describe().window, err);
    if (!vm)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    if (as_json ? json_print(vm->record.json, err) == 0
                : puts(scant_id(vm)) >= 0 && fflush(stdout) == 0)
        return 0;
    error_set_errno(err, "the VM was stopped, since its id could not be written");
    scant_kill(vm, NULL);
    return -1;
}

int launch(const struct plan_sources *sources, struct error *err)
{
    const struct arguments *arguments = sources->arguments;
    bool is_found = !sources->agent || plan_find_agent(sources->agent, err) == 0;
    struct plan_sources all = *sources;
    all.from = arguments_value(arguments, "from");
    AUTO_PLAN const struct plan *plan = is_found ? plan_resolve(&all, err) : NULL;
    if (plan && plan->lasting)
        return start_lasting(plan, arguments_has(arguments, "json"), err);
    /* A refusal has a result too. */
    struct ending ending;
    if (ending_begin(&ending, arguments_value(arguments, "result"), plan ? plan->hook : NULL, err) <
        0)
        return -1;
    struct supervisor_options options = {.keep_disk = -1, .may_leave = true};
    return ending_finish(&ending, plan ? supervisor_run(plan, &options, &ending.record, err) : -1,
                         err);
}
