/* The operator's list of tasks. Each becomes an object with a "subject", which is its name in
 * reports, and with these where it has them: the "source" to audit or to fetch, a "command",
 * "needs", a lockfile's "line", "hash" and "problem", and "at", which is its place in the list. */
#pragma once

#include "fleet/fleet.h"

#define TASKS_FILE_MAX (256u << 20)
#define TASK_SIZE_MAX (64u << 10)

/* From the words after the action, --tasks and --lockfile. */
cJSON *tasks_read(const struct arguments *arguments, struct error *err);
