/* The kvm engine: scant's own VMM is the whole machine. */
#include "engine/internal.h"
#include "kvm/probe.h"

static int open_kvm(struct engine *engine, struct error *err)
{
    return (engine->kvm = kvm_probe(err)) < 0 ? -1 : 0;
}

static const char *boundary(const struct engine *engine)
{
    (void)engine;
    return "the boundary is the CPU's virtualization, and then the jail around the VMM";
}

static int spawn(struct guest *guest, struct vmm_files *files, const char *id, struct error *err)
{
    (void)id;
    return guest_add_vmm(guest, (struct member){.name = "the VMM"}, files, err);
}

static int release(struct guest *guest, struct error *err)
{
    return vmm_send_config(guest->members[0].control.fd, &guest->config, NULL, err);
}

const struct engine_ops engine_kvm = {
    .name = ENGINE_KVM,
    .mode = VMM_KVM,
    .has_templates = true,
    .open = open_kvm,
    .boundary = boundary,
    .spawn = spawn,
    .release = release,
};
