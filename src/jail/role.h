/* The seccomp allow list of each role. A role's table is in role_NAME.c. The build compiles the
 * tables to BPF, so that no start pays for it, and `jail_filter_NAME` is the result. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

struct jail_filter {
    const struct sock_filter *code;
    unsigned short length;
};

extern const struct jail_filter jail_filter_vmm, jail_filter_devices, jail_filter_qemu,
    jail_filter_door, jail_filter_image, jail_filter_review, jail_filter_serve;

/* Allows a system call when (argument & mask) == value; with no mask, always. A call may have
 * several rules. One that the architecture lacks is skipped. A table ends with a {0} row. */
struct jail_rule {
    const char *call;
    unsigned argument;
    uint64_t mask, value;
    unsigned second_argument; /* a second condition of the same kind, which must hold too */
    uint64_t second_mask, second_value;
};

#define ALLOW_IF(call, argument, value)                                                            \
    {                                                                                              \
        call, argument, UINT32_MAX, value                                                          \
    }

/* Not datagram pairs: one of those can send to any Unix address, such as a file in the workspace.
 */
#define SOCKET_TYPE_MASK 0xf
#define ALLOW_STREAM_PAIRS                                                                         \
    {                                                                                              \
        "socketpair", 0, UINT32_MAX, AF_UNIX, 1, SOCKET_TYPE_MASK, SOCK_STREAM                     \
    }

struct jail_role {
    /* What other calls get. 0 kills the process, which suits code that is all ours. Libraries that
     * try a call and fall back need an errno. */
    int refusal;
    const struct jail_rule *tables[6];
};

/* What any C program needs: memory that is not executable, time, exit, and plain reads and writes.
 */
extern const struct jail_rule jail_rules_basic[];
/* Threads, but not processes. */
extern const struct jail_rule jail_rules_threads[];
/* The FUSE server and the stage. */
extern const struct jail_rule jail_rules_workspace[];
/* The KVM requests with which this architecture saves a guest. */
extern const struct jail_rule jail_rules_kvm_save[];

extern const struct jail_role jail_role_vmm, jail_role_devices, jail_role_qemu, jail_role_door,
    jail_role_image, jail_role_review, jail_role_serve;
