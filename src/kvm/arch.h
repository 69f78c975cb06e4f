/* What each architecture's folder provides, with vm_load_kernel and vm_boot. No other file knows
 * which one it is built for. */
#pragma once

#include <linux/kvm.h>

#include "kvm/vm.h"
#include "virtio/span.h"

/* Device i has MMIO_SIZE bytes at arch_first_device + i * MMIO_SIZE, and the interrupt line
 * arch_first_line + i. */
extern const uint64_t arch_first_device;
extern const unsigned arch_first_line;
extern const unsigned arch_line_base; /* what KVM_IRQ_LINE calls line 0 */

/* The argument for KVM_CREATE_VM. */
int arch_vm_type(const struct vm *vm, struct error *err);
/* Lays `vm->ram` out in `vm->memory`. */
void arch_place_memory(struct vm *vm);
/* The two halves of setting up the interrupt controller and the CPUs: before and after the vCPUs
 * are created. */
int arch_open_vm(struct vm *vm, struct error *err);
int arch_open_cpus(struct vm *vm, struct error *err);
/* Handles an exit that is not for a virtio device. Returns NULL, or why the guest has stopped. */
const char *arch_handle_exit(struct vcpu *cpu);

/* From vm.c, for vm_boot: copies the initramfs to a guest address, and gives its size. */
int vm_load_initramfs(const struct vm *vm, const struct vm_boot *boot, uint64_t address,
                      uint64_t *size, struct error *err);

/* All state but memory and the devices, while the vCPUs are at rest. */
int arch_save(struct vm *vm, struct buffer *state, struct error *err);
int arch_restore(struct vm *vm, struct span *state, struct error *err);
