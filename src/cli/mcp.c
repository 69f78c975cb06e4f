#include "mcp/mcp.h"

#include <unistd.h>

#include "cli/command.h"

static int run(const struct arguments *arguments, struct error *err)
{
    AUTO_PLAN const struct plan *plan =
        plan_resolve(&(struct plan_sources){.arguments = arguments}, err);
    if (!plan)
        return -1;
    if (plan->fate == STAGE_APPLY)
        return fail(err, "--apply would let the client write your files by leaving. Leave it out, "
                         "and use `scant diff` and `scant apply`");
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client on stdin. Name this command in the client's settings");
    mcp_serve(plan);
}

const struct command command_mcp = {
    .name = "mcp",
    .usage = "[NEEDS]",
    .summary = "serve a VM to an agent over the Model Context Protocol, on stdio",
    .details = "The VM starts at the first call that needs it, and dies when the client goes. The "
               "client can\nneither widen the needs nor apply its changes.",
    .takes_needs = true,
    .run = run,
};
