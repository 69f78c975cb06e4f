/* The Model Context Protocol server, on stdin and stdout. It trusts neither its client nor the
 * guest: the plan comes from the person's command line, and no message can change it. */
#pragma once

#include "plan/plan.h"

/* Serves until the client goes, and then ends the VM and this process. */
_Noreturn void mcp_serve(const struct plan *plan);
