/* `scant agent`: `scant run`, with the needs and the settings of one coding agent filled in. */
#include "cli/command.h"
#include "cli/launch.h"

static int run(const struct arguments *arguments, struct error *err)
{
    bool is_named = arguments->words_before_dashes > 0;
    struct plan_sources sources = {.agent = is_named ? arguments->words[0] : "",
                                   .arguments = arguments,
                                   .command = arguments->words + is_named};
    return launch(&sources, err);
}

const struct command command_agent = {
    .name = "agent",
    .usage = "claude|codex|gemini [NEEDS] [-- ARG...]",
    .summary = "run a coding agent in a new VM, with its API key kept outside",
    .details = "Adds the host's installed agent, git and bash as tools, the provider's door, "
               "settings that\nturn off prompts and telemetry, --timeout " PLAN_AGENT_TIMEOUT
               " and --memory " PLAN_AGENT_MEMORY
               ".\nIt has --follow, --same-path, --identity and --history; each has a --no- form.\n"
               "With --continue RUN, it goes on with that run's conversation. Needs that you give "
               "win.\nOn a terminal, Ctrl-C goes to "
               "the agent, Ctrl-] and then d leaves it going, and\nCtrl-] three times trips the "
               "kill switch.",
    .options = launch_options,
    .takes_needs = true,
    .words_max = ANY_WORDS,
    .run = run,
};
