/* Boots a kernel Image, plain or compressed with gzip: at EL1 with the MMU off, and the address of
 * the device tree in x0. The tree and the initramfs follow the kernel in memory. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <zlib.h>

#include "base/fd.h"
#include "base/memory.h"
#include "kvm/arm64/arguments.h"
#include "kvm/arm64/layout.h"

#define IMAGE_MAGIC 0x644d5241
#define IMAGE_IS_BIG_ENDIAN 1
#define IMAGE_SIZE_MAX GIB
#define INTERRUPTS_MASKED (PSR_D_BIT | PSR_A_BIT | PSR_I_BIT | PSR_F_BIT)

struct image_header {
    uint32_t code[2];
    uint64_t text_offset, image_size, flags, reserved[3];
    uint32_t magic, pe_offset;
};

static bool read_image(const struct vm *vm, gzFile file, struct vm_kernel *kernel)
{
    struct image_header header;
    if (gzread(file, &header, sizeof header) != sizeof header || header.magic != IMAGE_MAGIC ||
        (header.flags & IMAGE_IS_BIG_ENDIAN) || header.text_offset >= VM_CHUNK ||
        header.image_size < sizeof header || header.image_size > IMAGE_SIZE_MAX)
        return false;
    kernel->entry = RAM_AT + header.text_offset;
    kernel->end = kernel->entry + header.image_size;
    char *place = memory_at(&vm->memory, kernel->entry, header.image_size);
    if (!place)
        return false;
    memcpy(place, &header, sizeof header);
    /* The size counts zeroed data too, so the file must end within it. */
    return gzread(file, place + sizeof header, (unsigned)(header.image_size - sizeof header)) > 0 &&
           gzgetc(file) < 0;
}

/* zlib passes a plain file through. Closing tells of a stream that was cut short. */
int vm_load_kernel(struct vm *vm, int file, struct error *err)
{
    struct vm_kernel *kernel = &vm->kernel;
    AUTO_CLOSE int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
    gzFile stream = copy < 0 ? NULL : gzdopen(copy, "rb");
    if (!stream)
        return fail_errno(err, "read the guest kernel");
    take_fd(&copy);
    bool valid = read_image(vm, stream, kernel);
    int status;
    gzerror(stream, &status);
    gzclose_r(stream);
    if (!valid || status != Z_OK)
        return fail(err, "the guest kernel is damaged. Build or install scant again");
    return 0;
}

static int set_register(const struct vcpu *cpu, uint64_t index, uint64_t value)
{
    struct kvm_one_reg one = {KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | index,
                              (uintptr_t)&value};
    return ioctl(cpu->fd, KVM_SET_ONE_REG, &one);
}

static int enter_kernel(const struct vcpu *cpu, uint64_t entry, uint64_t tree_at, struct error *err)
{
    uint64_t mode = PSR_MODE_EL1h | INTERRUPTS_MASKED;
    if (set_register(cpu, KVM_REG_ARM_CORE_REG(regs.pstate), mode) < 0 ||
        set_register(cpu, KVM_REG_ARM_CORE_REG(regs.pc), entry) < 0 ||
        set_register(cpu, KVM_REG_ARM_CORE_REG(regs.regs[0]), tree_at) < 0)
        return fail_errno(err, "set the first vCPU's registers");
    return 0;
}

int vm_boot(struct vm *vm, const struct vm_boot *boot, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, ARM64_KERNEL_ARGUMENTS " %s", boot->arguments);
    if (line.failed)
        return fail_memory(err);
    uint64_t tree_at = round_up(vm->kernel.end, TREE_SIZE_MAX);
    struct tree_boot chosen = {.arguments = line.data, .initramfs_at = tree_at + TREE_SIZE_MAX};
    /* The tree lies between the kernel and the initramfs, so it fits if they do. */
    if (vm_load_initramfs(vm, boot, chosen.initramfs_at, &chosen.initramfs_size, err) < 0 ||
        device_tree_write(memory_at(&vm->memory, tree_at, TREE_SIZE_MAX), vm, &chosen, err) < 0)
        return -1;
    return enter_kernel(&vm->cpus[0], vm->kernel.entry, tree_at, err);
}
