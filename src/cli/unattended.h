/* A foreground run with the options for when nobody watches it: a result file, and a hook. */
#pragma once

#include "plan/plan.h"

extern const struct option_spec unattended_options[];

/* Returns the exit status, or -1 if the run was refused. */
int unattended_run(const struct plan *plan, char *const *command, const struct arguments *arguments,
                   struct error *err);
