/* A door shares the host's network. It can connect out over IP, and cannot listen or reach a Unix
 * socket by name. Its libraries probe for calls, so others fail rather than kill it. */
#include "jail/role.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static const struct jail_rule door_rules[] = {
    /* Connections upstream, and the resolver's queries */
    ALLOW_IF("socket", 0, AF_INET),
    ALLOW_IF("socket", 0, AF_INET6),
    {"connect"},
    {"getsockname"},
    {"getpeername"},
    {"getsockopt"},
    {"setsockopt"},
    {"shutdown"},
    {"sendto"},
    {"recvfrom"},
    {"sendmmsg"},
    ALLOW_IF("ioctl", 1, FIONREAD),
    ALLOW_IF("ioctl", 1, FIONBIO),
    /* Connections to and from the guest */
    ALLOW_STREAM_PAIRS,
    {"sendmsg"},
    {"recvmsg"},
    {"accept4"},
    {"writev"},
    /* Waking threads */
    {"eventfd2"},
    {"pipe2"},
    {"sched_yield"},
    ALLOW_IF("prctl", 0, PR_SET_NAME),
    /* The CA store and the resolver's files, which are all that the jail holds */
    {"openat"},
    {"getdents64"},
    {"uname"},
    {0},
};

const struct jail_role jail_role_door = {ENOSYS,
                                         {jail_rules_basic, jail_rules_threads, door_rules}};
