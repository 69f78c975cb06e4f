/* Advice for a workspace whose git repository lies outside it, where the guest cannot see it. */
#pragma once

#include "plan/plan.h"
#include "stage/tracked.h"

/* Says in one line what to pass so that git works, if the guest may have git and it would not. */
void workspace_advise_git(const struct plan *plan, const struct repository_place *repository);
