#include "cli/command.h"
#include "review/options.h"

static int run(const struct arguments *arguments, struct error *err)
{
    return review_hand_over("apply", arguments, err);
}

const struct command command_apply = {
    .name = "apply",
    .usage = "[RUN] [[--] PATH...]",
    .summary = "write a run's staged changes to the workspace",
    .details = "All or nothing. Files that host tools run or obey unasked are held, and files that "
               "git ignores are left behind, unless --allow names them. What is not applied stays "
               "staged. Exits with 1, having written nothing, if the host has changed one of the "
               "files since the guest saw it.",
    .options = review_apply_options,
    .words_max = ANY_WORDS,
    .run = run,
};
