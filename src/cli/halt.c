#include "cli/command.h"
#include "switch/switch.h"

static int run(const struct arguments *arguments, struct error *err)
{
    (void)arguments;
    int stopped = switch_halt("scant halt", err);
    if (stopped < 0)
        return -1;
    say("halted: %d %s stopped, and none will start until `scant resume`", stopped,
        stopped == 1 ? "run was" : "runs were");
    return 0;
}

const struct command command_halt = {
    .name = "halt",
    .usage = "",
    .summary = "stop every run, and refuse new ones until `scant resume`",
    .run = run,
};
