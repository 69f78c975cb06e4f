#include "engine/internal.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/paths.h"
#include "kvm/probe.h"
#include "protocol/control.h"

static const struct engine_ops *const engines[] = {
    [ENGINE_AUTO] = &engine_kvm,
    [ENGINE_KVM] = &engine_kvm,
    [ENGINE_QEMU] = &engine_qemu,
    [ENGINE_LIBVIRT] = &engine_libvirt,
};

static int open_or_fall_back(struct engine *engine, enum engine_name wanted, struct error *err)
{
    *engine = (struct engine){engines[wanted], .kvm = -1};
    if (engine->ops->open(engine, err) == 0)
        return 0;
    if (wanted != ENGINE_AUTO)
        return wanted == ENGINE_KVM ? fail_advise(err, "Or use --engine qemu (slower)") : -1;
    engine->fallback = *err;
    engine->ops = &engine_qemu;
    if (engine->ops->open(engine, err) < 0)
        return fail_within(err, "%s. Nor can scant fall back", engine->fallback.text);
    return 0;
}

struct engine *engine_choose(enum engine_name wanted, struct error *err)
{
    AUTO_ENGINE struct engine *engine = malloc(sizeof *engine);
    int result = engine ? open_or_fall_back(engine, wanted, err) : fail_memory(err);
    return result < 0 ? NULL : take_pointer(&engine);
}

void engine_free(struct engine **engine)
{
    if (!*engine)
        return;
    close_fd(&(*engine)->kvm);
    free((*engine)->qemu);
    free(take_pointer(engine));
}

struct engine_facts engine_facts(const struct engine *engine)
{
    const struct engine_ops *ops = engine->ops;
    return (struct engine_facts){.name = ops->name,
                                 .boundary = ops->boundary(engine),
                                 .emulator = engine->qemu,
                                 .fallback =
                                     engine->fallback.text[0] ? engine->fallback.text : NULL,
                                 .warning = ops->warning,
                                 .has_templates = ops->has_templates};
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
    static const char *const parts[] = {SUPERVISOR_PROGRAM, VMM_PROGRAM, VMM_KERNEL, VMM_INITRAMFS};
    AUTO_BUFFER struct buffer stamps = {0};
    buffer_add_text(&stamps, SCANT_VERSION);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        AUTO_FREE char *path = paths_libexec(parts[i], err);
        if (!path || add_stamp(&stamps, path, err) < 0)
            return -1;
    }
    *id = digest_of(stamps.data, stamps.size);
    return stamps.failed ? fail_memory(err) : 0;
}

int engine_resume_id(struct digest *id, struct error *err)
{
    AUTO_BUFFER struct buffer facts = {0};
    if (engine_build_id(id, err) < 0)
        return -1;
    buffer_printf(&facts, "%s ", id->hex);
    kvm_cpu_identity(&facts);
    *id = digest_of(facts.data, facts.size);
    return facts.failed ? fail_memory(err) : 0;
}
