#include "cli/command.h"
#include "switch/halt.h"

static int run(const struct arguments *arguments, struct error *err)
{
    (void)arguments;
    int lifted = halt_lift(err);
    if (lifted < 0)
        return -1;
    say(lifted ? "runs may start again" : "there was no halt to lift");
    return 0;
}

const struct command command_resume = {
    .name = "resume",
    .usage = "",
    .summary = "lift a halt",
    .run = run,
};
