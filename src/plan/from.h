/* The plan that a kept snapshot stores, as the bound of each run that starts from it. */
#pragma once

#include "base/digest.h"
#include "plan/plan.h"

#define FROM_FOLDER "snapshots" /* in the state folder */
#define FROM_PLAN "plan"        /* in a snapshot's folder */

/* It holds no secret: variables lose their values, and commands for the host become digests. */
int plan_store(const struct plan *plan, int folder, struct error *err);
/* Opens a kept snapshot's folder. Fails with ENOENT if there is none of that name. */
int plan_open_from(const char *name, struct error *err);
/* Fails unless this is the very snapshot that the plan was checked against. */
int plan_confirm_from(const struct plan *plan, int folder, struct error *err);
