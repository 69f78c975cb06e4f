#include "kvm/template.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/memory.h"
#include "kvm/arch.h"

#define MAGIC "scant template 1"
#define STATE_MAX (64 * MIB)
#define END_OF_LIST UINT64_MAX
#define PAGE_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)
#define SMALLEST_PAGE 4096

/* The header is followed by the state, and then, from the next multiple of VM_CHUNK, by memory. The
 * state is the extents, the disk's written blocks, each transport's, and the architecture's. */
struct header {
    char magic[sizeof MAGIC - 1];
    uint64_t memory_size, cpu_count, device_count, state_size;
    struct digest state_digest;
};

struct extent {
    uint64_t start, size; /* in guest memory */
};

static uint64_t memory_offset(const struct header *header)
{
    return round_up(sizeof *header + header->state_size, VM_CHUNK);
}

static int save_disk(struct layer *layer, struct buffer *state, struct error *err)
{
    for (uint64_t block = 0; (block = layer_next_written(layer, block)) < LAYER_BLOCKS; block++) {
        char data[LAYER_BLOCK];
        struct iovec part = {data, sizeof data};
        if (layer_read(layer, block, &(struct span){&part, 1, sizeof data}, err) < 0)
            return -1;
        buffer_add(state, &block, sizeof block);
        buffer_add(state, data, sizeof data);
    }
    buffer_add(state, &(uint64_t){END_OF_LIST}, sizeof(uint64_t));
    return 0;
}

/* Chunks that were never touched are left out, and are plain zeros in a clone. If the map cannot be
 * read, the chunk is kept. */
static bool is_touched(int pagemap, const char *chunk)
{
    uint64_t entries[VM_CHUNK / SMALLEST_PAGE];
    size_t page = (size_t)getpagesize(), count = VM_CHUNK / page;
    size_t size = count * sizeof *entries;
    off_t at = (off_t)((uintptr_t)chunk / page * sizeof *entries);
    if (pread_full(pagemap, entries, size, at) != (ssize_t)size)
        return true;
    for (size_t i = 0; i < count; i++)
        if (entries[i] & PAGE_PRESENT_OR_SWAPPED)
            return true;
    return false;
}

static void find_extents(const struct vm *vm, int pagemap, struct buffer *extents)
{
    for (uint64_t at = 0; at < vm->setup.memory_size; at += VM_CHUNK) {
        struct extent extent = {at, 0};
        for (; at < vm->setup.memory_size && is_touched(pagemap, vm->ram + at); at += VM_CHUNK)
            extent.size += VM_CHUNK;
        if (extent.size > 0)
            buffer_add(extents, &extent, sizeof extent);
    }
}

static struct header header_for(const struct vm *vm)
{
    struct header header;
    memset(&header, 0, sizeof header);
    memcpy(header.magic, MAGIC, sizeof header.magic);
    header.memory_size = vm->setup.memory_size;
    header.cpu_count = vm->setup.cpu_count;
    header.device_count = vm->setup.device_count;
    return header;
}

int template_save(struct vm *vm, struct layer *layer, int pagemap, int file, struct error *err)
{
    AUTO_BUFFER struct buffer state = {0}, extents = {0};
    find_extents(vm, pagemap, &extents);
    buffer_add(&state, extents.data, extents.size);
    buffer_add(&state, &(struct extent){0}, sizeof(struct extent));
    if (save_disk(layer, &state, err) < 0)
        return -1;
    for (size_t i = 0; i < vm->setup.device_count; i++) {
        struct mmio_state transport = mmio_save(&vm->transports[i]);
        buffer_add(&state, &transport, sizeof transport);
    }
    if (arch_save(vm, &state, err) < 0)
        return TEMPLATE_REFUSED;
    if (state.failed || extents.failed)
        return fail_memory(err);

    struct header header = header_for(vm);
    header.state_size = state.size;
    header.state_digest = digest_of(state.data, state.size);
    bool written = write_full(file, &header, sizeof header) == 0 &&
                   write_full(file, state.data, state.size) == 0 &&
                   lseek(file, (off_t)memory_offset(&header), SEEK_SET) >= 0;
    for (size_t at = 0; written && at < extents.size; at += sizeof(struct extent)) {
        struct extent extent;
        memcpy(&extent, extents.data + at, sizeof extent);
        written = write_full(file, vm->ram + extent.start, extent.size) == 0;
    }
    return written ? 0 : fail_errno(err, "write the template");
}

static int restore_disk(struct layer *layer, struct span *state, struct error *err)
{
    uint64_t block = 0;
    while (span_read(state, &block, sizeof block) && block < LAYER_BLOCKS) {
        struct iovec part;
        struct span data;
        if (!span_split(state, LAYER_BLOCK, &part, &data))
            break;
        if (layer_write(layer, block, &data, err) < 0)
            return -1;
    }
    return block == END_OF_LIST ? 0 : fail(err, "its disk blocks are damaged");
}

static int restore_memory(struct vm *vm, int file, uint64_t offset, struct span *state,
                          struct error *err)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return fail_errno(err, "measure it");
    uint64_t total = vm->setup.memory_size;
    struct extent extent;
    for (; span_read(state, &extent, sizeof extent) && extent.size > 0; offset += extent.size) {
        if ((extent.start | extent.size) % VM_CHUNK || extent.start > total ||
            extent.size > total - extent.start || offset + extent.size > (uint64_t)status.st_size)
            return fail(err, "its memory is cut short or misplaced");
        if (mmap(vm->ram + extent.start, extent.size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, (off_t)offset) == MAP_FAILED)
            return fail_errno(err, "map its memory");
    }
    return 0;
}

static int read_state(const struct vm *vm, int file, struct header *header, struct buffer *state,
                      struct error *err)
{
    struct header expected = header_for(vm);
    if (pread_full(file, header, sizeof *header, 0) != sizeof *header ||
        memcmp(header, &expected, offsetof(struct header, state_size)) != 0 ||
        header->state_size == 0 || header->state_size > STATE_MAX)
        return fail(err, "its header is not this machine's");
    char *data = buffer_reserve(state, header->state_size);
    if (!data)
        return fail_memory(err);
    if (pread_full(file, data, header->state_size, sizeof *header) != (ssize_t)header->state_size ||
        strcmp(digest_of(data, header->state_size).hex, header->state_digest.hex) != 0)
        return fail(err, "its state is damaged");
    buffer_resize(state, header->state_size);
    return 0;
}

int template_restore(struct vm *vm, struct layer *layer, int file, struct error *err)
{
    struct header header;
    AUTO_BUFFER struct buffer bytes = {0};
    if (read_state(vm, file, &header, &bytes, err) < 0)
        return -1;
    struct iovec whole = {bytes.data, bytes.size};
    struct span state = {&whole, 1, bytes.size};
    struct mmio_state transports[VM_DEVICES_MAX];
    /* Memory comes first: KVM reads and writes guest pages as it takes the vCPUs' state. */
    if (restore_memory(vm, file, memory_offset(&header), &state, err) < 0 ||
        restore_disk(layer, &state, err) < 0)
        return -1;
    if (!span_read(&state, transports, vm->setup.device_count * sizeof *transports))
        return fail(err, "its devices are missing");
    if (arch_restore(vm, &state, err) < 0)
        return TEMPLATE_REFUSED;
    for (size_t i = 0; i < vm->setup.device_count; i++) {
        if (!mmio_restore(&vm->transports[i], &transports[i]))
            return fail(err, "its devices are damaged");
        /* An interrupt may have been on its way when the guest was saved. */
        vm_interrupt(&vm->lines[i]);
    }
    return 0;
}
