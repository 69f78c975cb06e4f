/* The two modes that use KVM. The machine is built before the jail closes, and runs only after. */
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "kvm/template.h"
#include "virtio/balloon.h"
#include "virtio/vsock.h"
#include "vmm/vmm.h"

static struct vmm_devices devices;
static struct vm vm;
static bool init_is_ready;

static void on_stop(const char *why)
{
    vmm_report(VMM_STOPPED, "", why);
    _exit(0);
}

static int open_machine(const struct vmm_config *config, struct error *err)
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
    };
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

static int boot_cold(const struct vmm_config *config, struct error *err)
{
    AUTO_CLOSE int kernel = open_boot_file(VMM_KERNEL, err);
    AUTO_CLOSE int initramfs = kernel < 0 ? -1 : open_boot_file(VMM_INITRAMFS, err);
    if (initramfs < 0 || open_machine(config, err) < 0)
        return -1;
    return vm_boot(&vm, &(struct vm_boot){kernel, initramfs, config->kernel_arguments}, err);
}

static void report_bad_template(int result, const struct error *err)
{
    vmm_report(VMM_BAD_TEMPLATE, result == TEMPLATE_REFUSED ? VMM_HOSTS_FAULT : "", err->text);
}

static int resume_or_boot(const struct vmm_config *config, struct error *err)
{
    AUTO_CLOSE int file = VMM_FD_TEMPLATE;
    if (!config->has_template)
        return boot_cold(config, err);
    if (open_machine(config, err) < 0)
        return -1;
    int result = template_restore(&vm, devices.layer, file, err);
    if (result == 0)
        return 0;
    report_bad_template(result, err);
    vm_close(&vm);
    vmm_devices_close(&devices);
    return boot_cold(config, err);
}

int vmm_run_kvm(const struct vmm_config *config, struct error *err)
{
    if (resume_or_boot(config, err) < 0 ||
        vmm_confine(&devices, config, &jail_filter_vmm, err) < 0 || vm_start(&vm, err) < 0 ||
        vmm_devices_start(&devices, err) < 0)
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

int vmm_make_template(const struct vmm_config *config, struct error *err)
{
    AUTO_CLOSE int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (boot_cold(config, err) < 0 || vmm_confine(&devices, config, &jail_filter_template, err) < 0)
        return -1;
    vsock_hold(devices.list[VMM_VSOCK], on_first_packet);
    if (vm_start(&vm, err) < 0 || serve_until_ready(err) < 0)
        return -1;
    vm_pause(&vm);
    int result = template_save(&vm, devices.layer, pagemap, VMM_FD_TEMPLATE, err);
    if (result < 0)
        report_bad_template(result, err);
    else
        vmm_report(VMM_SAVED, "", "");
    return 0;
}
