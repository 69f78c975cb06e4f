/* The devices of a run, the same on every engine. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/message.h"
#include "base/thread.h"
#include "virtio/blk.h"
#include "virtio/fs.h"
#include "virtio/vhost_user.h"
#include "virtio/vsock.h"
#include "vmm/vmm.h"

#define JAILED_WORKSPACE "/workspace"
#define JAILED_STAGE "/stage"

static void on_fault(struct device *device, enum device_cause cause, const char *text)
{
    (void)device;
    static const enum vmm_event_type types[] = {[DEVICE_MISUSED] = VMM_FAULT,
                                                [DEVICE_FULL] = VMM_DISK_FULL,
                                                [DEVICE_HOST_FAILED] = VMM_FAILED};
    vmm_report(types[cause], "", text);
    _exit(EXIT_TRIPPED);
}

static void on_notice(void *context, const char *kind, const char *text)
{
    (void)context;
    vmm_report(VMM_NOTICE, kind, text);
}

static bool add_device(struct vmm_devices *devices, struct device *device)
{
    if (device)
        devices->list[devices->count++] = device;
    return device != NULL;
}

int vmm_devices_open(struct vmm_devices *devices, const struct vmm_config *config,
                     struct error *err)
{
    int channels[VSOCK_PORTS_MAX];
    for (int i = 0; i < VSOCK_PORTS_MAX; i++)
        channels[i] = VMM_FD_FIRST_PORT + i;
    *devices = (struct vmm_devices){
        .layer = layer_open(VMM_FD_IMAGE, VMM_FD_LAYER, config->disk_limit, err)};
    bool opened = devices->layer && add_device(devices, blk_open(devices->layer, err)) &&
                  add_device(devices, vsock_open(channels, config->port_count, err)) &&
                  (!config->has_workspace || add_device(devices, fs_open(err)));
    return opened ? 0 : -1;
}

void vmm_devices_close(struct vmm_devices *devices)
{
    while (devices->count > 0)
        device_close(devices->list[--devices->count]);
    layer_close(devices->layer);
}

static int open_workspace(struct device *device, const struct vmm_config *config, struct error *err)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    struct fuse_setup setup = {
        .settings = &config->fuse,
        .workspace = open(JAILED_WORKSPACE, flags),
        .stage = -1,
        .extra = config->has_extra ? VMM_FD_EXTRA : -1,
        .notice = on_notice,
    };
    if (setup.workspace < 0) {
        error_set_errno(err, "open the workspace %s", config->workspace);
        return fail_advise(err, "The jail has no privileges, so run scant as a user who owns it");
    }
    if (config->stage[0] && (setup.stage = open(JAILED_STAGE, flags)) < 0)
        return fail_errno(err, "open the stage %s", config->stage);
    struct fuse_server *server = fuse_server_open(&setup, err);
    return server ? fs_attach(device, server, err) : -1;
}

int vmm_confine(struct vmm_devices *devices, const struct vmm_config *config,
                const struct jail_filter *filter, struct error *err)
{
    struct jail_mount mounts[] = {
        {config->workspace, JAILED_WORKSPACE, JAIL_READ, .exact = true},
        {config->stage, JAILED_STAGE, JAIL_WRITE},
    };
    size_t count = !config->workspace[0] ? 0 : config->stage[0] ? 2 : 1;
    for (size_t i = 0; i < devices->count; i++)
        devices->list[i]->on_fault = on_fault;
    close(VMM_FD_KVM);
    if (jail_enter(filter, mounts, count, err) < 0)
        return -1;
    return count > 0 ? open_workspace(devices->list[VMM_WORKSPACE], config, err) : 0;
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
    for (size_t i = 0; i < devices->count; i++)
        if (thread_start(&thread, run_device, devices->list[i], err) < 0)
            return -1;
    return 0;
}

int vmm_serve(struct vmm_devices *devices, struct error *err)
{
    for (;;) {
        char request;
        AUTO_FDS struct message_fds file = {0};
        if (message_receive(VMM_FD_CONTROL, &request, 1, &file, 0) != 1 || file.count != 1)
            return 0;
        if (layer_export(devices->layer, file.fds[0], err) < 0)
            return -1;
        vmm_report(VMM_SAVED, "", "");
    }
}

int vmm_run_devices(const struct vmm_config *config, struct error *err)
{
    static struct vmm_devices devices;
    static struct vhost_user transports[VMM_DEVICES_MAX];
    if (vmm_devices_open(&devices, config, err) < 0 ||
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
