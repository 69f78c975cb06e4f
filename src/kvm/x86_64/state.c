/* Saves and restores what KVM holds of an x86-64 guest. */
#include <linux/kvm_para.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "kvm/x86_64/layout.h"

#define IRQ_CHIPS 3 /* two PICs and the I/O APIC */

/* The registers that the guest kernel writes. The deadline counts in the TSC, so it comes after. */
static const uint32_t saved_msrs[] = {
    0x10,       /* TSC */
    0x3b,       /* TSC_ADJUST */
    0x48,       /* SPEC_CTRL */
    0xe1,       /* UMWAIT_CONTROL */
    0x174,      /* SYSENTER_CS */
    0x175,      /* SYSENTER_ESP */
    0x176,      /* SYSENTER_EIP */
    0x277,      /* PAT */
    0xda0,      /* XSS */
    0xc0000081, /* STAR */
    0xc0000082, /* LSTAR */
    0xc0000083, /* CSTAR */
    0xc0000084, /* SFMASK */
    0xc0000102, /* KERNEL_GS_BASE */
    0xc0000103, /* TSC_AUX */
    MSR_MISC_ENABLE,
    MSR_KVM_SYSTEM_TIME_NEW,
    MSR_KVM_ASYNC_PF_INT,
    MSR_KVM_ASYNC_PF_EN,
    MSR_KVM_STEAL_TIME,
    MSR_KVM_PV_EOI_EN,
    0x6e0, /* TSC_DEADLINE */
};

struct cpu_state {
    struct kvm_mp_state run_state;
    struct kvm_regs registers;
    struct kvm_sregs special;
    uint32_t extended[1024]; /* a struct kvm_xsave, which ends in an open array */
    struct kvm_xcrs extended_control;
    struct kvm_debugregs debug;
    struct kvm_lapic_state lapic;
    struct msr_list msrs;
    struct kvm_vcpu_events events;
};

struct machine_state {
    struct kvm_irqchip chips[IRQ_CHIPS];
    struct kvm_clock_data clock;
};

/* In the order of restoring: the APIC's mode is in the special registers, its timer must be there
 * before its deadline, and setting registers clears pending events. */
static const struct {
    unsigned long get, set;
    size_t offset;
} parts[] = {
    {KVM_GET_MP_STATE, KVM_SET_MP_STATE, offsetof(struct cpu_state, run_state)},
    {KVM_GET_REGS, KVM_SET_REGS, offsetof(struct cpu_state, registers)},
    {KVM_GET_SREGS, KVM_SET_SREGS, offsetof(struct cpu_state, special)},
    {KVM_GET_XSAVE, KVM_SET_XSAVE, offsetof(struct cpu_state, extended)},
    {KVM_GET_XCRS, KVM_SET_XCRS, offsetof(struct cpu_state, extended_control)},
    {KVM_GET_DEBUGREGS, KVM_SET_DEBUGREGS, offsetof(struct cpu_state, debug)},
    {KVM_GET_LAPIC, KVM_SET_LAPIC, offsetof(struct cpu_state, lapic)},
    {KVM_GET_MSRS, KVM_SET_MSRS, offsetof(struct cpu_state, msrs)},
    {KVM_GET_VCPU_EVENTS, KVM_SET_VCPU_EVENTS, offsetof(struct cpu_state, events)},
};

/* A list stops at the first register that this CPU lacks, so each is tried alone. */
static void list_msrs(int cpu, struct msr_list *list)
{
    _Static_assert(ARRAY_SIZE(saved_msrs) <= MSRS_MAX, "the list has room");
    for (size_t i = 0; i < ARRAY_SIZE(saved_msrs); i++) {
        struct msr_list one = {.count = 1, .entries = {{.index = saved_msrs[i]}}};
        if (ioctl(cpu, KVM_GET_MSRS, &one) == 1)
            list->entries[list->count++] = one.entries[0];
    }
}

static int transfer_cpu(const struct vcpu *cpu, struct cpu_state *state, bool saving,
                        struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        int expected = parts[i].get == KVM_GET_MSRS ? (int)state->msrs.count : 0;
        if (ioctl(cpu->fd, saving ? parts[i].get : parts[i].set, (char *)state + parts[i].offset) !=
            expected)
            return fail(err, "KVM refused part %zu of the state of vCPU %u", i, cpu->index);
    }
    return 0;
}

static int transfer_machine(const struct vm *vm, struct machine_state *state, bool saving,
                            struct error *err)
{
    for (unsigned i = 0; i < IRQ_CHIPS; i++) {
        state->chips[i].chip_id = i;
        if (ioctl(vm->fd, saving ? KVM_GET_IRQCHIP : KVM_SET_IRQCHIP, &state->chips[i]) < 0)
            return fail_errno(err, "KVM refused the interrupt controller's state");
    }
    /* With no flags, the guest's uptime goes on from where it was saved. */
    state->clock.flags = 0;
    if (ioctl(vm->fd, saving ? KVM_GET_CLOCK : KVM_SET_CLOCK, &state->clock) < 0)
        return fail_errno(err, "KVM refused the clock's state");
    return 0;
}

int arch_save(struct vm *vm, struct buffer *out, struct error *err)
{
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        struct cpu_state cpu = {0};
        list_msrs(vm->cpus[i].fd, &cpu.msrs);
        if (transfer_cpu(&vm->cpus[i], &cpu, true, err) < 0)
            return -1;
        buffer_add(out, &cpu, sizeof cpu);
    }
    struct machine_state machine = {0};
    if (transfer_machine(vm, &machine, true, err) < 0)
        return -1;
    buffer_add(out, &machine, sizeof machine);
    return 0;
}

/* Older hosts take a value within a second of the last as a wish to synchronise, and drop it. A
 * guest that booted that fast would find its counter rewound, so the last value is made a far one.
 */
static void unsettle_tsc(const struct vcpu *cpu, uint64_t wanted)
{
    struct msr_list far = {
        .count = 1, .entries = {{.index = saved_msrs[0], .data = wanted + (UINT64_C(1) << 40)}}};
    ioctl(cpu->fd, KVM_SET_MSRS, &far);
}

int arch_restore(struct vm *vm, struct span *state, struct error *err)
{
    uint64_t first_tsc = 0;
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        struct cpu_state cpu;
        if (!span_read(state, &cpu, sizeof cpu) || cpu.msrs.count > MSRS_MAX)
            return fail(err, "the state of vCPU %u is damaged", i);
        /* KVM keeps the counters in step only if they are all given the same value. */
        if (i == 0)
            unsettle_tsc(&vm->cpus[0], first_tsc = cpu.msrs.entries[0].data);
        cpu.msrs.entries[0].data = first_tsc;
        if (transfer_cpu(&vm->cpus[i], &cpu, false, err) < 0)
            return -1;
    }
    struct machine_state machine;
    if (!span_read(state, &machine, sizeof machine))
        return fail(err, "the machine's state is missing");
    return transfer_machine(vm, &machine, false, err);
}
