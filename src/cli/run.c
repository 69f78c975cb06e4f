#include "cli/command.h"
#include "cli/unattended.h"

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};
    bool planned = plan_from_arguments(&plan, arguments, err) == 0;
    return unattended_run(planned ? &plan : NULL, arguments->words, NULL, arguments, err);
}

const struct command command_run = {
    .name = "run",
    .usage = "[NEEDS] [--] COMMAND [ARG...]",
    .summary = "run one command in a new VM, then destroy the VM",
    .details =
        "The exit status is the command's own; 128+N if it died of signal N; 124 if the kill "
        "switch\n"
        "tripped (130 for SIGINT); 125 if scant failed or refused; 126 and 127 as in a shell.\n"
        "On a terminal, Ctrl-C goes to the command, and Ctrl-] three times trips the kill switch.",
    .options = unattended_options,
    .takes_needs = true,
    .options_end_at_word = 1,
    .words_max = ANY_WORDS,
    .run = run,
};
