#include "cli/command.h"
#include "review/options.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return review_hand_over("discard", arguments, err);
}

const struct command command_discard = {
    .name = "discard",
    .usage = "[RUN]",
    .summary = "drop a run's staged changes",
    .details = "The run's record and log stay.",
    .words_max = 1,
    .run = run,
};
