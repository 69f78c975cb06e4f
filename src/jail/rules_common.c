#include "jail/role.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

const struct jail_rule jail_rules_basic[] = {
    {"read"},
    {"write"},
    {"pread64"},
    {"pwrite64"},
    {"lseek"},
    {"close"},
    {"fstat"},
    {"newfstatat"},
    {"poll"},
    {"ppoll"},
    ALLOW_IF("fcntl", 1, F_GETFL),
    ALLOW_IF("fcntl", 1, F_SETFL),
    ALLOW_IF("fcntl", 1, F_GETFD),
    ALLOW_IF("fcntl", 1, F_SETFD),
    ALLOW_IF("fcntl", 1, F_DUPFD_CLOEXEC),
    {"brk"},
    {"mmap", 2, PROT_EXEC, 0},
    {"mprotect", 2, PROT_EXEC, 0},
    {"munmap"},
    {"mremap"},
    {"madvise"},
    {"futex"},
    {"getrandom"},
    {"clock_gettime"},
    {"clock_nanosleep"},
    {"gettimeofday"},
    {"getpid"},
    {"gettid"},
    {"rt_sigprocmask"},
    {"rt_sigreturn"},
    {"restart_syscall"},
    {"exit"},
    {"exit_group"},
    {0},
};

const struct jail_rule jail_rules_threads[] = {
    {"clone", 0, CLONE_THREAD | NAMESPACE_FLAGS, CLONE_THREAD},
    {"set_robust_list"},
    {"rseq"},
    {"rt_sigaction"},
    {"sched_getaffinity"},
    {0},
};
