#include "jail/role.h"

#include <errno.h>

const struct jail_role jail_role_review = {ENOSYS, {jail_rules_basic}};
