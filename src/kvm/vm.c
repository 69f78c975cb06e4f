#include "kvm/vm.h"

#include <errno.h>
#include <linux/virtio_mmio.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/thread.h"
#include "kvm/arch.h"

#define PAUSE_SIGNAL SIGUSR1

static int open_memory(struct vm *vm, struct error *err)
{
    uint64_t size = vm->setup.memory_size;
    char *mapping = mmap(NULL, size + VM_CHUNK, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        error_set_errno(err, "reserve the guest's memory");
        return fail_advise(err, "Lower --memory");
    }
    vm->mapping = mapping;
    vm->ram = mapping + (round_up((uintptr_t)mapping, VM_CHUNK) - (uintptr_t)mapping);
    /* A huge page is a page's worth of 8-byte entries. With pages of 16 or 64 KiB it is 32 or
     * 512 MiB, which a small guest must not pay at its first touch. */
    uint64_t page = (uint64_t)getpagesize(), huge_page = page * (page / 8);
    madvise(vm->ram, size, huge_page <= VM_CHUNK ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    arch_place_memory(vm);
    return (vm->is_mapped = calloc(size / VM_CHUNK, sizeof(bool))) ? 0 : fail_memory(err);
}

static int give_memory(const struct vm *vm, struct error *err)
{
    for (unsigned i = 0; i < vm->memory.count; i++) {
        const struct memory_region *region = &vm->memory.regions[i];
        struct kvm_userspace_memory_region slot = {.slot = i,
                                                   .guest_phys_addr = region->address,
                                                   .memory_size = region->size,
                                                   .userspace_addr = (uintptr_t)region->host};
        if (ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &slot) < 0)
            return fail_errno(err, "give the guest its memory");
    }
    return 0;
}

static int open_cpu(struct vm *vm, struct vcpu *cpu, struct error *err)
{
    cpu->fd = ioctl(vm->fd, KVM_CREATE_VCPU, (unsigned long)cpu->index);
    if (cpu->fd < 0) {
        error_set_errno(err, "create vCPU %u", cpu->index);
        return fail_advise(err, "Lower --cpus");
    }
    void *run = mmap(NULL, vm->run_size, PROT_READ | PROT_WRITE, MAP_SHARED, cpu->fd, 0);
    if (run == MAP_FAILED)
        return fail_errno(err, "map vCPU %u", cpu->index);
    cpu->run = run;
    return 0;
}

/* An irqfd would wake a worker for each interrupt, and wait for a grace period when it is closed.
 */
void vm_interrupt(void *context)
{
    struct vm_line *line = context;
    pthread_mutex_lock(&line->lock);
    ioctl(line->vm, KVM_IRQ_LINE, &(struct kvm_irq_level){.irq = line->number, .level = 1});
    ioctl(line->vm, KVM_IRQ_LINE, &(struct kvm_irq_level){.irq = line->number, .level = 0});
    pthread_mutex_unlock(&line->lock);
}

/* A notification passes from the kernel to the device's thread, and does not stop its vCPU here,
 * unless the device asks for that. */
static int attach_device(struct vm *vm, unsigned index, struct error *err)
{
    struct device *device = vm->setup.devices[index];
    uint64_t base = arch_first_device + index * MMIO_SIZE;
    if (mmio_open(&vm->transports[index], device, &vm->memory, err) < 0)
        return -1;
    vm->lines[index] = (struct vm_line){vm->fd, arch_line_base + arch_first_line + index,
                                        PTHREAD_MUTEX_INITIALIZER};
    device->line = &vm->lines[index];
    device->interrupt = vm_interrupt;
    bool attached = true;
    unsigned queues = device->type->notified_on_cpu ? 0 : device->type->queue_count;
    for (unsigned i = 0; attached && i < queues; i++) {
        struct kvm_ioeventfd notify = {.datamatch = i,
                                       .addr = base + VIRTIO_MMIO_QUEUE_NOTIFY,
                                       .len = 4,
                                       .fd = device->queues[i].notification.fd,
                                       .flags = KVM_IOEVENTFD_FLAG_DATAMATCH};
        attached = ioctl(vm->fd, KVM_IOEVENTFD, &notify) == 0;
    }
    return attached ? 0 : fail_errno(err, "attach the %s device", device->type->name);
}

static int make_machine(struct vm *vm, struct error *err)
{
    const struct vm_setup *setup = &vm->setup;
    int type = arch_vm_type(vm, err);
    if (type < 0)
        return -1;
    do
        vm->fd = ioctl(setup->kvm, KVM_CREATE_VM, (unsigned long)type);
    while (vm->fd < 0 && errno == EINTR);
    if (vm->fd < 0) {
        error_set_errno(err, "create a VM");
        return fail_advise(err, "Stop any other hypervisor, or use --engine qemu (slower)");
    }
    vm->run_size = (size_t)ioctl(setup->kvm, KVM_GET_VCPU_MMAP_SIZE, 0);
    if (give_memory(vm, err) < 0 || arch_open_vm(vm, err) < 0)
        return -1;
    for (unsigned i = 0; i < setup->cpu_count; i++)
        if (open_cpu(vm, &vm->cpus[i], err) < 0)
            return -1;
    return arch_open_cpus(vm, err);
}

