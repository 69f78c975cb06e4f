/* scant-vmm: runs a guest, or its devices, in a jail. See protocol.h. */
#include <signal.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/message.h"
#include "vmm/vmm.h"

static int try_jail(const struct vmm_config *config, struct error *err)
{
    (void)config;
    return jail_enter(&jail_filter_vmm, NULL, 0, err);
}

static int (*const modes[])(const struct vmm_config *config, struct error *err) = {
    [VMM_KVM] = vmm_run_kvm,         [VMM_TEMPLATE] = vmm_make_template,
    [VMM_DEVICES] = vmm_run_devices, [VMM_QEMU] = vmm_become_qemu,
    [VMM_TRY_JAIL] = try_jail,
};

struct vmm_chain vmm_chain;

/* libvirt's QEMU connects after this process has started, so its sockets come with the message. */
static bool receive_config(struct vmm_config *config)
{
    AUTO_FDS struct message_fds sockets = {0};
    ssize_t size;
    while ((size = message_receive(VMM_FD_CONTROL, config, sizeof *config, &sockets, 0)) == 1 &&
           sockets.count > 0 && vmm_chain.count < SAVED_CHAIN_MAX) {
        vmm_chain.links[vmm_chain.count].state = sockets.fds[0];
        vmm_chain.links[vmm_chain.count++].disk = sockets.count > 1 ? sockets.fds[1] : -1;
    }
    if (size != sizeof *config || sockets.count > VMM_FD_FIRST_PORT - VMM_FD_FIRST_VHOST)
        return false;
    for (size_t i = 0; i < sockets.count; i++)
        if (dup2(sockets.fds[i], VMM_FD_FIRST_VHOST + (int)i) < 0)
            return false;
    return config->mode < ARRAY_SIZE(modes);
}

int main(void)
{
    static struct vmm_config config;
    struct error err;
    if (!receive_config(&config)) {
        say("scant-vmm is started by the scant of its own build, not by hand");
        return EXIT_REFUSED;
    }
    /* Writes report these as errors. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int result = modes[config.mode](&config, &err);
    if (result < 0)
        vmm_report(VMM_FAILED, "", err.text);
    /* Other threads may still run, so nothing is torn down. */
    _exit(result < 0 ? EXIT_REFUSED : 0);
}
