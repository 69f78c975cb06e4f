/* The two modes that use KVM. The machine is built in the jail, and runs only once the system
 * calls are restricted too. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "kvm/state.h"
#include "virtio/balloon.h"
#include "virtio/vsock.h"
#include "vmm/vmm.h"

static struct vmm_devices devices;
static struct vm vm;
static int kernel, initramfs;
static bool init_is_ready;
static struct {
    int result;
    struct error err;
    struct buffer hot;
} filled;

static void on_stop(const char *why)
{
    vmm_report(VMM_STOPPED, "", why);
    _exit(0);
}

static int open_machine(const struct vmm_config *config, void (*fill)(struct vm *vm),
                        struct error *err)
{
    if (vmm_devices_open(&devices, config, err) < 0 ||
        !(devices.list[devices.count++] = balloon_open(err)))
        return -1;
    struct vm_setup setup = {
        .kvm = VMM_FD_KVM,
        .console = STDOUT_FILENO,
        .cpu_count = config->cpus,
        .memory_size = config->memory,
        .devices = devices.list,
        .device_count = devices.count,
        .on_stop = on_stop,
        .fill = fill,
    };
    devices.vm = &vm;
    return vm_open(&vm, &setup, err);
}

static int open_boot_file(const char *name, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(name, err);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0 || !path)
        return fd;
    error_set_errno(err, "open %s", path);
    return fail_advise(err, "Build or install scant again");
}

static int shut_in(const struct vmm_config *config, struct error *err)
{
    if ((kernel = open_boot_file(VMM_KERNEL, err)) < 0 ||
        (initramfs = open_boot_file(VMM_INITRAMFS, err)) < 0)
        return -1;
    return vmm_shut_in(config, err);
}

static int confine(const struct vmm_config *config, struct error *err)
{
    close_fd(&kernel);
    close_fd(&initramfs);
    return vmm_confine(&devices, config, &jail_filter_vmm, err);
}

static void fill_with_kernel(struct vm *own)
{
    filled.result = vm_load_kernel(own, kernel, &filled.err);
}

static int boot_cold(const struct vmm_config *config, struct error *err)
{
    if (open_machine(config, fill_with_kernel, err) < 0)
        return -1;
    *err = filled.err;
    return filled.result < 0
               ? -1
               : vm_boot(&vm, &(struct vm_boot){initramfs, config->kernel_arguments}, err);
}

static void report_bad_template(int result, const struct error *err)
{
    vmm_report(VMM_BAD_TEMPLATE, result == VM_STATE_REFUSED ? VMM_HOSTS_FAULT : "", err->text);
}

/* Only the last link's disk blocks and hot pages count, and only a template has any. */
static int restore_memory(struct error *err)
{
    AUTO_BUFFER struct buffer blocks = {0};
    int last = vmm_chain.links[vmm_chain.count - 1].state;
    for (size_t i = 0; i < vmm_chain.count; i++)
        if (vm_map_memory(&vm, vmm_chain.links[i].state, err) < 0)
            return -1;
    if (saved_get(last, SAVED_BLOCKS, &blocks, err) < 0 ||
        layer_restore_blocks(devices.layer, &SPAN_OF(blocks.data, blocks.size), err) < 0)
        return -1;
    return vm_copy_hot(&vm, last, &filled.hot, err);
}

static void fill_from_chain(struct vm *own)
{
    (void)own;
    filled.result = restore_memory(&filled.err);
}

static int resume_or_boot(const struct vmm_config *config, struct error *err)
{
    if (!config->resumes)
        return boot_cold(config, err);
    if (open_machine(config, fill_from_chain, err) < 0)
        return -1;
    *err = filled.err;
    /* No room for its disk blocks is no fault of the template's, and would stop a cold boot too. */
    if (filled.result < 0 && (means_full_disk(err->code) || err->code == EFBIG))
        return -1;
    int result = filled.result < 0
                     ? -1
                     : vm_restore_machine(&vm, vmm_chain.links[vmm_chain.count - 1].state, err);
    if ((devices.has_resumed = result == 0)) {
        vm_map_hot(&vm, &filled.hot);
        vmm_report(VMM_RESUMED, "", "");
        return 0;
    }
    report_bad_template(result, err);
    vm_close(&vm);
    vmm_devices_close(&devices);
    return boot_cold(config, err);
}

int vmm_run_kvm(const struct vmm_config *config, struct error *err)
{
    if (shut_in(config, err) < 0 || resume_or_boot(config, err) < 0 || confine(config, err) < 0 ||
        vm_start(&vm, err) < 0 || vmm_devices_start(&devices, err) < 0)
        return -1;
    return vmm_serve(&devices, err);
}

static void on_first_packet(void)
{
    init_is_ready = true;
}

/* The devices share this thread, so that they are at rest as soon as it stops serving them. */
static int serve_until_ready(struct error *err)
{
    struct pollfd loops[VMM_DEVICES_MAX];
    for (size_t i = 0; i < devices.count; i++)
        loops[i] = (struct pollfd){.fd = devices.list[i]->loop.fd, .events = POLLIN};
    while (!init_is_ready) {
        if (poll(loops, devices.count, -1) < 0)
            return fail_errno(err, "wait for the devices");
        for (size_t i = 0; i < devices.count; i++)
            if (loops[i].revents)
                loop_step(&devices.list[i]->loop, 0);
    }
    return 0;
}

static int save_template(int pagemap, struct error *err)
{
    AUTO_BUFFER struct buffer blocks = {0};
    int result = vm_save_machine(&vm, VMM_FD_TEMPLATE, err);
    if (result < 0)
        return result;
    if (layer_save_blocks(devices.layer, &blocks, err) < 0 ||
        saved_put(VMM_FD_TEMPLATE, SAVED_BLOCKS, &blocks, err) < 0)
        return -1;
    return vm_save_memory(&vm, pagemap, false, VMM_FD_TEMPLATE, err);
}

int vmm_make_template(const struct vmm_config *config, struct error *err)
{
    AUTO_CLOSE int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (shut_in(config, err) < 0 || boot_cold(config, err) < 0 || confine(config, err) < 0)
        return -1;
    vsock_hold(devices.list[VMM_VSOCK], on_first_packet);
    if (vm_start(&vm, err) < 0 || serve_until_ready(err) < 0)
        return -1;
    vm_pause(&vm);
    int result = save_template(pagemap, err);
    if (result < 0)
        report_bad_template(result, err);
    else
        vmm_report(VMM_SAVED, "", "");
    return 0;
}
