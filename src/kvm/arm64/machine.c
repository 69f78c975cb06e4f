/* The arm64 machine: KVM's own GIC, timer and PSCI, and a PL011 serial port that only transmits. */
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "kvm/arm64/layout.h"

#define ADDRESS_BITS 40 /* KVM's default, which is above the most that --memory allows */

const uint64_t arch_first_device = FIRST_DEVICE_AT;
const unsigned arch_first_line = 0; /* counted from the first shared line */
const unsigned arch_line_base = KVM_ARM_IRQ_TYPE_SPI << KVM_ARM_IRQ_TYPE_SHIFT | 32;

/* Programs built for the host may use these. Performance counters are left out on purpose. */
static const struct {
    unsigned long capability;
    unsigned feature;
} optional_features[] = {
    {KVM_CAP_ARM_SVE, KVM_ARM_VCPU_SVE},
    {KVM_CAP_ARM_PTRAUTH_ADDRESS, KVM_ARM_VCPU_PTRAUTH_ADDRESS},
    {KVM_CAP_ARM_PTRAUTH_GENERIC, KVM_ARM_VCPU_PTRAUTH_GENERIC},
};

/* Some CPUs, such as Apple's, have fewer address bits than the default, and KVM refuses that. */
int arch_vm_type(const struct vm *vm, struct error *err)
{
    int bits = ioctl(vm->setup.kvm, KVM_CHECK_EXTENSION, KVM_CAP_ARM_VM_IPA_SIZE);
    if (bits <= 0 || bits >= ADDRESS_BITS)
        return 0;
    uint64_t room = (UINT64_C(1) << bits) - RAM_AT;
    if (vm->setup.memory_size > room)
        return fail(err, "this CPU can give a guest at most %s. Lower --memory",
                    text_size(room).text);
    return (int)KVM_VM_TYPE_ARM_IPA_SIZE(bits);
}

void arch_place_memory(struct vm *vm)
{
    vm->memory =
        (struct guest_memory){.regions = {{RAM_AT, vm->setup.memory_size, vm->ram}}, .count = 1};
}

int arch_open_vm(struct vm *vm, struct error *err)
{
    return gic_create(vm, err);
}

int arch_open_cpus(struct vm *vm, struct error *err)
{
    struct kvm_vcpu_init init;
    if (ioctl(vm->fd, KVM_ARM_PREFERRED_TARGET, &init) < 0)
        return fail_errno(err, "ask KVM for the CPU's type");
    init.features[0] |= 1u << KVM_ARM_VCPU_PSCI_0_2; /* and every later version */
    for (size_t i = 0; i < ARRAY_SIZE(optional_features); i++)
        if (ioctl(vm->fd, KVM_CHECK_EXTENSION, optional_features[i].capability) > 0)
            init.features[0] |= 1u << optional_features[i].feature;
    bool has_sve = init.features[0] >> KVM_ARM_VCPU_SVE & 1;
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        if (ioctl(vm->cpus[i].fd, KVM_ARM_VCPU_INIT, &init) < 0 ||
            (has_sve && ioctl(vm->cpus[i].fd, KVM_ARM_VCPU_FINALIZE, &(int){KVM_ARM_VCPU_SVE}) < 0))
            return fail_errno(err, "set the features of vCPU %u", i);
        /* The guest starts all but the first through PSCI. */
        init.features[0] |= 1u << KVM_ARM_VCPU_POWER_OFF;
    }
    return gic_start(vm, err);
}

/* All else reads as zero and ignores writes. In the serial port's flags, zero means ready. */
static void handle_access(const struct vcpu *cpu)
{
    struct kvm_run *run = cpu->run;
    if (!run->mmio.is_write)
        memset(run->mmio.data, 0, sizeof run->mmio.data);
    else if (run->mmio.phys_addr == SERIAL_AT)
        (void)write_full(cpu->vm->setup.console, run->mmio.data, 1);
}

const char *arch_handle_exit(struct vcpu *cpu)
{
    switch (cpu->run->exit_reason) {
    case KVM_EXIT_MMIO:
        handle_access(cpu);
        return NULL;
    case KVM_EXIT_SYSTEM_EVENT: /* PSCI's power-off or reset */
        return "";
    default:
        return "KVM gave an exit that scant does not expect";
    }
}
