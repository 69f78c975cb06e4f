/* The devices of a run, the same on every engine. */
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/paths.h"
#include "base/thread.h"
#include "kvm/state.h"
#include "virtio/blk.h"
#include "virtio/fs.h"
#include "virtio/vhost_user.h"
#include "virtio/vsock.h"
#include "vmm/vmm.h"

static int modules = -1;
static size_t mount_count;

static void on_fault(struct device *device, enum device_cause cause, const char *text)
{
    (void)device;
    static const enum vmm_event_type types[] = {[DEVICE_MISUSED] = VMM_FAULT,
                                                [DEVICE_FULL] = VMM_DISK_FULL,
                                                [DEVICE_HOST_FAILED] = VMM_FAILED};
    vmm_report(types[cause], "", text);
    _exit(EXIT_TRIPPED);
}

static void on_crowded(size_t channel)
{
    char number[24];
    snprintf(number, sizeof number, "%zu", channel - 1);
    vmm_report(VMM_NOTICE, VMM_NOTICE_CROWDED, number);
}

static bool add_device(struct vmm_devices *devices, struct device *device)
{
    if (device)
        devices->list[devices->count++] = device;
    return device != NULL;
}

static int restore_disk(struct layer *layer, struct error *err)
{
    for (size_t i = 0; i < vmm_chain.count; i++) {
        AUTO_BUFFER struct buffer part = {0};
        if (vmm_chain.links[i].disk >= 0 &&
            (saved_get(vmm_chain.links[i].state, SAVED_DISK, &part, err) < 0 ||
             layer_restore(layer, vmm_chain.links[i].disk, &SPAN_OF(part.data, part.size), err) <
                 0))
            return fail_within(err, "start from the snapshot");
    }
    return 0;
}

int vmm_shut_in(const struct vmm_config *config, struct error *err)
{
    struct jail_mount mounts[VMM_MOUNTS_MAX];
    AUTO_FREE char *path = paths_libexec(VMM_MODULES, err);
    if (!path)
        return -1;
    modules = open(path, O_RDONLY | O_CLOEXEC);
    return jail_shut(mounts, mount_count = vmm_list_mounts(config, mounts), err);
}

int vmm_devices_open(struct vmm_devices *devices, const struct vmm_config *config,
                     struct error *err)
{
    int channels[VSOCK_PORTS_MAX];
    for (int i = 0; i < VSOCK_PORTS_MAX; i++)
        channels[i] = VMM_FD_FIRST_PORT + i;
    *devices = (struct vmm_devices){
        .layer = layer_open(VMM_FD_IMAGE, VMM_FD_LAYER, config->disk_limit, err)};
    if (!devices->layer || restore_disk(devices->layer, err) < 0)
        return -1;
    layer_offer_modules(devices->layer, modules);
    bool opened = add_device(devices, blk_open(devices->layer, err)) &&
                  add_device(devices, vsock_open(channels, config->port_count, err)) &&
                  (!config->has_mount || add_device(devices, fs_open(err)));
    if (opened)
        vsock_report_limits(devices->list[VMM_VSOCK], on_crowded);
    return opened ? 0 : -1;
}

struct device *vmm_mount_of(const struct vmm_devices *devices)
{
    struct device *device = devices->count > VMM_WORKSPACE ? devices->list[VMM_WORKSPACE] : NULL;
    return device && device->type->id == VIRTIO_ID_FS ? device : NULL;
}

void vmm_devices_close(struct vmm_devices *devices)
{
    while (devices->count > 0)
        device_close(devices->list[--devices->count]);
    layer_close(devices->layer);
}

int vmm_confine(struct vmm_devices *devices, const struct vmm_config *config,
                const struct jail_filter *filter, struct error *err)
{
    for (size_t i = 0; i < devices->count; i++)
        devices->list[i]->on_fault = on_fault;
    close(VMM_FD_KVM);
    if (jail_restrict_calls(filter, err) < 0)
        return -1;
    struct fuse_server *server =
        mount_count > 0 ? vmm_open_server(config, devices->has_resumed, err) : NULL;
    /* Memory stays mapped, and a link that no mapping needs any more is freed. */
    for (size_t i = 0; i < vmm_chain.count; i++)
        close_fd(&vmm_chain.links[i].state);
    return server ? fs_attach(devices->list[VMM_WORKSPACE], server, err) : mount_count > 0 ? -1 : 0;
}

static void *run_device(void *argument)
{
    struct device *device = argument;
    while (loop_step(&device->loop, -1) >= 0)
        continue;
    device_halt(device, DEVICE_HOST_FAILED, "a device's event loop failed");
    return NULL;
}

int vmm_devices_start(struct vmm_devices *devices, struct error *err)
{
    pthread_t thread;
    if (vmm_prepare_to_save(devices, err) < 0)
        return -1;
    for (size_t i = 0; i < devices->count; i++)
        if (thread_start(&thread, run_device, devices->list[i], err) < 0)
            return -1;
    return 0;
}

static int serve_mount(struct device *mount, char request, int applied, struct error *err)
{
    struct fuse_server *server = fs_lock(mount);
    int result = 0;
    if (request == VMM_UNPIN)
        fuse_server_unpin(server);
    else
        result = fuse_server_sync(server, applied, request == VMM_SYNC_ROLLED_BACK, err);
    fs_unlock(mount);
    return result;
}

static int serve_one(struct vmm_devices *devices, char request, struct message_fds *files,
                     struct error *err)
{
    int first = files->count ? files->fds[0] : -1;
    if (request == VMM_SAVE || request == VMM_SAVE_WHOLE)
        return vmm_save(devices, request == VMM_SAVE_WHOLE, files, err);
    if (request == VMM_UNPIN && first >= 0)
        layer_reopen_frozen(devices->layer, take_fd(&files->fds[0]));
    if (request != VMM_SAVE_DISK && request != VMM_SAVE_HOT)
        return vmm_mount_of(devices) ? serve_mount(vmm_mount_of(devices), request, first, err) : 0;
    if ((request == VMM_SAVE_DISK ? layer_export(devices->layer, first, err)
                                  : vm_save_hot(devices->vm, files->fds[1], first, err)) < 0)
        return -1;
    vmm_report(VMM_SAVED, "", "");
    return 0;
}

int vmm_serve(struct vmm_devices *devices, struct error *err)
{
    for (;;) {
        char request;
        AUTO_FDS struct message_fds files = {0};
        if (message_receive(VMM_FD_CONTROL, &request, 1, &files, 0) != 1)
            return 0;
        if (serve_one(devices, request, &files, err) < 0)
            return -1;
    }
}

int vmm_run_devices(const struct vmm_config *config, struct error *err)
{
    static struct vmm_devices devices;
    static struct vhost_user transports[VMM_DEVICES_MAX];
    if (vmm_shut_in(config, err) < 0 || vmm_devices_open(&devices, config, err) < 0 ||
        vmm_confine(&devices, config, &jail_filter_devices, err) < 0)
        return -1;
    for (size_t i = 0; i < devices.count; i++)
        if (vhost_user_open(&transports[i], devices.list[i], VMM_FD_FIRST_VHOST + (int)i, err) < 0)
            return -1;
    /* Waking its thread is much of what a small request costs. On KVM, a vCPU serves those. */
    if (devices.count > VMM_WORKSPACE)
        devices.list[VMM_WORKSPACE]->loop.eager = true;
    return vmm_devices_start(&devices, err) < 0 ? -1 : vmm_serve(&devices, err);
}
