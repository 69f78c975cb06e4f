/* Judging a plan without running it: what its doors could lead on to, and whether it stays within
 * another. */
#pragma once

#include "plan/door.h"
#include "plan/plan.h"

/* Adds {"kind", "door" or "path", "text"} to an array. `door` counts from 1, and is 0 for none. */
bool reach_warn(cJSON *warnings, const char *kind, size_t door, const char *path, const char *text);
bool reach_warn_of_doors(cJSON *warnings, const struct plan *plan);
/* Adds a fingerprint, or null, to each credential in plan_describe's doors. */
bool reach_add_fingerprints(cJSON *doors, const struct plan *plan);

/* Adds a sentence for each way in which `needs` goes beyond `allowed`. Where that cannot be
 * decided, as between different patterns, it counts as beyond. */
void reach_excesses(struct strings *out, const struct plan *needs, const struct plan *allowed);

/* The same for only their doors. */
void reach_door_excesses(struct strings *out, const struct door_list *needs,
                         const struct door_list *allowed);

/* The same for a policy of --ask-within, as it was read now and once before. */
void reach_policy_excesses(struct strings *out, const struct asking *now,
                           const struct asking *then);

/* A door answers to the narrowest allowed door that covers it, as its requests would; or NULL. */
const struct door_entry *reach_find_cover(const struct door_list *allowed, const struct door *door);
/* Fails unless the door is allowed. Otherwise takes its budgets from those that its cover has left.
 */
int reach_take_door(const struct door_list *allowed, struct door_budget left[DOORS_MAX],
                    const struct door_entry *entry, struct error *err);
