/* The warden: a small process that watches the limits which must hold even while the supervisor is
 * suspended or blocked: the timeout, CPU time, the lease and the kill file. It is in a process
 * group of its own, so Ctrl-Z does not reach it, and it dies with the supervisor. */
#pragma once

#include "plan/plan.h"
#include "switch/switch.h"

#define WARDEN_NAME "scant-warden"

/* Forks, so call it before any thread starts, and after the switch holds every other process.
 * Leaves `warden->pidfd` at -1 if the plan has none of those limits. All but the kill
 * file are the family's. */
int warden_start(struct process *warden, const struct plan *plan, struct kill_switch *kill_switch,
                 const struct marker *marker, struct error *err);
/* Whether the kill file counts as there: it does unless it is certainly missing. */
bool warden_sees(const char *kill_file);
