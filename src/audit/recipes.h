/* The fixed table of what an audit with no command does, and may reach. A subject only selects
 * among its rows. The phases themselves are in recipes.sh. */
#pragma once

#include "audit/subject.h"

#define RECIPES_FILE "recipes.sh"

struct audit_recipe {
    const char *name;
    const char *registry; /* the prefix of its packages, or NULL */
    const char *door;     /* a preset, or NULL */
    const char *marks[5]; /* any of these files selects it */
    const char *tools[5]; /* it needs the first, and takes the others if the host has them */
    bool fetches;         /* it has a phase that runs none of the subject's code, before the fork */
    const char *phases[5];
};

/* Ends with a {0} row. */
extern const struct audit_recipe audit_recipes[];
/* Ends with NULL. */
extern const char *const audit_ci_variables[];

/* `folder` has the subject's files, unless it is a package. */
bool recipe_fits(const struct audit_recipe *recipe, const struct subject *subject,
                 const char *folder);
/* Whether the phase only tries the subject out, and so has a small part of the time. */
bool recipe_phase_is_short(const char *phase);
