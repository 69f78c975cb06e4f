/* Templates: a guest saved at the point where init first calls the host, for later runs to resume.
 * This owns the file's format. Only the build that wrote a template reads it. */
#pragma once

#include "kvm/vm.h"
#include "virtio/layer.h"

/* What these return in place of -1 when KVM itself does not give or take the guest's state. */
#define TEMPLATE_REFUSED (-2)

/* With the vCPUs and the devices at rest. `pagemap` is this process's, and tells which memory the
 * guest has touched. */
int template_save(struct vm *vm, struct layer *layer, int pagemap, int file, struct error *err);
/* Into a VM that has not run. Unless it succeeds, the VM, its devices and the layer are spoilt. */
int template_restore(struct vm *vm, struct layer *layer, int file, struct error *err);
