/* QEMU has to be started from inside its jail, so this list allows execveat. Landlock limits that
 * to QEMU and its loader, and QEMU's own `-sandbox spawn=deny` takes it away before a guest runs.
 */
#include "jail/role.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

static const struct jail_rule qemu_rules[] = {
    /* Starting, and loading libraries and firmware */
    ALLOW_IF("execveat", 4, AT_EMPTY_PATH),
    {"arch_prctl"},
    {"set_tid_address"},
    {"prlimit64", 0, UINT32_MAX, 0},
    {"openat"},
    {"access"},
    {"faccessat"},
    {"faccessat2"},
    {"readlink"},
    {"readlinkat"},
    {"statx"},
    {"fstatfs"},
    {"getdents64"},
    {"getcwd"},
    {"uname"},
    {"sysinfo"},
    {"getuid"},
    {"geteuid"},
    {"getgid"},
    {"getegid"},
    {"seccomp"},
    ALLOW_IF("prctl", 0, PR_SET_NO_NEW_PRIVS),
    ALLOW_IF("prctl", 0, PR_SET_NAME),
    ALLOW_IF("prctl", 0, PR_SET_TIMERSLACK),
    /* Guest memory, and the code that the emulator generates */
    {"mmap"},
    {"mprotect"},
    {"memfd_create"},
    {"ftruncate"},
    {"fallocate"},
    {"membarrier"},
    ALLOW_IF("fcntl", 1, F_ADD_SEALS),
    /* The main loop. Its signals go to its own threads: it is alone in its PID namespace. */
    {"eventfd2"},
    {"signalfd4"},
    {"pipe2"},
    {"epoll_create1"},
    {"epoll_ctl"},
    {"epoll_wait"},
    {"epoll_pwait"},
    {"tgkill", 0, UINT32_MAX, 1},
    {"sigaltstack"},
    {"sched_yield"},
    {"readv"},
    {"writev"},
    /* The vhost-user sockets that it was given */
    {"sendmsg"},
    {"recvmsg"},
    {"getsockname"},
    {"getpeername"},
    {"getsockopt"},
    {"shutdown"},
    {0},
};

const struct jail_role jail_role_qemu = {ENOSYS,
                                         {jail_rules_basic, jail_rules_threads, qemu_rules}};
