/* The interrupt controller: GICv3 where the host has one, else GICv2. KVM emulates it; this makes
 * it, and carries its registers to and from a template. */
#include <errno.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "kvm/arm64/layout.h"

#define V2_CPUS_MAX 8
#define DISTRIBUTOR_CONTROL 0x0
#define DISTRIBUTOR_IDENTITY 0x8
#define V3_PRIVATE_FRAME 0x10000 /* within a redistributor; laid out like the distributor */
#define V2_PENDING_SOURCES 0xf20 /* a byte for each of the 16 software interrupts */
#define V2_ACTIVE 0x300          /* the low 16 bits are those */
#define ICC(crn, crm, op2) (3u << 14 | (crn) << 7 | (crm) << 3 | (op2))

enum {
    PRIVATE_V2 = 1,
    SHARED_V2 = 2,
    PRIVATE_V3 = 4,
    SHARED_V3 = 8,
    EVERYWHERE = 15
};

/* Arrays with a field for each line. A line's trigger must be set before it is made pending. The
 * only level-triggered lines are the timer's, whose level KVM works out for itself. */
static const struct {
    uint32_t offset, bits_per_line, where;
    uint32_t clear_offset; /* for an array whose bits a write can only set, and that starts set */
} line_arrays[] = {
    {0x080, 1, EVERYWHERE},        /* group */
    {0x100, 1, EVERYWHERE, 0x180}, /* enabled */
    {0x400, 8, EVERYWHERE},        /* priority */
    {0x800, 8, SHARED_V2},         /* target CPUs */
    {0x6000, 64, SHARED_V3},       /* route */
    {0xc00, 2, EVERYWHERE},        /* trigger */
    {0x200, 1, EVERYWHERE},        /* pending */
    {0x300, 1, EVERYWHERE},        /* active */
};

/* Control, priority mask, two binary points, and four words of active priorities. */
static const uint32_t v2_cpu_registers[] = {0x0, 0x4, 0x8, 0x1c, 0xd0, 0xd4, 0xd8, 0xdc};

/* SRE, CTLR, IGRPEN0, IGRPEN1, PMR, BPR0 and BPR1 */
static const uint32_t v3_cpu_registers[] = {ICC(12, 12, 5), ICC(12, 12, 4), ICC(12, 12, 6),
                                            ICC(12, 12, 7), ICC(4, 6, 0),   ICC(12, 8, 3),
                                            ICC(12, 12, 3)};
#define V3_ACTIVE_PRIORITIES ICC(12, 8, 4) /* AP0R0 to AP0R3, then AP1R0 to AP1R3 */
#define V3_ACTIVE_PRIORITY_WORDS 8

static int control(const struct vm *vm, unsigned long request, uint32_t group, uint64_t name,
                   const void *value)
{
    struct kvm_device_attr attribute = {.group = group, .attr = name, .addr = (uintptr_t)value};
    return ioctl(vm->controller, request, &attribute);
}

static int place(const struct vm *vm, uint64_t part, uint64_t address)
{
    return control(vm, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_ADDR, part, &address);
}

int gic_create(struct vm *vm, struct error *err)
{
    struct kvm_create_device device = {.type = KVM_DEV_TYPE_ARM_VGIC_V3};
    int result = ioctl(vm->fd, KVM_CREATE_DEVICE, &device);
    if (result < 0 && errno == ENODEV) {
        device.type = KVM_DEV_TYPE_ARM_VGIC_V2;
        result = ioctl(vm->fd, KVM_CREATE_DEVICE, &device);
    }
    if (result < 0)
        return fail_errno(err, "create the interrupt controller");
    vm->controller = (int)device.fd;
    vm->controller_type = device.type;
    bool v3 = gic_is_v3(vm);
    if (!v3 && vm->setup.cpu_count > V2_CPUS_MAX)
        return fail(err, "this host's GICv2 can serve at most %d vCPUs. Lower --cpus", V2_CPUS_MAX);
    if (place(vm, v3 ? KVM_VGIC_V3_ADDR_TYPE_DIST : KVM_VGIC_V2_ADDR_TYPE_DIST,
              GIC_DISTRIBUTOR_AT) < 0 ||
        (v3 ? place(vm, KVM_VGIC_V3_ADDR_TYPE_REDIST, GIC_REDISTRIBUTORS_AT)
            : place(vm, KVM_VGIC_V2_ADDR_TYPE_CPU, GIC_CPU_INTERFACE_AT)) < 0)
        return fail_errno(err, "place the interrupt controller");
    return 0;
}

int gic_start(const struct vm *vm, struct error *err)
{
    uint32_t lines = GIC_LINES;
    if (control(vm, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, &lines) < 0 ||
        control(vm, KVM_SET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT,
                NULL) < 0)
        return fail_errno(err, "start the interrupt controller");
    return 0;
}

/* Saving and restoring visit the same registers in the same order, so only values are stored. */
struct transfer {
    const struct vm *vm;
    struct buffer *out;
    struct span *in;
    uint64_t cpu; /* whose registers, as KVM wants it in a register's name */
    bool failed;
};

