/* The front of `scant serve`. It has no file and no network, but for a socket that listens already.
 */
#include "jail/role.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static const struct jail_rule serve_rules[] = {
    /* Clients */
    {"accept4"},
    {"getsockname"},
    {"getsockopt"},
    {"setsockopt"},
    {"shutdown"},
    {"sendto"},
    {"recvfrom"},
    {"writev"},
    /* Calls to the keeper, and the streams of commands */
    ALLOW_STREAM_PAIRS,
    {"socketpair", 0, UINT32_MAX, AF_UNIX, 1, SOCKET_TYPE_MASK, SOCK_SEQPACKET},
    {"sendmsg"},
    {"recvmsg"},
    {"memfd_create"},
    /* Threads */
    {"eventfd2"},
    {"pipe2"},
    {"sched_yield"},
    ALLOW_IF("prctl", 0, PR_SET_NAME),
    {0},
};

const struct jail_role jail_role_serve = {ENOSYS,
                                          {jail_rules_basic, jail_rules_threads, serve_rules}};
