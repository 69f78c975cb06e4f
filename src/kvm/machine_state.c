#include "kvm/state.h"

#include <string.h>

#include "kvm/arch.h"
#include "protocol/saved.h"

struct shape {
    uint64_t memory_size, cpu_count, device_count;
};

static struct shape shape_of(const struct vm *vm)
{
    return (struct shape){vm->setup.memory_size, vm->setup.cpu_count, vm->setup.device_count};
}

int vm_save_machine(struct vm *vm, int file, struct error *err)
{
    AUTO_BUFFER struct buffer state = {0};
    struct shape shape = shape_of(vm);
    buffer_add(&state, &shape, sizeof shape);
    for (size_t i = 0; i < vm->setup.device_count; i++)
        mmio_save(&vm->transports[i], &state);
    if (arch_save(vm, &state, err) < 0)
        return VM_STATE_REFUSED;
    return saved_put(file, SAVED_MACHINE, &state, err);
}

int vm_restore_machine(struct vm *vm, int file, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct shape shape, own = shape_of(vm);
    if (saved_get(file, SAVED_MACHINE, &bytes, err) < 0)
        return -1;
    struct span state = SPAN_OF(bytes.data, bytes.size);
    if (!span_read(&state, &shape, sizeof shape) || memcmp(&shape, &own, sizeof own) != 0)
        return fail(err, "it is of a machine of another size");
    for (size_t i = 0; i < vm->setup.device_count; i++)
        if (!mmio_restore(&vm->transports[i], &state))
            return fail(err, "its devices are damaged");
    if (arch_restore(vm, &state, err) < 0)
        return VM_STATE_REFUSED;
    /* An interrupt may have been on its way when the guest was saved. */
    for (size_t i = 0; i < vm->setup.device_count; i++)
        vm_interrupt(&vm->lines[i]);
    return 0;
}
