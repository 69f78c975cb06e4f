#include "jail/role.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>

const struct jail_rule jail_rules_kvm_save[] = {
    ALLOW_IF("tgkill", 0, 1), /* to its own vCPU threads */
    ALLOW_IF("ioctl", 1, KVM_GET_MP_STATE),
    ALLOW_IF("ioctl", 1, KVM_GET_REGS),
    ALLOW_IF("ioctl", 1, KVM_GET_SREGS),
    ALLOW_IF("ioctl", 1, KVM_GET_XSAVE),
    ALLOW_IF("ioctl", 1, KVM_GET_XCRS),
    ALLOW_IF("ioctl", 1, KVM_GET_DEBUGREGS),
    ALLOW_IF("ioctl", 1, KVM_GET_LAPIC),
    ALLOW_IF("ioctl", 1, KVM_GET_MSRS),
    ALLOW_IF("ioctl", 1, KVM_GET_VCPU_EVENTS),
    ALLOW_IF("ioctl", 1, KVM_GET_IRQCHIP),
    ALLOW_IF("ioctl", 1, KVM_GET_CLOCK),
    {0},
};
