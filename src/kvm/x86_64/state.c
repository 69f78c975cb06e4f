/* Saves and restores what KVM holds of an x86-64 guest. */
#include <sys/ioctl.h>

#include "base/memory.h"
#include "kvm/x86_64/layout.h"

#define IRQ_CHIPS 3 /* two PICs and the I/O APIC */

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
#define PART(name, field)                                                                          \
    {                                                                                              \
#name, KVM_GET_##name, KVM_SET_##name, offsetof(struct cpu_state, field)                   \
    }
static const struct part {
    const char *name;
    unsigned long get, set;
    size_t offset;
} parts[] = {
    PART(MP_STATE, run_state),    PART(REGS, registers),
    PART(SREGS, special),         PART(XSAVE, extended),
    PART(XCRS, extended_control), PART(DEBUGREGS, debug),
    PART(LAPIC, lapic),           PART(MSRS, msrs),
    PART(VCPU_EVENTS, events),
};

/* A list stops at the first register that this vCPU lacks, so each is tried alone. */
static int list_msrs(const struct vcpu *cpu, struct msr_list *list, struct error *err)
{
    const struct msr_names *wanted = machine_msrs_to_save();
    for (uint32_t i = 0; i < wanted->count; i++) {
        struct msr_list one = {.count = 1, .entries = {{.index = wanted->indices[i]}}};
        if (ioctl(cpu->fd, KVM_GET_MSRS, &one) != 1)
            continue;
        if (list->count == MSRS_MAX)
            return fail(err, "this CPU has more than %d MSRs to save", MSRS_MAX);
        list->entries[list->count++] = one.entries[0];
    }
    return 0;
}

static int transfer_cpu(const struct vcpu *cpu, struct cpu_state *state, bool saving,
                        struct error *err)
{
    for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++) {
        /* Without XSAVE there are none, and KVM refuses even that. */
        if (!saving && part->set == KVM_SET_XCRS && state->extended_control.nr_xcrs == 0)
            continue;
        int done = ioctl(cpu->fd, saving ? part->get : part->set, (char *)state + part->offset);
        if (done < 0)
            return fail_errno(err, "KVM refused the %s of vCPU %u", part->name, cpu->index);
        if (part->get == KVM_GET_MSRS && (uint32_t)done < state->msrs.count)
            return fail(err, "KVM refused the MSR %#x of vCPU %u", state->msrs.entries[done].index,
                        cpu->index);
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
        if (list_msrs(&vm->cpus[i], &cpu.msrs, err) < 0)
            return -1;
        /* Reading has effects on parts that were read before: the events put a pending fault's
         * address in CR2 or DR6. The second time, all is at rest. */
        for (int pass = 0; pass < 2; pass++)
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
    struct msr_list far = {.count = 1,
                           .entries = {{.index = MSR_TSC, .data = wanted + (UINT64_C(1) << 40)}}};
    ioctl(cpu->fd, KVM_SET_MSRS, &far);
}

static int restore_cpu(const struct vcpu *cpu, struct cpu_state *state, uint64_t tsc,
                       struct error *err)
{
    struct msr_list saved = state->msrs, fresh = saved;
    if (ioctl(cpu->fd, KVM_GET_MSRS, &fresh) != (int)fresh.count)
        return fail(err, "vCPU %u lacks an MSR that was saved", cpu->index);
    policy_msrs_to_restore(&saved, &fresh, tsc, &state->msrs);
    return transfer_cpu(cpu, state, false, err);
}

int arch_restore(struct vm *vm, struct span *state, struct error *err)
{
    uint64_t tsc = 0;
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        struct cpu_state cpu;
        if (!span_read(state, &cpu, sizeof cpu) || cpu.msrs.count > MSRS_MAX ||
            cpu.msrs.entries[0].index != MSR_TSC)
            return fail(err, "the state of vCPU %u is damaged", i);
        if (i == 0)
            unsettle_tsc(&vm->cpus[0], tsc = cpu.msrs.entries[0].data);
        if (restore_cpu(&vm->cpus[i], &cpu, tsc, err) < 0)
            return -1;
    }
    struct machine_state machine;
    if (!span_read(state, &machine, sizeof machine))
        return fail(err, "the machine's state is missing");
    return transfer_machine(vm, &machine, false, err);
}
