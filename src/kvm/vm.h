/* A KVM virtual machine: memory, vCPUs, and virtio-mmio devices. What differs between architectures
 * is behind arch.h. It trusts no exit. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "virtio/mmio.h"

#define VM_CPUS_MAX 64
#define VM_DEVICES_MAX 4
#define VM_CHUNK (UINT64_C(2) << 20) /* memory is a whole number of these */

struct vcpu {
    struct vm *vm;
    int fd;
    unsigned index;
    struct kvm_run *run;
    pthread_t thread;
};

struct vm;

struct vm_setup {
    int kvm;     /* /dev/kvm; not taken */
    int console; /* where the kernel's log goes; not taken */
    unsigned cpu_count;
    uint64_t memory_size;
    struct device *const *devices;
    size_t device_count;
    /* The guest has stopped for good; `why` is "" if it reset itself. Called on a vCPU's thread. */
    void (*on_stop)(const char *why);
    /* Fills its memory, on a thread of its own: KVM mostly waits while it makes a VM. */
    void (*fill)(struct vm *vm);
};

struct vm {
    struct vm_setup setup;
    int fd;
    int controller; /* the interrupt controller, if it is a KVM device of its own */
    uint32_t controller_type;
    char *mapping, *ram; /* `ram` is all of guest memory, aligned, within `mapping` */
    bool *is_mapped;     /* for each VM_CHUNK: whether any of it is from a file */
    struct guest_memory memory;
    size_t run_size;
    struct vcpu cpus[VM_CPUS_MAX];
    struct mmio transports[VM_DEVICES_MAX];
    struct vm_line {
        int vm;
        uint32_t number;
        pthread_mutex_t lock; /* two pulses that overlapped would make one edge */
    } lines[VM_DEVICES_MAX];
    atomic_bool pausing;
    struct vm_kernel {
        uint64_t entry, end;
    } kernel;
};

struct vm_boot {
    int initramfs;
    const char *arguments; /* the end of the kernel's command line */
};

/* Whether it fails or not, vm_close may follow while no vCPU runs. */
int vm_open(struct vm *vm, const struct vm_setup *setup, struct error *err);
void vm_close(struct vm *vm);
/* The first needs only memory, so it is for `fill`. */
int vm_load_kernel(struct vm *vm, int file, struct error *err);
int vm_boot(struct vm *vm, const struct vm_boot *boot, struct error *err);
/* Starts a thread for each vCPU, at first or after a pause. */
int vm_start(struct vm *vm, struct error *err);
/* Brings every vCPU to rest between two instructions, and ends its thread. */
void vm_pause(struct vm *vm);
/* Sends an edge on one of `lines`, from any thread. */
void vm_interrupt(void *line);
