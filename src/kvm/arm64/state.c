/* Saves and restores what KVM holds of an arm64 guest. KVM lists a vCPU's registers itself, so a
 * newer host's are carried without being known here. */
#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "kvm/arm64/layout.h"

#define REGISTER_SIZE_MAX 256 /* one of SVE's vectors, at their longest */

/* A vCPU is stored as this, and then the id and the value of each register. */
struct cpu_state {
    struct kvm_mp_state run_state;
    uint32_t register_count;
    struct kvm_vcpu_events events;
};

static size_t register_size(uint64_t id)
{
    return (size_t)1 << ((id & KVM_REG_SIZE_MASK) >> KVM_REG_SIZE_SHIFT);
}

/* The vector lengths and the caches' sizes are the host's, and cannot always be written back. The
 * guest keeps time by the virtual counter; setting the physical one would make its reads trap. */
static bool is_state(uint64_t id)
{
    return id != KVM_REG_ARM64_SVE_VLS && id != KVM_REG_ARM_PTIMER_CNT &&
           (id & KVM_REG_ARM_COPROC_MASK) != KVM_REG_ARM_DEMUX;
}

static struct kvm_reg_list *list_registers(const struct vcpu *cpu)
{
    struct kvm_reg_list count = {0};
    if (ioctl(cpu->fd, KVM_GET_REG_LIST, &count) < 0 && errno != E2BIG)
        return NULL;
    AUTO_FREE struct kvm_reg_list *list = calloc(1, sizeof count + count.n * sizeof *count.reg);
    if (!list)
        return NULL;
    list->n = count.n;
    return ioctl(cpu->fd, KVM_GET_REG_LIST, list) < 0 ? NULL : take_pointer(&list);
}

static int carry_register(const struct vcpu *cpu, unsigned long request, uint64_t id, void *value,
                          struct error *err)
{
    if (register_size(id) > REGISTER_SIZE_MAX ||
        ioctl(cpu->fd, request, &(struct kvm_one_reg){id, (uintptr_t)value}) < 0)
        return fail(err, "KVM refused register %#" PRIx64 " of vCPU %u", id, cpu->index);
    return 0;
}

static int save_cpu(const struct vcpu *cpu, struct buffer *out, struct error *err)
{
    struct cpu_state state = {0};
    AUTO_FREE struct kvm_reg_list *list = list_registers(cpu);
    if (!list || ioctl(cpu->fd, KVM_GET_MP_STATE, &state.run_state) < 0 ||
        ioctl(cpu->fd, KVM_GET_VCPU_EVENTS, &state.events) < 0)
        return fail_errno(err, "read the state of vCPU %u", cpu->index);
    for (uint64_t i = 0; i < list->n; i++)
        if (is_state(list->reg[i]))
            list->reg[state.register_count++] = list->reg[i];
    buffer_add(out, &state, sizeof state);
    for (uint32_t i = 0; i < state.register_count; i++) {
        uint64_t id = list->reg[i], value[REGISTER_SIZE_MAX / sizeof(uint64_t)] = {0};
        if (carry_register(cpu, KVM_GET_ONE_REG, id, value, err) < 0)
            return -1;
        buffer_add(out, &id, sizeof id);
        buffer_add(out, value, register_size(id));
    }
    return 0;
}

/* The virtual counter is among the registers, so uptime goes on from where it was saved. It is the
 * VM's: the last vCPU's value stands, and that was read last. */
static int restore_cpu(const struct vcpu *cpu, struct span *in, struct error *err)
{
    struct cpu_state state;
    if (!span_read(in, &state, sizeof state))
        return fail(err, "the state of vCPU %u is missing", cpu->index);
    for (uint32_t i = 0; i < state.register_count; i++) {
        uint64_t id, value[REGISTER_SIZE_MAX / sizeof(uint64_t)];
        if (!span_read(in, &id, sizeof id) || register_size(id) > sizeof value ||
            !span_read(in, value, register_size(id)))
            return fail(err, "the state of vCPU %u is damaged", cpu->index);
        if (carry_register(cpu, KVM_SET_ONE_REG, id, value, err) < 0)
            return -1;
    }
    if (ioctl(cpu->fd, KVM_SET_MP_STATE, &state.run_state) < 0 ||
        ioctl(cpu->fd, KVM_SET_VCPU_EVENTS, &state.events) < 0)
        return fail_errno(err, "KVM refused the state of vCPU %u", cpu->index);
    return 0;
}

int arch_save(struct vm *vm, struct buffer *out, struct error *err)
{
    for (unsigned i = 0; i < vm->setup.cpu_count; i++)
        if (save_cpu(&vm->cpus[i], out, err) < 0)
            return -1;
    return gic_transfer(vm, out, NULL, err);
}

int arch_restore(struct vm *vm, struct span *state, struct error *err)
{
    for (unsigned i = 0; i < vm->setup.cpu_count; i++)
        if (restore_cpu(&vm->cpus[i], state, err) < 0)
            return -1;
    return gic_transfer(vm, NULL, state, err);
}
