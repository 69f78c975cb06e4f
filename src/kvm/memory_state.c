/* Saved memory is mapped privately, so a page is this process's own exactly if it has been written
 * since, whether by a vCPU or by a device. */
#include "kvm/state.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "kvm/arch.h"
#include "protocol/saved.h"

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
#define PAGES_AT_ONCE 4096
/* Each makes up to two mappings, and Linux allows a process 65,530. */
#define EXTENTS_MAX (56000 / 2 / SAVED_CHAIN_MAX)
#define GAP_PAGES 4 /* copying this many costs about what one more mapping does */

/* Newer than the oldest headers that scant builds with. */
#define POPULATE_FOR_WRITING 23
struct pre_fault {
    uint64_t address, size, unused[6];
};
#define PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, struct pre_fault)

static struct saved_extent *first_of(const struct buffer *list)
{
    return (struct saved_extent *)(void *)list->data;
}

static size_t count_of(const struct buffer *list)
{
    return list->size / sizeof(struct saved_extent);
}

static void add_range(struct buffer *list, uint64_t start, uint64_t size, uint64_t gap)
{
    struct saved_extent *last = list->size ? first_of(list) + count_of(list) - 1 : NULL;
    if (last && start - (last->start + last->size) <= gap)
        last->size = start + size - last->start;
    else
        buffer_add(list, &(struct saved_extent){start, size}, sizeof *last);
}

static int find_pages(const struct vm *vm, int pagemap, bool whole, uint64_t gap,
                      struct buffer *list, struct error *err)
{
    uint64_t page = (uint64_t)getpagesize(), total = vm->setup.memory_size;
    uint64_t entries[PAGES_AT_ONCE];
    for (uint64_t at = 0; at < total;) {
        size_t count = min_u64(PAGES_AT_ONCE, (total - at) / page), size = count * sizeof *entries;
        off_t place = (off_t)((uintptr_t)(vm->ram + at) / page * sizeof *entries);
        if (pread_full(pagemap, entries, size, place) != (ssize_t)size)
            return fail_errno(err, "find the memory that the guest has written");
        for (size_t i = 0; i < count; i++, at += page)
            if (((entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) && !(entries[i] & PAGE_OF_FILE)) ||
                (whole && vm->is_mapped[at / VM_CHUNK]))
                add_range(list, at, page, gap);
    }
    while (count_of(list) > EXTENTS_MAX) {
        AUTO_BUFFER struct buffer finer = *list;
        *list = (struct buffer){.failed = finer.failed};
        gap = 2 * gap + page;
        for (size_t i = 0; i < count_of(&finer); i++)
            add_range(list, first_of(&finer)[i].start, first_of(&finer)[i].size, gap);
    }
    return list->failed ? fail_memory(err) : 0;
}

int vm_save_memory(struct vm *vm, int pagemap, bool whole, int file, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    if (find_pages(vm, pagemap, whole, GAP_PAGES * (uint64_t)getpagesize(), &list, err) < 0)
        return -1;
    uint64_t offset = saved_end(file, VM_CHUNK);
    for (size_t i = 0; i < count_of(&list); i++) {
        struct saved_extent *extent = first_of(&list) + i;
        if (pwrite_full(file, vm->ram + extent->start, extent->size, (off_t)offset) < 0)
            return fail_errno(err, "write the guest's memory");
        extent->offset = offset;
        offset += extent->size;
    }
    return saved_put(file, SAVED_MEMORY, &list, err);
}

static int read_extents(const struct vm *vm, int file, enum saved_part part, struct buffer *list,
                        struct error *err)
{
    uint64_t total = vm->setup.memory_size, end = saved_end(file, 1);
    if (saved_get(file, part, list, err) < 0)
        return -1;
    for (size_t i = 0; i < count_of(list); i++) {
        struct saved_extent it = first_of(list)[i];
        if (i == EXTENTS_MAX || (it.start | it.size | it.offset) % (uint64_t)getpagesize() ||
            it.start > total || it.size > total - it.start || it.offset > end ||
            it.size > end - it.offset)
            return fail(err, "its memory is cut short or misplaced");
    }
    return 0;
}

int vm_map_memory(struct vm *vm, int file, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    if (read_extents(vm, file, SAVED_MEMORY, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < count_of(&list); i++) {
        struct saved_extent it = first_of(&list)[i];
        if (mmap(vm->ram + it.start, it.size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, (off_t)it.offset) == MAP_FAILED)
            return fail_errno(err, "map its memory");
        for (uint64_t at = it.start / VM_CHUNK; at * VM_CHUNK < it.start + it.size; at++)
            vm->is_mapped[at] = true;
    }
    return 0;
}

int vm_save_hot(struct vm *vm, int pagemap, int file, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    return find_pages(vm, pagemap, false, 0, &list, err) < 0
               ? -1
               : saved_put(file, SAVED_HOT, &list, err);
}

int vm_copy_hot(struct vm *vm, int file, struct buffer *hot, struct error *err)
{
    if (read_extents(vm, file, SAVED_HOT, hot, err) < 0)
        return -1;
    for (size_t i = 0; i < count_of(hot); i++)
        madvise(vm->ram + first_of(hot)[i].start, first_of(hot)[i].size, POPULATE_FOR_WRITING);
    return 0;
}

void vm_map_hot(struct vm *vm, const struct buffer *hot)
{
    const struct memory_region *region = vm->memory.regions;
    for (size_t i = 0; i < count_of(hot); i++) {
        struct saved_extent it = first_of(hot)[i];
        if (it.start >= region->size && region == vm->memory.regions)
            region += vm->memory.count - 1;
        struct pre_fault range = {region->address + (uint64_t)(vm->ram + it.start - region->host),
                                  it.size};
        if (ioctl(vm->cpus[0].fd, PRE_FAULT_MEMORY, &range) < 0)
            return;
    }
}
