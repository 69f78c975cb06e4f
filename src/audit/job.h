/* The audit of one subject by recipes: a run, and a fork of it that is as in CI. */
#pragma once

#include "audit/subject.h"
#include "plan/plan.h"

#define AUDIT_TIMEOUT "10m"

struct job {
    const struct arguments *needs; /* the user's */
    const char *project;           /* an empty project, in which packages are installed */
    const char *subject, *hash;    /* the second may be NULL */
    bool is_alone;                 /* so that a subject which cannot be had is an error */
    const struct plan *policy;     /* whose doors bound those of the recipes; or NULL */
};

/* With more defaults and overrides, as pairs that end with NULL. `command` may be NULL. */
const struct plan *job_plan(const struct arguments *needs, const char *const *defaults,
                            const char *const *overrides, char *const *command, struct error *err);
/* The same with the subject's files for a workspace. */
const struct plan *job_plan_in(const struct subject *subject, const struct arguments *needs,
                               char *const *command, struct error *err);
/* Returns the subject's part of the report: its "reports", "recipes", "package", "package_version"
 * and "incomplete". Fails only for what would stop any other subject too. */
cJSON *job_run(const struct job *job, struct error *err);
