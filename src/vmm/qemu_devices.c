/* QEMU's options for the guest's devices, whether scant starts it or libvirt does. */
#include "guest_protocol.h"
#include "vmm/vmm.h"

static const char *const vhost_devices[] = {
    [VMM_DISK] = "vhost-user-blk,num-queues=1,queue-size=256",
    [VMM_VSOCK] = "vhost-user-vsock-device",
    [VMM_WORKSPACE] = ("vhost-user-fs-device,queue-size=1024,tag=" GUEST_FS_TAG),
};

void vmm_qemu_devices(const struct vmm_config *config, const char *folder, struct strings *options)
{
    /* Within an option's value, a comma is written twice. */
    AUTO_BUFFER struct buffer path = {0};
    for (const char *at = folder; at && *at; at++)
        buffer_add(&path, *at == ',' ? ",," : at, *at == ',' ? 2 : 1);
    strings_add(options, "-global");
    strings_add(options, "virtio-mmio.force-legacy=false");
    strings_add(options, "-device");
    strings_add(options, "virtio-balloon-device,free-page-reporting=on");
    for (int i = 0; i < vmm_device_count(config); i++) {
        strings_add(options, "-chardev");
        if (folder)
            strings_printf(options, "socket,id=device%d,path=%s/%d", i, buffer_text(&path), i);
        else
            strings_printf(options, "socket,id=device%d,fd=%d", i, VMM_FD_FIRST_VHOST + i);
        strings_add(options, "-device");
        strings_printf(options, "%s,chardev=device%d", vhost_devices[i], i);
    }
    options->failed |= path.failed;
}
