/* A task's result in the cluster: a gzipped tar of its records in pieces, and then a head that has
 * their hashes. A head can be made only once, so a task counts once. An attempt that was stopped or
 * failed is stored in the same way under a name of its own, for its logs. */
#pragma once

#include "fleet/fleet.h"

#define RESULT_UNPACKED_MAX (UINT64_C(2) << 30)
#define RESULT_PART "part.json"

/* Those of a record's that are stored. The list ends with NULL. */
extern const char *const result_files[];
struct fleet_text result_piece_name(const struct fleet *fleet, const cJSON *head, size_t number);

/* Whether a pod has stored this task's result. A pod may not read one, but it may try to make it.
 */
bool result_exists(struct fleet *fleet, size_t task);
/* Stores every record of this state folder, and the report's `part`, which may be NULL. `head` has
 * "task", and an "error" if it is only an attempt. */
int result_store(struct fleet *fleet, cJSON *head, cJSON *part, uint64_t limit, struct error *err);

/* Adds the bytes of those of `pieces`, a list of ConfigMaps, that are the head's. */
int result_join(const struct fleet *fleet, const cJSON *head, const cJSON *pieces,
                struct buffer *packed, struct error *err);
/* Checks each log, and makes the records this user's, with no path of the pod's. The part gets the
 * name `part_name` in `folder`, unless that is NULL. */
int result_take(const struct fleet *fleet, const cJSON *head, const struct buffer *packed,
                int folder, const char *part_name, struct error *err);
