/* What `run`, `agent` and `start` do with their sources of a plan. */
#pragma once

#include "plan/plan.h"

/* The options of a run with a command of its own. */
extern const struct option_spec launch_options[];

/* Runs it here, or if it is lasting starts it and prints its id. Returns the exit status, or -1. */
int launch(const struct plan_sources *sources, struct error *err);
