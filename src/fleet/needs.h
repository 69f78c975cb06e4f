/* A task's needs, as flags in a JSON list, and their check against the policy. The operator's
 * machine and the pod both make it, since presets follow the settings of each. */
#pragma once

#include "fleet/fleet.h"
#include "plan/plan.h"

/* Each adds to a list, and refuses a need that means nothing in a pod or shows the pod's files. */
int needs_add_json(cJSON *flags, const cJSON *manifest, struct error *err);
int needs_add_file(cJSON *flags, const char *path, struct error *err);
/* Those of the command line, but for the fleet's own name and lease. */
int needs_add_given(cJSON *flags, const struct arguments *arguments, struct error *err);
/* The policy's limits, with which every task starts. */
void needs_add_inherited(cJSON *flags, const cJSON *policy);

struct needs {
    struct strings words;
    struct arguments arguments;
};

void needs_free(struct needs *needs);
#define AUTO_NEEDS __attribute__((cleanup(needs_free)))

/* Both lists, of which either may be NULL. */
int needs_parse(struct needs *needs, const cJSON *first, const cJSON *second, struct error *err);
const struct plan *needs_policy(const cJSON *settings, struct error *err);
/* All that is known of the task's reach before it runs. NULL if that is beyond the policy. */
const struct plan *needs_check(const cJSON *settings, const struct plan *policy, const cJSON *task,
                               struct error *err);
/* Fails if a guest or a door would get a file of the pod's. */
int needs_check_files(const struct plan *plan, struct error *err);
