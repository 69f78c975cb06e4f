#include "cli/command.h"
#include "cli/order.h"

static int run(const struct arguments *arguments, struct error *err)
{
    if (arguments->word_count < 2)
        return fail(err, "name a run and one of its snapshots: scant rollback RUN NAME");
    AUTO_VM struct scant_vm *vm = order_attach(arguments->words[0], err);
    return vm ? order_tell_outcome(scant_rollback(vm, arguments->words[1], PUBLIC(err)),
                                   "the guest has booted")
              : -1;
}

const struct command command_rollback = {
    .name = "rollback",
    .usage = "RUN NAME",
    .summary = "return a run's memory, disk and stage to a snapshot",
    .details =
        "Its log and its spent budgets do not go back, and what was applied stays on the host.\n"
        "Commands that are running end with status 137.",
    .words_max = 2,
    .run = run,
};
