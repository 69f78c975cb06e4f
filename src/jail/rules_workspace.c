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
    {"fdatasync"},
    {"fsync"},
    {"unlinkat"},
    /* Following the host */
    {"inotify_init1"},
    {"inotify_add_watch"},
    {"timerfd_create"},
    {"timerfd_settime"},
    {0},
};
