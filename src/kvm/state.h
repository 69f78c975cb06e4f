/* Saving a VM to a file of protocol/saved.h, and restoring it. Saving needs the vCPUs and the
 * devices at rest. Restoring is into a VM that has not run, which a failure spoils. `pagemap` is
 * this process's, and tells which memory has been written. */
#pragma once

#include "kvm/vm.h"

/* What the machine's two return in place of -1 when KVM itself does not give or take the state. */
#define VM_STATE_REFUSED (-2)

/* machine_state.c: the vCPUs and the devices. */
int vm_save_machine(struct vm *vm, int file, struct error *err);
int vm_restore_machine(struct vm *vm, int file, struct error *err);

/* memory_state.c: saves what was written since memory was last mapped from a file, or all. */
int vm_save_memory(struct vm *vm, int pagemap, bool whole, int file, struct error *err);
/* Maps that over what the VM has. After a save, this makes it the start of the next. */
int vm_map_memory(struct vm *vm, int file, struct error *err);
/* Only lists what was written, as a template's hot pages. */
int vm_save_hot(struct vm *vm, int pagemap, int file, struct error *err);
/* Makes those pages this process's own, and gives their list. */
int vm_copy_hot(struct vm *vm, int file, struct buffer *hot, struct error *err);
/* Has KVM map them before the guest asks, where it can. */
void vm_map_hot(struct vm *vm, const struct buffer *hot);