static void *fill_memory(void *argument)
{
    struct vm *vm = argument;
    vm->setup.fill(vm);
    return NULL;
}

int vm_open(struct vm *vm, const struct vm_setup *setup, struct error *err)
{
    *vm = (struct vm){.setup = *setup, .fd = -1, .controller = -1};
    for (unsigned i = 0; i < VM_CPUS_MAX; i++)
        vm->cpus[i] = (struct vcpu){.vm = vm, .fd = -1, .index = i};
    pthread_t filler;
    if (open_memory(vm, err) < 0 || thread_start(&filler, fill_memory, vm, err) < 0)
        return -1;
    int made = make_machine(vm, err);
    pthread_join(filler, NULL);
    if (made < 0)
        return -1;
    for (unsigned i = 0; i < setup->device_count; i++)
        if (attach_device(vm, i, err) < 0)
            return -1;
    return 0;
}

void vm_close(struct vm *vm)
{
    for (unsigned i = 0; i < VM_CPUS_MAX; i++) {
        if (vm->cpus[i].run)
            munmap(vm->cpus[i].run, vm->run_size);
        close_fd(&vm->cpus[i].fd);
    }
    close_fd(&vm->controller);
    close_fd(&vm->fd);
    free(vm->is_mapped);
    if (vm->mapping)
        munmap(vm->mapping, vm->setup.memory_size + VM_CHUNK);
}

int vm_load_initramfs(const struct vm *vm, const struct vm_boot *boot, uint64_t address,
                      uint64_t *size, struct error *err)
{
    struct stat status;
    if (fstat(boot->initramfs, &status) < 0)
        return fail_errno(err, "measure the guest's init");
    *size = (uint64_t)status.st_size;
    void *place = memory_at(&vm->memory, address, *size);
    if (!place || pread_full(boot->initramfs, place, *size, 0) != status.st_size)
        return fail(err, "the guest's init cannot be loaded. Build or install scant again");
    return 0;
}

static bool handle_device_access(struct vm *vm, struct kvm_run *run)
{
    uint64_t offset = run->mmio.phys_addr - arch_first_device;
    if (run->exit_reason != KVM_EXIT_MMIO || offset / MMIO_SIZE >= vm->setup.device_count)
        return false;
    struct mmio *mmio = &vm->transports[offset / MMIO_SIZE];
    size_t size = min_u64(run->mmio.len, sizeof run->mmio.data);
    if (run->mmio.is_write)
        mmio_write(mmio, offset % MMIO_SIZE, run->mmio.data, size);
    else
        mmio_read(mmio, offset % MMIO_SIZE, run->mmio.data, size);
    return true;
}

/* A pause is seen only after KVM_RUN, which first completes the access that the last exit began. */
static void *run_cpu(void *argument)
{
    struct vcpu *cpu = argument;
    struct error refusal;
    const char *why = NULL;
    while (!why) {
        if (ioctl(cpu->fd, KVM_RUN, 0) == 0) {
            why = handle_device_access(cpu->vm, cpu->run) ? NULL : arch_handle_exit(cpu);
        } else if (errno != EINTR && errno != EAGAIN) {
            error_set(&refusal, "KVM could not run the guest (%s)", strerror(errno));
            why = refusal.text;
        } else if (cpu->vm->pausing) {
            return NULL;
        }
    }
    /* Whatever the exit, its first word says most about it. */
    if (why[0] && why != refusal.text) {
        error_set(&refusal, "%s (exit %u, %#llx)", why, cpu->run->exit_reason,
                  cpu->run->hw.hardware_exit_reason);
        why = refusal.text;
    }
    cpu->vm->setup.on_stop(why);
    return NULL;
}

int vm_start(struct vm *vm, struct error *err)
{
    vm->pausing = false;
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        vm->cpus[i].run->immediate_exit = 0;
        if (thread_start(&vm->cpus[i].thread, run_cpu, &vm->cpus[i], err) < 0)
            return -1;
    }
    return 0;
}

static void interrupt_run(int signal_number)
{
    (void)signal_number;
}

void vm_pause(struct vm *vm)
{
    sigaction(PAUSE_SIGNAL, &(struct sigaction){.sa_handler = interrupt_run}, NULL);
    vm->pausing = true;
    for (unsigned i = 0; i < vm->setup.cpu_count; i++) {
        __atomic_store_n(&vm->cpus[i].run->immediate_exit, 1, __ATOMIC_SEQ_CST);
        pthread_kill(vm->cpus[i].thread, PAUSE_SIGNAL);
    }
    for (unsigned i = 0; i < vm->setup.cpu_count; i++)
        pthread_join(vm->cpus[i].thread, NULL);
}
