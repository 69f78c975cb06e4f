/* The part of scant-review that parses a guest's git objects. It reads two folders. */
#include "jail/role.h"

#include <errno.h>

static const struct jail_rule reading_rules[] = {
    {"openat"}, {"getdents64"}, {"access"}, {"faccessat"}, {"faccessat2"}, {"stat"}, {"lstat"}, {0},
};

const struct jail_role jail_role_review = {ENOSYS, {jail_rules_basic, reading_rules}};
