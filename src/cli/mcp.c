#include "mcp/mcp.h"

#include <unistd.h>

#include "cli/command.h"
#include "client/client.h"

static int run(const struct arguments *arguments, struct error *err)
{
    /* Read here as well as by the supervisor, so that a mistake shows before a client connects. */
    AUTO_PLAN struct plan plan = {0};
    if (plan_from_arguments(&plan, arguments, err) < 0)
        return -1;
    if (plan.fate == STAGE_APPLY)
        return fail(err, "--apply would let the client write your files by leaving. Leave it out, "
                         "and use `scant diff` and `scant apply`");
    AUTO_SCANT_PLAN struct scant_plan *needs = library_plan_of(arguments, NULL, err);
    if (!needs)
        return -1;
    if (isatty(STDIN_FILENO))
        say("waiting for an MCP client on stdin. Name this command in the client's settings");
    mcp_serve(needs, &plan);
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
