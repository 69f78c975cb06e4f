#include "cli/command.h"
#include "report/options.h"
#include "review/options.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return options_hand_over((const char *[]){REPORT_PROGRAM, "--accepting", NULL}, arguments, err);
}

const struct command command_accept = {
    .name = "accept",
    .usage = "FILE [FINGERPRINT...] --reason TEXT",
    .summary = "write an audit's findings to a file, so that --accept FILE passes over them",
    .details = "With no fingerprint, it takes all of the audit's findings.",
    .options = report_accept_options,
    .words_max = ANY_WORDS,
    .run = run,
};
