/* The Model Context Protocol server, on stdin and stdout. It trusts neither its client nor the
 * guest: the plan comes from the person's command line, and no message can change it. */
#pragma once

#include "plan/plan.h"
#include "scant.h"

/* Serves until the client goes, and then ends the VM and this process. `needs` and `plan` are the
 * same needs, as the library takes them and as they were read. */
_Noreturn void mcp_serve(struct scant_plan *needs, const struct plan *plan);
