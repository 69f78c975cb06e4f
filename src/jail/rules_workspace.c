#include "jail/role.h"

const struct jail_rule jail_rules_workspace[] = {
    {0},
};
