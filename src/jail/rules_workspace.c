#include "jail/role.h"

const struct jail_rule jail_rules_workspace[] = {
    /* Finding and listing */
    {"openat2"},
    {"getdents64"},
    {"readlinkat"},
    /* Content files */
    {"preadv"},
    {"preadv2"},
    {"pwritev"},
    {"ftruncate"},
    {"fallocate"},
    {"copy_file_range"},
    {"unlinkat"},
    {0},
};
