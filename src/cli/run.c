#include "cli/command.h"
#include "cli/launch.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return launch(&(struct plan_sources){.arguments = arguments, .command = arguments->words}, err);
}

const struct command command_run = {
    .name = "run",
    .usage = "[NEEDS] [--] COMMAND [ARG...]",
    .summary = "run one command in a new VM, then destroy the VM",
    .details =
        "The exit status is the command's own; 128+N if it died of signal N; 124 if the kill "
        "switch\n"
        "tripped (130 for SIGINT); 125 if scant failed or refused; 126 and 127 as in a shell.\n"
        "On a terminal, Ctrl-C goes to the command, and Ctrl-] three times trips the kill switch.\n"
        "Ctrl-] and then d leaves a run that has a --timeout or a --lease going.",
    .options = launch_options,
    .takes_needs = true,
    .options_end_at_word = 1,
    .words_max = ANY_WORDS,
    .run = run,
};
