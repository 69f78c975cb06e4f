/* The arm64 guest's physical memory, and what the files of this folder share. Whatever KVM maps
 * itself starts on a multiple of 64 KiB, the largest page that a host can have. */
#pragma once

#include "kvm/arch.h"

#define GIC_DISTRIBUTOR_AT UINT64_C(0x08000000)
#define GIC_CPU_INTERFACE_AT UINT64_C(0x08010000)  /* version 2 */
#define GIC_REDISTRIBUTORS_AT UINT64_C(0x08100000) /* version 3: one for each vCPU */
#define SERIAL_AT UINT64_C(0x09000000) /* as on QEMU's machine; arguments.h names it too */
#define FIRST_DEVICE_AT UINT64_C(0x0a000000)
#define RAM_AT UINT64_C(0x40000000)

#define GIC_PRIVATE_LINES 32 /* each vCPU's own; the shared ones follow */
#define GIC_LINES 64         /* the fewest that KVM allows */

#define TREE_SIZE_MAX (64 * KIB)

static inline bool gic_is_v3(const struct vm *vm)
{
    return vm->controller_type == KVM_DEV_TYPE_ARM_VGIC_V3;
}

/* How KVM numbers vCPUs in MPIDR_EL1: in clusters of 16. */
static inline uint32_t cpu_affinity(unsigned index)
{
    return index / 16 << 8 | index % 16;
}

/* gic.c: the interrupt controller, before and after the vCPUs are created. */
int gic_create(struct vm *vm, struct error *err);
int gic_start(const struct vm *vm, struct error *err);
/* Saves the controller into `out`, or, if that is NULL, restores it from `in`. */
int gic_transfer(const struct vm *vm, struct buffer *out, struct span *in, struct error *err);

/* device_tree.c: describes the machine in the TREE_SIZE_MAX bytes at `tree`. */
struct tree_boot {
    const char *arguments;
    uint64_t initramfs_at, initramfs_size;
};
int device_tree_write(void *tree, const struct vm *vm, const struct tree_boot *boot,
                      struct error *err);
