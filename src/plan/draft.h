/* A plan while it is being made. Only src/plan changes one. */
#pragma once

#include "plan/plan.h"

/* Fills in the defaults. */
void plan_init(struct plan *plan);
/* Sets one need from its text; `value` is "" for a need that takes none. A relative path is taken
 * from the folder `base`, or from the current one if that is NULL. */
int plan_set(struct plan *plan, const char *need, const char *value, const char *base,
             struct error *err);
/* Checks the needs against each other and settles the workspace. */
int plan_finish(struct plan *plan, struct error *err);
/* Refuses what no run could be given: patterns that match nothing, copies that cannot be made, and
 * secrets that the guest could read. */
int plan_check(const struct plan *plan, struct error *err);
/* Moves it to the heap, and leaves it empty. */
const struct plan *plan_seal(struct plan *plan, struct error *err);

/* A row of plan_options, or NULL. "manifest" is no need. */
const struct option_spec *need_named(const char *name);
bool need_is_list(const struct option_spec *spec);
bool need_is_path(const struct option_spec *spec);

/* places.c: checks where in the guest the host's folders go, and makes those paths plain. */
int plan_settle_places(struct plan *plan, struct error *err);

/* agents.c: the first sets a coding agent's needs. Once the plan is finished, the second sets its
 * files and its command. */
int plan_set_agent(struct plan *plan, const char *name, struct error *err);
int plan_finish_agent(struct plan *plan, const char *name, char *const *words, struct error *err);

/* devcontainer.c: takes what the plan's file describes, once the workspace is settled. */
int devcontainer_load(struct plan *plan, struct error *err);
cJSON *devcontainer_describe(const struct devcontainer *devcontainer);
void devcontainer_clear(struct devcontainer *devcontainer);

/* from.c: a kept snapshot's needs are the defaults, and a plan may not go beyond them. The first
 * loads them into `kept`, which starts as {0}; the others come before and after plan_finish. */
int from_begin(struct plan *plan, const char *name, struct plan *kept, struct error *err);
int from_fill_in(struct plan *plan, const struct plan *kept, struct error *err);
int from_check(struct plan *plan, struct plan *kept, struct error *err);

/* written.c: `draft` starts as {0}. */
int plan_copy(struct plan *draft, const struct plan *plan, struct error *err);
