/* What a run was allowed and what it used, from its log. */
#pragma once

#include "record/record.h"

/* Its plan as `scant reach --json` has it, with the doors and the timeout as they last stood. Under
 * "all_doors" are the removed ones too, each with its "uses". */
cJSON *reach_replay(const struct record *record, struct error *err);
/* The doors and budgets that would have served that run, as {"door": [SPEC...], "publish":
 * [SPEC...], "unused": [NAME...]}. */
cJSON *reach_used(const cJSON *replayed);
/* A manifest with those, and with the run's other needs but for its variables and its deadlines. */
cJSON *reach_used_manifest(const cJSON *replayed, const cJSON *used);
