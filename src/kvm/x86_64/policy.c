#include "kvm/x86_64/policy.h"

#include <linux/kvm_para.h>
#include <stdbool.h>

#include "base/memory.h"

#define BIT(number) (UINT32_C(1) << (number))
#define ALL UINT32_MAX /* the bits of a register, or the subleaves of a leaf */
#define LEAF_OF_STATES 0xd
/* x87, SSE, AVX, the three of AVX-512, and protection keys. They fit in KVM_GET_XSAVE, and a guest
 * may enable them with no more leave than CPUID's. Any other state is hidden, a future one too. */
#define KNOWN_STATES UINT32_C(0x2e7)
#define SIZE_OF_FIRST_STATES 576 /* x87, SSE and the header */

static const struct {
    uint32_t leaf, subleaf, eax, ebx, ecx, edx;
} hidden[] = {
    /* Nested guests, enclaves and encrypted memory would widen KVM's exposure. */
    {1, ALL, .ecx = BIT(5)},
    {0x80000001, ALL, .ecx = BIT(2)},
    {0x8000000a, ALL, ALL, ALL, ALL, ALL},
    {7, 0, .ebx = BIT(2), .ecx = BIT(30)},
    {0x12, ALL, ALL, ALL, ALL, ALL},
    {0x8000001f, ALL, ALL, ALL, ALL, ALL},
    /* So would performance counters, the debug store, branch records and processor trace. */
    {0xa, ALL, ALL, ALL, ALL, ALL},
    {0x80000001, ALL, .ecx = BIT(23)},
    {0x80000022, ALL, ALL, ALL, ALL, ALL},
    {1, ALL, .ecx = BIT(2) | BIT(15), .edx = BIT(21)},
    {7, 0, .ebx = BIT(25), .edx = BIT(19)},
    {0x14, ALL, ALL, ALL, ALL, ALL},
    /* With no levels in these, the kernel takes the topology from leaves 1, 4 and 0x80000008. */
    {0xb, ALL, ALL, ALL, ALL, ALL},
    {0x1f, ALL, ALL, ALL, ALL, ALL},
    {0x80000001, ALL, .ecx = BIT(22)},
    {0x80000026, ALL, ALL, ALL, ALL, ALL},
    /* The states that are not known, the supervisor's states, and XFD. */
    {LEAF_OF_STATES, 0, .eax = ~KNOWN_STATES, .edx = ALL},
    {LEAF_OF_STATES, 1, .eax = BIT(4), .ecx = ALL, .edx = ALL},
    /* The features that need such states. Linux 5.17 to 6.3 offer half of AMX's, and a guest that
     * enables it crashes. */
    {7, 0, .edx = BIT(22) | BIT(24) | BIT(25)},
    {7, 1, .eax = BIT(21), .edx = BIT(8)},
    {0x1d, ALL, ALL, ALL, ALL, ALL},
    {0x1e, ALL, ALL, ALL, ALL, ALL},
    {7, 0, .ebx = BIT(14)},                /* MPX */
    {7, 0, .ecx = BIT(7), .edx = BIT(20)}, /* shadow stacks and branch tracking */
    {7, 1, .edx = BIT(18)},
    {7, 0, .ecx = BIT(29), .edx = BIT(5)}, /* ENQCMD and user interrupts */
    {7, 1, .edx = BIT(21)},                /* APX */
    {0x80000001, ALL, .ecx = BIT(15)},     /* LWP */
};

static void hide_features(struct kvm_cpuid_entry2 *leaf)
{
    for (size_t i = 0; i < ARRAY_SIZE(hidden); i++) {
        if (hidden[i].leaf != leaf->function ||
            (hidden[i].subleaf != ALL && hidden[i].subleaf != leaf->index))
            continue;
        leaf->eax &= ~hidden[i].eax;
        leaf->ebx &= ~hidden[i].ebx;
        leaf->ecx &= ~hidden[i].ecx;
        leaf->edx &= ~hidden[i].edx;
    }
}

