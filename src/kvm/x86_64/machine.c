/* The x86-64 machine: KVM's own APICs, no PIT, no PCI, and a serial port that only transmits. */
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/memory.h"
#include "kvm/x86_64/layout.h"

#define SERIAL_DATA 0x3f8
#define SERIAL_LINE_CONTROL 0x3fb
#define SERIAL_LINE_STATUS 0x3fd
#define SERIAL_DIVISOR_SELECTED 0x80
#define SERIAL_TRANSMITTER_EMPTY 0x60
#define FAST_STRINGS 1
#define MTRRS_ON_AND_WRITE_BACK 0x806

const uint64_t arch_first_device = FIRST_DEVICE_AT;
const unsigned arch_first_line = 5;
const unsigned arch_line_base = 0;

static struct msr_names msrs_to_save;

int arch_vm_type(const struct vm *vm, struct error *err)
{
    (void)vm;
    (void)err;
    return 0;
}

void arch_place_memory(struct vm *vm)
{
    uint64_t size = vm->setup.memory_size, low = min_u64(size, HOLE_AT);
    vm->memory = (struct guest_memory){
        .regions = {{0, low, vm->ram}, {HOLE_END, size - low, vm->ram + low}},
        .count = size > low ? 2 : 1,
    };
}

int arch_open_vm(struct vm *vm, struct error *err)
{
    /* Hiding them in CPUID does not take AMD's counters away. Hosts before 5.18 cannot do this. */
    struct kvm_enable_cap no_counters = {.cap = KVM_CAP_PMU_CAPABILITY,
                                         .args = {KVM_PMU_CAP_DISABLE}};
    ioctl(vm->fd, KVM_ENABLE_CAP, &no_counters);
    if (ioctl(vm->fd, KVM_SET_TSS_ADDR, TSS_AT) < 0 || ioctl(vm->fd, KVM_CREATE_IRQCHIP, 0) < 0)
        return fail_errno(err, "create the interrupt controller");
    return 0;
}

int arch_open_cpus(struct vm *vm, struct error *err)
{
    struct cpuid_list supported = {.count = CPUID_ENTRIES_MAX}, shown;
    struct msr_names offered = {.count = MSR_NAMES_MAX};
    struct msr_list as_firmware_leaves = {
        .count = 2,
        .entries = {{.index = MSR_MISC_ENABLE, .data = FAST_STRINGS},
                    {.index = MSR_MTRR_DEFAULT_TYPE, .data = MTRRS_ON_AND_WRITE_BACK}},
    };
    if (ioctl(vm->setup.kvm, KVM_GET_SUPPORTED_CPUID, &supported) < 0 ||
        ioctl(vm->setup.kvm, KVM_GET_MSR_INDEX_LIST, &offered) < 0)
        return fail_errno(err, "ask KVM for the CPU's features");
    policy_msrs_to_save(&offered, &msrs_to_save);
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        policy_cpuid(&supported, i, vm->setup.cpu_count, &shown);
        if (ioctl(vm->cpus[i].fd, KVM_SET_CPUID2, &shown) < 0 ||
            ioctl(vm->cpus[i].fd, KVM_SET_MSRS, &as_firmware_leaves) < 0)
            return fail_errno(err, "set the features of vCPU %u", i);
    }
    return 0;
}

const struct msr_names *machine_msrs_to_save(void)
{
    return &msrs_to_save;
}

/* Other ports read as an empty bus does, and ignore writes. */
static void handle_port(const struct vcpu *cpu)
{
    static atomic_uchar line_control;
    const struct kvm_run *run = cpu->run;
    uint8_t *data = (uint8_t *)cpu->run + run->io.data_offset;
    if (run->io.direction == KVM_EXIT_IO_IN) {
        uint8_t value = run->io.port == SERIAL_LINE_STATUS    ? SERIAL_TRANSMITTER_EMPTY
                        : run->io.port == SERIAL_LINE_CONTROL ? line_control
                                                              : 0xff;
        memset(data, value, (size_t)run->io.size * run->io.count);
    } else if (run->io.port == SERIAL_LINE_CONTROL) {
        line_control = *data;
    } else if (run->io.port == SERIAL_DATA && !(line_control & SERIAL_DIVISOR_SELECTED)) {
        (void)write_full(cpu->vm->setup.console, data, 1);
    }
}

const char *arch_handle_exit(struct vcpu *cpu)
{
    switch (cpu->run->exit_reason) {
    case KVM_EXIT_IO:
        handle_port(cpu);
        return NULL;
    case KVM_EXIT_MMIO:
        memset(cpu->run->mmio.data, 0xff, sizeof cpu->run->mmio.data);
        return NULL;
    case KVM_EXIT_SHUTDOWN:
    case KVM_EXIT_SYSTEM_EVENT:
        return "";
    case KVM_EXIT_INTERNAL_ERROR:
        return "KVM could not emulate one of its instructions";
    default:
        return "KVM gave an exit that scant does not expect";
    }
}
