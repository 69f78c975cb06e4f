#include "engine/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "engine/libvirt/engine.h"
#include "kvm/probe.h"

static int find_qemu(struct engine *engine, struct error *err)
{
    struct utsname system;
    char name[96];
    uname(&system);
    snprintf(name, sizeof name, "qemu-system-%s", system.machine);
    AUTO_FREE char *found = program_find(name);
    engine->name = ENGINE_QEMU;
    engine->qemu = found ? realpath(found, NULL) : NULL;
    if (!engine->qemu)
        return fail(err,
                    "the qemu engine needs %s, which is not on PATH. Install QEMU (on Debian: "
                    "sudo apt install qemu-system)",
                    name);
    return 0;
}

int engine_choose(struct engine *engine, enum engine_name wanted, struct error *err)
{
    *engine = ENGINE_NONE;
    if (wanted == ENGINE_QEMU)
        return find_qemu(engine, err);
    if (wanted == ENGINE_LIBVIRT)
        return managed_choose(engine, err);
    engine->name = ENGINE_KVM;
    if ((engine->kvm = kvm_probe(err)) >= 0)
        return 0;
    if (wanted == ENGINE_KVM)
        return fail_advise(err, "Or use --engine qemu (slower)");
    engine->fallback = *err;
    return find_qemu(engine, err) < 0
               ? fail_within(err, "%s. Nor can scant fall back", engine->fallback.text)
               : 0;
}

void engine_close(struct engine *engine)
{
    close_fd(&engine->kvm);
    free(take_pointer(&engine->qemu));
}

const char *engine_boundary(const struct engine *engine)
{
    if (engine->name == ENGINE_LIBVIRT)
        return managed_boundary(engine);
    return engine->name == ENGINE_KVM
               ? "the boundary is the CPU's virtualization, and then the jail around the VMM"
               : "an emulator is no security boundary, so the jail around QEMU is the only one";
}

static int add_stamp(struct buffer *stamps, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0) {
        error_set_errno(err, "%s", path);
        return fail_advise(err, "Build or install scant again");
    }
    buffer_printf(stamps, " %" PRId64 "/%" PRId64 ".%ld", (int64_t)status.st_size,
                  (int64_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    return 0;
}

int engine_build_id(struct digest *id, struct error *err)
{
    static const char *const parts[] = {VMM_PROGRAM, VMM_KERNEL, VMM_INITRAMFS};
    AUTO_BUFFER struct buffer stamps = {0};
    buffer_add_text(&stamps, SCANT_VERSION);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO_FREE char *path = paths_libexec(parts[i], err);
        if (!path || add_stamp(&stamps, path, err) < 0)
            return -1;
    }
    if (add_stamp(&stamps, "/proc/self/exe", err) < 0)
        return -1;
    *id = digest_of(stamps.data, stamps.size);
    return stamps.failed ? fail_memory(err) : 0;
}
