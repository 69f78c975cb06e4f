#include "jail/role.h"

#include <errno.h>

const struct jail_role jail_role_door = {ENOSYS, {jail_rules_basic}};
