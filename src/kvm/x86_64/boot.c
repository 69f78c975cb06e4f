/* Boots an uncompressed kernel by its PVH entry: 32-bit protected mode, paging off, and a pointer
 * to the start information in ebx. */
#include <elf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "kvm/x86_64/arguments.h"
#include "kvm/x86_64/layout.h"

#define START_INFO_MAGIC 0x336ec578
#define NOTE_PVH_ENTRY 18
#define NOTES_MAX 4096
#define MEMORY_IS_RAM 1

struct boot_info {
    uint32_t magic, version, flags, module_count;
    uint64_t modules_at, arguments_at, acpi_at, map_at;
    uint32_t map_count, reserved;
    /* What those fields point to */
    struct {
        uint64_t at, size, arguments_at, reserved;
    } initramfs;
    struct {
        uint64_t at, size;
        uint32_t type, reserved;
    } map[3];
    char arguments[2048];
};

static int load(const struct vm *vm, int file, uint64_t offset, uint64_t size, uint64_t address)
{
    void *place = memory_at(&vm->memory, address, size);
    return place && pread_full(file, place, size, (off_t)offset) == (ssize_t)size ? 0 : -1;
}

static void find_entry(int file, const Elf64_Phdr *segment, struct vm_kernel *kernel)
{
    char notes[NOTES_MAX];
    ssize_t size =
        pread_full(file, notes, min_u64(segment->p_filesz, sizeof notes), (off_t)segment->p_offset);
    for (uint64_t at = 0; size > 0 && at + sizeof(Elf64_Nhdr) <= (uint64_t)size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        uint64_t name = at + sizeof note, value = name + round_up(note.n_namesz, 4);
        at = value + round_up(note.n_descsz, 4);
        if (at <= (uint64_t)size && note.n_type == NOTE_PVH_ENTRY && note.n_namesz == 4 &&
            note.n_descsz >= 4 && memcmp(notes + name, "Xen", 4) == 0)
            memcpy(&kernel->entry, notes + value, 4);
    }
}

int vm_load_kernel(struct vm *vm, int file, struct error *err)
{
    struct vm_kernel *kernel = &vm->kernel;
    Elf64_Ehdr header;
    bool valid = pread_full(file, &header, sizeof header, 0) == sizeof header &&
                 memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_X86_64;
    for (unsigned i = 0; valid && i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        valid = pread_full(file, &segment, sizeof segment, at) == sizeof segment;
        if (valid && segment.p_type == PT_NOTE)
            find_entry(file, &segment, kernel);
        if (valid && segment.p_type == PT_LOAD) {
            valid = load(vm, file, segment.p_offset, segment.p_filesz, segment.p_paddr) == 0;
            kernel->end = max_u64(kernel->end, segment.p_paddr + segment.p_memsz);
        }
    }
    if (!valid || !kernel->entry)
        return fail(err, "the guest kernel is damaged. Build or install scant again");
    return 0;
}

static int write_arguments(const struct vm *vm, const char *rest, struct boot_info *info,
                           struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_text(&line, X86_64_KERNEL_ARGUMENTS);
    for (unsigned i = 0; i < vm->setup.device_count; i++)
        buffer_printf(&line, " virtio_mmio.device=%d@%#" PRIx64 ":%u", MMIO_SIZE,
                      arch_first_device + i * MMIO_SIZE, arch_first_line + i);
    buffer_printf(&line, " %s", rest);
    text_copy(info->arguments, sizeof info->arguments, buffer_text(&line));
    return line.failed ? fail_memory(err) : 0;
}

static void add_ram(struct boot_info *info, uint64_t start, uint64_t end)
{
    info->map[info->map_count].at = start;
    info->map[info->map_count].size = end - start;
    info->map[info->map_count++].type = MEMORY_IS_RAM;
}

static int enter_kernel(const struct vcpu *cpu, uint64_t entry, struct error *err)
{
    struct kvm_segment flat = {.limit = UINT32_MAX, .present = 1, .db = 1, .s = 1, .g = 1};
    struct kvm_regs registers = {.rip = entry, .rbx = BOOT_INFO_AT, .rflags = 2};
    struct kvm_sregs special;
    if (ioctl(cpu->fd, KVM_GET_SREGS, &special) < 0)
        return fail_errno(err, "read the first vCPU's registers");
    special.cs = special.ds = flat;
    special.cs.selector = 0x08;
    special.cs.type = 0xb; /* execute, read, accessed */
    special.ds.selector = 0x10;
    special.ds.type = 0x3; /* read, write, accessed */
    special.es = special.fs = special.gs = special.ss = special.ds;
    special.tr = (struct kvm_segment){.limit = 0x67, .selector = 0x18, .type = 0xb, .present = 1};
    special.cr0 = 1; /* protected mode */
    special.cr4 = 0;
    if (ioctl(cpu->fd, KVM_SET_SREGS, &special) < 0 || ioctl(cpu->fd, KVM_SET_REGS, &registers) < 0)
        return fail_errno(err, "set the first vCPU's registers");
    return 0;
}

int vm_boot(struct vm *vm, const struct vm_boot *boot, struct error *err)
{
    struct boot_info info = {
        .magic = START_INFO_MAGIC,
        .version = 1,
        .module_count = 1,
        .modules_at = BOOT_INFO_AT + offsetof(struct boot_info, initramfs),
        .arguments_at = BOOT_INFO_AT + offsetof(struct boot_info, arguments),
        .map_at = BOOT_INFO_AT + offsetof(struct boot_info, map),
    };
    if (write_arguments(vm, boot->arguments, &info, err) < 0)
        return -1;
    info.initramfs.at = round_up(vm->kernel.end, VM_CHUNK);
    if (vm_load_initramfs(vm, boot, info.initramfs.at, &info.initramfs.size, err) < 0)
        return -1;

    const struct memory_region *regions = vm->memory.regions;
    add_ram(&info, 0, LOW_MEMORY_END);
    add_ram(&info, HIGH_MEMORY_AT, regions[0].size);
    if (vm->memory.count > 1)
        add_ram(&info, regions[1].address, regions[1].address + regions[1].size);
    memcpy(vm->ram + BOOT_INFO_AT, &info, sizeof info);
    mp_table_write(vm);
    return enter_kernel(&vm->cpus[0], vm->kernel.entry, err);
}