/* One package, with a core for each vCPU. */
static void show_machine(struct kvm_cpuid_entry2 *leaf, uint32_t index, uint32_t count)
{
    uint32_t id_bits = count > 1 ? 32 - (uint32_t)__builtin_clz(count - 1) : 0;
    switch (leaf->function) {
    case 1:
        leaf->ebx = (leaf->ebx & 0xffff) | index << 24 | BIT(16 + id_bits);
        leaf->ecx |= BIT(24) | BIT(31); /* the TSC deadline timer, and a hypervisor */
        leaf->edx |= BIT(28);           /* the count in ebx is valid */
        break;
    case 4:
        leaf->eax = (leaf->eax & 0x3fff) | (BIT(id_bits) - 1) << 26;
        break;
    case 0xb:
    case 0x1f:
        leaf->edx = index;
        break;
    case 0x80000008:
        leaf->ecx = id_bits << 12 | (count - 1);
        break;
    default:
        break;
    }
}

/* From 2 on, each subleaf gives the size and the offset of one state. */
static bool describes_state(const struct kvm_cpuid_entry2 *leaf)
{
    return leaf->function == LEAF_OF_STATES && leaf->index >= 2;
}

void policy_cpuid(const struct cpuid_list *supported, uint32_t index, uint32_t count,
                  struct cpuid_list *shown)
{
    uint32_t size_of_states = SIZE_OF_FIRST_STATES;
    *shown = (struct cpuid_list){0};
    for (uint32_t i = 0; i < supported->count; i++) {
        struct kvm_cpuid_entry2 leaf = supported->entries[i];
        if (describes_state(&leaf) && (leaf.index >= 32 || !(KNOWN_STATES & BIT(leaf.index))))
            continue;
        if (describes_state(&leaf) && leaf.ebx + leaf.eax > size_of_states)
            size_of_states = leaf.ebx + leaf.eax;
        hide_features(&leaf);
        show_machine(&leaf, index, count);
        shown->entries[shown->count++] = leaf;
    }
    for (struct kvm_cpuid_entry2 *leaf = shown->entries; leaf < shown->entries + shown->count;
         leaf++)
        if (leaf->function == LEAF_OF_STATES && leaf->index == 0 && leaf->eax != 0)
            leaf->ebx = leaf->ecx = size_of_states;
}

enum turn {
    FIRST,
    USUAL,
    LAST,
    NEVER
};

static enum turn turn_of(uint32_t msr)
{
    switch (msr) {
    case MSR_TSC:
        return FIRST;
    case MSR_TSC_DEADLINE:    /* it counts in the TSC */
    case MSR_KVM_ASYNC_PF_EN: /* it needs its interrupt's number */
        return LAST;
    case MSR_KVM_SYSTEM_TIME: /* another name for the new one, with another meaning when written */
    case MSR_KVM_WALL_CLOCK:  /* these are requests, and hold nothing */
    case MSR_KVM_WALL_CLOCK_NEW:
    case MSR_KVM_ASYNC_PF_ACK:
        return NEVER;
    default: /* KVM lists Hyper-V's as well, which no guest is shown */
        return msr >> 12 == 0x40000 ? NEVER : USUAL;
    }
}

void policy_msrs_to_save(const struct msr_names *offered, struct msr_names *wanted)
{
    wanted->count = 0;
    for (enum turn turn = FIRST; turn < NEVER; turn++)
        for (uint32_t i = 0; i < offered->count; i++)
            if (turn_of(offered->indices[i]) == turn)
                wanted->indices[wanted->count++] = offered->indices[i];
}

void policy_msrs_to_restore(const struct msr_list *saved, const struct msr_list *fresh,
                            uint64_t tsc, struct msr_list *written)
{
    *written = (struct msr_list){0};
    for (uint32_t i = 0; i < saved->count; i++) {
        struct kvm_msr_entry msr = saved->entries[i];
        /* A deadline of 0 has passed, perhaps after the APIC was read, and then its interrupt is in
         * neither. One that is due at once raises it again; a spare one does no harm. */
        if (msr.index == MSR_TSC || (msr.index == MSR_TSC_DEADLINE && msr.data == 0))
            msr.data = tsc;
        /* KVM lists some that it does not let be written, on this CPU or with this CPUID. */
        else if (msr.data == fresh->entries[i].data)
            continue;
        written->entries[written->count++] = msr;
    }
}
