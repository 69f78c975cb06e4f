/* scant-vmm: runs a guest, or its devices, in a jail. See protocol.h. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/message.h"
#include "base/text.h"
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

void vmm_report(enum vmm_event_type type, const char *kind, const char *text)
{
    struct vmm_event event = {.type = type};
    text_copy(event.kind, sizeof event.kind, kind);
    text_copy(event.text, sizeof event.text, text);
    message_send(VMM_FD_CONTROL, &event, offsetof(struct vmm_event, text) + strlen(event.text),
                 NULL, 0);
}

int main(void)
{
    static struct vmm_config config;
    struct error err;
    if (message_receive(VMM_FD_CONTROL, &config, sizeof config, NULL, 0) != sizeof config ||
        config.mode >= ARRAY_SIZE(modes)) {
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
