/* The domain's XML. libvirt has no element for a vhost-user vsock device, nor a working one for a
 * vhost-user disk on virtio-mmio, so the devices are given as QEMU's own options. */
#include "engine/libvirt/helper.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"
#include "record/record.h"
#include "vmm/vmm.h"

#define DAC_MODEL "<model>dac</model>"
#define FIRST_LABEL_START ">+" /* of <baselabel type='kvm'>+UID:+GID</baselabel> */

/* Only a system daemon offers the DAC model. Its own user is the better one for QEMU, but only root
 * could kill a process of that user. */
struct qemu_user domain_choose_user(const char *capabilities)
{
    const char *model = strstr(capabilities, DAC_MODEL);
    const char *label = model ? strstr(model, FIRST_LABEL_START) : NULL;
    struct qemu_user user = {geteuid(), getegid(), model != NULL};
    if (label && user.uid == 0) {
        char *end;
        user.uid = (uid_t)strtoul(label + 1, &end, 10);
        user.gid = (gid_t)strtoul(end + (*end == ':'), NULL, 10);
    }
    return user;
}

static void add_text(struct buffer *xml, const char *before, const char *text, const char *after)
{
    buffer_add_text(xml, before);
    for (; *text; text++) {
        if (strchr("<>&'\t\n\r", *text))
            buffer_printf(xml, "&#%d;", *text);
        else
            buffer_add(xml, text, 1);
    }
    buffer_add_text(xml, after);
}

static int add_boot(struct buffer *xml, const struct libvirt_config *config, struct error *err)
{
    AUTO_FREE char *kernel = paths_libexec(VMM_KERNEL, err);
    AUTO_FREE char *initramfs = paths_libexec(VMM_INITRAMFS, err);
    AUTO_BUFFER struct buffer arguments = {0};
    if (!kernel || !initramfs)
        return -1;
    domain_kernel_arguments(config, &arguments);
    buffer_printf(&arguments, " %s", config->guest.kernel_arguments);
    buffer_printf(xml, "<os><type arch='%s' machine='%s'>hvm</type>", domain_machine.arch,
                  domain_machine.type);
    add_text(xml, "<kernel>", kernel, "</kernel>");
    add_text(xml, "<initrd>", initramfs, "</initrd>");
    add_text(xml, "<cmdline>", buffer_text(&arguments), "</cmdline></os>");
    xml->failed |= arguments.failed;
    return 0;
}

static void add_devices(struct buffer *xml, const struct libvirt_config *config)
{
    buffer_add_text(xml,
                    "<devices><controller type='usb' model='none'/><memballoon model='none'/>");
    add_text(xml, "<serial type='unix'><source mode='connect' path='", config->folder,
             "/" LIBVIRT_CONSOLE_SOCKET "'/></serial></devices>");
    AUTO_STRINGS struct strings options = {0};
    strings_add(&options, "-machine");
    strings_add(&options, domain_machine.properties);
    vmm_qemu_devices(&config->guest, config->folder, &options);
    buffer_add_text(xml, "<qemu:commandline>");
    for (size_t i = 0; i < options.count; i++)
        add_text(xml, "<qemu:arg value='", options.items[i], "'/>");
    buffer_add_text(xml, "</qemu:commandline>");
    xml->failed |= options.failed;
}

int domain_describe(struct buffer *xml, const struct libvirt_config *config,
                    const struct qemu_user *user, struct error *err)
{
    buffer_printf(xml,
                  "<domain type='%s' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>"
                  "<name>scant-%.*s</name><uuid>%s</uuid>"
                  "<vcpu>%u</vcpu><cpu mode='maximum'/>"
                  "<memory unit='MiB' dumpCore='off'>%" PRIu64 "</memory>"
                  "<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>"
                  "<on_poweroff>destroy</on_poweroff><on_reboot>destroy</on_reboot>"
                  "<on_crash>destroy</on_crash>",
                  config->uses_kvm ? "kvm" : "qemu", RECORD_SHORT_ID, config->id, config->id,
                  config->guest.cpus, config->guest.memory / MIB);
    /* With relabelling, libvirt would make QEMU's user the owner of scant's own kernel. */
    if (user->is_chosen)
        buffer_printf(xml,
                      "<seclabel type='static' model='dac' relabel='no'>"
                      "<label>+%u:+%u</label></seclabel>",
                      user->uid, user->gid);
    if (add_boot(xml, config, err) < 0)
        return -1;
    add_devices(xml, config);
    buffer_add_text(xml, "</domain>");
    return xml->failed ? fail_memory(err) : 0;
}