static void carry(struct transfer *t, uint32_t group, uint32_t offset)
{
    uint64_t value = 0, name = t->cpu | offset; /* most registers fill only the low half */
    if (t->out) {
        t->failed |= control(t->vm, KVM_GET_DEVICE_ATTR, group, name, &value) < 0;
        buffer_add(t->out, &value, sizeof value);
    } else {
        t->failed |= !span_read(t->in, &value, sizeof value) ||
                     control(t->vm, KVM_SET_DEVICE_ATTR, group, name, &value) < 0;
    }
}

static void carry_lines(struct transfer *t, uint32_t which)
{
    bool is_shared = which & (SHARED_V2 | SHARED_V3);
    uint32_t first = is_shared ? GIC_PRIVATE_LINES : 0;
    uint32_t end = is_shared ? GIC_LINES : GIC_PRIVATE_LINES;
    uint32_t frame = which == PRIVATE_V3 ? V3_PRIVATE_FRAME : 0;
    uint32_t group = frame ? KVM_DEV_ARM_VGIC_GRP_REDIST_REGS : KVM_DEV_ARM_VGIC_GRP_DIST_REGS;
    for (size_t i = 0; i < ARRAY_SIZE(line_arrays); i++) {
        if (!(line_arrays[i].where & which))
            continue;
        uint32_t bits = line_arrays[i].bits_per_line, clear = line_arrays[i].clear_offset;
        for (uint32_t at = frame + first * bits / 8; at < frame + end * bits / 8; at += 4) {
            if (clear && !t->out)
                t->failed |= control(t->vm, KVM_SET_DEVICE_ATTR, group, t->cpu | (clear + at),
                                     &(uint32_t){UINT32_MAX}) < 0;
            carry(t, group, line_arrays[i].offset + at);
        }
    }
}

static void carry_v2_cpu(struct transfer *t, unsigned index)
{
    t->cpu = (uint64_t)index << KVM_DEV_ARM_VGIC_CPUID_SHIFT;
    carry_lines(t, PRIVATE_V2);
    for (uint32_t at = 0; at < 16; at += 4)
        carry(t, KVM_DEV_ARM_VGIC_GRP_DIST_REGS, V2_PENDING_SOURCES + at);
    for (size_t i = 0; i < ARRAY_SIZE(v2_cpu_registers); i++)
        carry(t, KVM_DEV_ARM_VGIC_GRP_CPU_REGS, v2_cpu_registers[i]);
}

/* With no ITS there are no LPIs, so the redistributor's first frame holds no state. */
static void carry_v3_cpu(struct transfer *t, unsigned index)
{
    uint32_t group = KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS;
    t->cpu = (uint64_t)cpu_affinity(index) << KVM_DEV_ARM_VGIC_V3_MPIDR_SHIFT;
    carry_lines(t, PRIVATE_V3);
    for (size_t i = 0; i < ARRAY_SIZE(v3_cpu_registers); i++)
        carry(t, group, v3_cpu_registers[i]);
    /* A CPU with few priority levels lacks the later words. */
    for (uint32_t i = 0; i < V3_ACTIVE_PRIORITY_WORDS; i++) {
        uint32_t word = V3_ACTIVE_PRIORITIES + i;
        if (control(t->vm, KVM_GET_DEVICE_ATTR, group, t->cpu | word, &(uint64_t){0}) == 0)
            carry(t, group, word);
    }
}

/* KVM does not tell which vCPU sent an active software interrupt, and a GICv2 that is told the
 * wrong one may never deliver that interrupt again. */
static bool handles_v2_software_interrupt(const struct vm *vm)
{
    for (uint64_t i = 0; i < vm->setup.cpu_count; i++) {
        uint32_t active = 0;
        (void)control(vm, KVM_GET_DEVICE_ATTR, KVM_DEV_ARM_VGIC_GRP_DIST_REGS,
                      i << KVM_DEV_ARM_VGIC_CPUID_SHIFT | V2_ACTIVE, &active);
        if (active & 0xffff)
            return true;
    }
    return false;
}

int gic_transfer(const struct vm *vm, struct buffer *out, struct span *in, struct error *err)
{
    struct transfer t = {.vm = vm, .out = out, .in = in};
    if (out && !gic_is_v3(vm) && handles_v2_software_interrupt(vm))
        return fail(err, "the guest was paused in a call between its vCPUs");
    /* KVM wants the identity first, as consent to the way it treats the others. */
    carry(&t, KVM_DEV_ARM_VGIC_GRP_DIST_REGS, DISTRIBUTOR_IDENTITY);
    carry(&t, KVM_DEV_ARM_VGIC_GRP_DIST_REGS, DISTRIBUTOR_CONTROL);
    carry_lines(&t, gic_is_v3(vm) ? SHARED_V3 : SHARED_V2);
    for (unsigned i = 0; i < vm->setup.cpu_count; i++)
        (gic_is_v3(vm) ? carry_v3_cpu : carry_v2_cpu)(&t, i);
    return t.failed ? fail(err, "KVM refused the interrupt controller's state") : 0;
}
