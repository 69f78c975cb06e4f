/* Manifests: the needs as a JSON file. */
#pragma once

#include "plan/plan.h"

/* Calls plan_set for each need in the file. */
int manifest_load(struct plan *plan, const char *path, struct error *err);
