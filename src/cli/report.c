#include "cli/command.h"
#include "report/options.h"
#include "review/options.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return options_hand_over((const char *[]){REPORT_PROGRAM, NULL}, arguments, err);
}

const struct command command_report = {
    .name = "report",
    .usage = "[RUN]",
    .summary = "show what a run tried: its findings, and then the detail",
    .details = "It says most about a run of `scant audit`, or one with --watch or --decoys.",
    .options = report_options,
    .words_max = 1,
    .run = run,
};
