#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/order.h"
#include "switch/switch.h"

static const struct option_spec options[] = {
    {"count", "N", "how many (default: 1)"},
    {"from", "NAME", "start them from this snapshot of the run's, and not from now"},
    {0},
};

static int run(const struct arguments *arguments, struct error *err)
{
    struct scant_vm *forks[FAMILY_FORKS_MAX] = {0};
    const char *wanted = arguments_value(arguments, "count");
    uint64_t count = 1;
    if (wanted && text_parse_count(wanted, 1, FAMILY_FORKS_MAX, &count, err) < 0)
        return fail_within(err, "--count");
    AUTO_VM struct scant_vm *vm = order_attach(arguments->words[0], err);
    int outcome = vm ? client_fork(vm, arguments_value(arguments, "from"), true, STDERR_FILENO,
                                   forks, count, err)
                     : -1;
    if (order_tell_outcome(outcome, "each fork has booted") < 0)
        return -1;
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < count; i++)
        puts(scant_id(forks[i]));
    int result =
        fflush(stdout) == 0
            ? 0
            : fail_errno(err, "the forks were stopped, since their ids could not be written");
    for (size_t i = 0; i < count; i++) {
        if (result < 0)
            scant_kill(forks[i], NULL);
        scant_close(forks[i]);
    }
    return result;
}

const struct command command_fork = {
    .name = "fork",
    .usage = "[RUN] [--count N] [--from NAME]",
    .summary = "copy a live run, with its programs, disk and stage, and print each copy's id",
    .details =
        "Each fork is a run of its own, for `scant exec`, `diff` and `apply`. It shares its\n"
        "family's budgets and deadline, and ends when its parent does.",
    .options = options,
    .words_max = 1,
    .run = run,
};
