#include "engine/libvirt/helper.h"

#include "kvm/x86_64/arguments.h"
#include "vmm/vmm.h"

const struct domain_machine domain_machine = {"x86_64", "microvm", "rtc=on"};

void domain_kernel_arguments(const struct libvirt_config *config, struct buffer *arguments)
{
    AUTO_STRINGS struct strings unused = {0};
    if (config->uses_kvm)
        buffer_add_text(arguments, X86_64_KERNEL_ARGUMENTS);
    else
        vmm_qemu_machine(config->guest.cpus, &unused, arguments);
}
