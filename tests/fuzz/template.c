/* Saved guests. The input is a list of changes to a real one, each an offset and a number, after a
 * number of bytes to cut from its end. KVM is a stand-in that takes any state, and every digest is
 * the same, so that damage gets past it. */
#include "raw.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/digest.h"
#include "kvm/state.h"
#include "protocol/saved.h"
#include "virtio/balloon.h"
#include "virtio/blk.h"

#define RAM_SIZE (2 * VM_CHUNK)
#define DEVICES 2
#define ROW_SIZE 80          /* in the table of parts; it starts with the offset */
#define HEAD_SIZE (32 * KIB) /* all before the guest's memory is within this */

int __wrap_ioctl(int fd, unsigned long request, void *argument);
struct digest __wrap_digest_of(const void *data, size_t size);

int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
    (void)fd, (void)request, (void)argument;
#ifdef __x86_64__
    if (request == KVM_GET_MSRS || request == KVM_SET_MSRS)
        return (int)((const struct kvm_msrs *)argument)->nmsrs;
#endif
    return 0;
}

#ifdef __x86_64__
#include "kvm/x86_64/policy.h"

const struct msr_names *__wrap_machine_msrs_to_save(void);
const struct msr_names *__wrap_machine_msrs_to_save(void)
{
    static const struct msr_names names = {2, {MSR_TSC, MSR_TSC_DEADLINE}};
    return &names;
}
#endif

struct digest __wrap_digest_of(const void *data, size_t size)
{
    (void)data, (void)size;
    return (struct digest){"any"};
}

static struct vm vm;
static struct device *devices[DEVICES];
static struct layer *layer;
static int image, file, frozen;
static char saved[HEAD_SIZE];
static uint64_t saved_size, used_size;

static void open_machine(void)
{
    struct error err;
    image = scratch_file("", 0);
    file = scratch_file("", 0);
    frozen = scratch_file("", 0);
    require((layer = layer_open(image, file, MIB, &err)));
    devices[0] = blk_open(layer, &err);
    devices[1] = balloon_open(&err);
    vm.setup = (struct vm_setup){
        .cpu_count = 1, .memory_size = RAM_SIZE, .devices = devices, .device_count = DEVICES};
    /* Between pages that cannot be touched, which a mapping out of place would replace. */
    vm.mapping = mmap(NULL, RAM_SIZE + 2 * VM_CHUNK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(vm.mapping != MAP_FAILED);
    static bool is_mapped[RAM_SIZE / VM_CHUNK + 1];
    vm.is_mapped = is_mapped;
    vm.ram = vm.mapping + VM_CHUNK;
    require(mprotect(vm.ram, RAM_SIZE, PROT_READ | PROT_WRITE) == 0);
    vm.memory = (struct guest_memory){{{0, RAM_SIZE, vm.ram}}, 1};
    for (size_t i = 0; i < DEVICES; i++)
        require(devices[i] && mmio_open(&vm.transports[i], devices[i], &vm.memory, &err) == 0);
}

static void close_machine(void)
{
    require(write(file, vm.mapping, 1) < 0 && write(file, vm.ram + RAM_SIZE, 1) < 0);
    for (size_t i = 0; i < DEVICES; i++)
        device_close(devices[i]);
    layer_close(layer);
    close(image);
    close(file);
    close(frozen);
    munmap(vm.mapping, RAM_SIZE + 2 * VM_CHUNK);
}

void fuzz_setup(void)
{
    static char block[LAYER_BLOCK];
    struct error err;
    open_machine();
    struct iovec part = {block, sizeof block};
    require(layer_write(layer, 1, &(struct span){&part, 1, sizeof block}, &err) == 0);
    for (size_t i = 0; i < DEVICES; i++) {
        struct driver driver = {devices[i], .mmio = vm.transports[i]};
        driver_activate(&driver,
                        (struct queue_layout[]){raw_layout(0), raw_layout(1), raw_layout(2)}, true);
        vm.transports[i].state = driver.mmio.state;
    }
    AUTO_CLOSE int template = scratch_file("", 0);
    AUTO_CLOSE int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer blocks = {0}, disk = {0};
    vm.ram[0] = vm.ram[RAM_SIZE - 1] = 1;
    require(vm_save_machine(&vm, template, &err) == 0 &&
            layer_save_blocks(layer, &blocks, &err) == 0 &&
            saved_put(template, SAVED_BLOCKS, &blocks, &err) == 0 &&
            layer_save(layer, false, &disk, &err) == 0 &&
            saved_put(template, SAVED_DISK, &disk, &err) == 0 &&
            vm_save_hot(&vm, pagemap, template, &err) == 0);
    /* The list of its memory is the last part, and is brought forward to be within reach. */
    uint64_t place = saved_end(template, sizeof place);
    AUTO_BUFFER struct buffer list = {0};
    require(vm_save_memory(&vm, pagemap, false, template, &err) == 0 &&
            saved_get(template, SAVED_MEMORY, &list, &err) == 0);
    require(pwrite_full(template, list.data, list.size, (off_t)place) == 0);
    require(pwrite_full(template, &place, sizeof place, SAVED_MEMORY * ROW_SIZE) == 0);
    require(pread_full(template, saved, sizeof saved, 0) == sizeof saved);
    saved_size = (uint64_t)lseek(template, 0, SEEK_END);
    for (used_size = HEAD_SIZE; !saved[used_size - 1];)
        used_size--;
    close_machine();
}

static bool restore(int template, struct error *err)
{
    AUTO_BUFFER struct buffer disk = {0}, blocks = {0}, hot = {0};
    return saved_get(template, SAVED_DISK, &disk, err) == 0 &&
           layer_restore(layer, frozen, &SPAN_OF(disk.data, disk.size), err) == 0 &&
           vm_map_memory(&vm, template, err) == 0 &&
           saved_get(template, SAVED_BLOCKS, &blocks, err) == 0 &&
           layer_restore_blocks(layer, &SPAN_OF(blocks.data, blocks.size), err) == 0 &&
           vm_copy_hot(&vm, template, &hot, err) == 0 &&
           vm_restore_machine(&vm, template, err) == 0;
}

void fuzz_one(struct input *in)
{
    static char head[HEAD_SIZE];
    uint64_t cut = min_u64(input_edgy(in), saved_size);
    bool is_intact = cut == 0 && in->size == 0;
    memcpy(head, saved, sizeof head);
    while (in->size > 0) {
        size_t at = input_number(in, 2) * sizeof(uint32_t) % round_up(used_size, 8);
        memcpy(head + at, &(uint32_t){(uint32_t)input_edgy(in)}, sizeof(uint32_t));
    }
    AUTO_CLOSE int template = scratch_file(head, sizeof head);
    struct error err = {0};
    require(ftruncate(template, (off_t)(saved_size - cut)) == 0);
    open_machine();
    if (restore(template, &err)) {
        for (size_t i = 0; i < DEVICES; i++)
            driver_settle(devices[i]);
        /* A mapping past the end of the file would be a SIGBUS. */
        for (uint64_t at = VM_CHUNK; at <= RAM_SIZE; at += VM_CHUNK)
            (void)*(volatile char *)(vm.ram + at - 1);
    } else {
        require(!is_intact && err.text[0]);
    }
    close_machine();
}
