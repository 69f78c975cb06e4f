/* scant-vmm has two roles: "vmm" on the kvm engine, and "devices" when it serves QEMU. */
#include "jail/role.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

static const struct jail_rule device_rules[] = {
    /* The event loops */
    {"epoll_ctl"},
    {"epoll_wait"},
    {"epoll_pwait"},
    {"eventfd2"},
    /* The disk, and opening the workspace and the stage inside the jail */
    {"preadv"},
    {"openat"},
    /* The disk's next key, after a snapshot */
    {"mlock"},
    /* vsock connections, and messages to the supervisor and to QEMU */
    ALLOW_STREAM_PAIRS,
    {"sendmsg"},
    {"recvmsg"},
    {"sendto"},
    {"shutdown"},
    {0},
};

/* The VM is made before this table holds, so only running, interrupting and saving it are left. */
static const struct jail_rule kvm_rules[] = {
    ALLOW_IF("ioctl", 1, KVM_RUN),
    ALLOW_IF("ioctl", 1, KVM_IRQ_LINE),
    {0},
};

const struct jail_role jail_role_devices = {
    0, {jail_rules_basic, jail_rules_threads, jail_rules_workspace, device_rules}};

const struct jail_role jail_role_vmm = {0,
                                        {jail_rules_basic, jail_rules_threads, jail_rules_workspace,
                                         device_rules, kvm_rules, jail_rules_kvm_save}};
