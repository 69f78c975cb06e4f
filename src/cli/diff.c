#include "cli/command.h"
#include "review/options.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return review_hand_over("diff", arguments, err);
}

const struct command command_diff = {
    .name = "diff",
    .usage = "[RUN] [[--] PATH...]",
    .summary = "show the changes that a run has staged",
    .details = "Prints a unified diff that `git apply` accepts. A line that starts with # marks "
               "each file that is held, is in conflict, or is run by a build.",
    .options = review_diff_options,
    .words_max = ANY_WORDS,
    .run = run,
};
