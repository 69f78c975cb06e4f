#include "jail/role.h"

#include <linux/kvm.h>
#include <sys/ioctl.h>

const struct jail_rule jail_rules_kvm_save[] = {
    ALLOW_IF("tgkill", 0, 1), /* to its own vCPU threads */
    ALLOW_IF("ioctl", 1, KVM_GET_MP_STATE),
    ALLOW_IF("ioctl", 1, KVM_GET_VCPU_EVENTS),
    ALLOW_IF("ioctl", 1, KVM_GET_REG_LIST),
    ALLOW_IF("ioctl", 1, KVM_GET_ONE_REG),
    ALLOW_IF("ioctl", 1, KVM_GET_DEVICE_ATTR),
    {0},
};
