#include "supervisor/origin.h"

#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "record/kept.h"

#define UNPACKED RECORD_SNAPSHOTS "/.from"

int origin_open_kept(struct origin *origin, const struct plan *plan, struct error *err)
{
    if ((origin->kept = kept_open(plan->from, &origin->about, err)) < 0 ||
        plan_confirm_from(plan, origin->kept, err) < 0)
        return -1;
    cJSON_DeleteItemFromObjectCaseSensitive(origin->about, "fork");
    return (origin->image = kept_open_image(origin->kept, err)) < 0 ? -1 : 0;
}

static const char *why_not_resumed(const struct origin *origin, const struct plan *plan,
                                   const struct engine *engine)
{
    struct digest host;
    if (!json_flag(origin->about, "memory"))
        return "the engine that saved it cannot save memory";
    if (!engine_facts(engine).has_templates)
        return "only the kvm engine can resume memory";
    if (engine_resume_id(&host, &(struct error){0}) < 0 ||
        strcmp(host.hex, json_text(origin->about, "host", "")) != 0)
        return "its memory is of another CPU, or of another build of scant";
    return plan->fits_memory
               ? NULL
               : "its memory is of a guest with another size, user or view of the host";
}

int origin_unpack(struct origin *origin, const struct plan *plan, const struct engine *engine,
                  const struct record *record, struct error *err)
{
    AUTO_CLOSE int state = -1, disk = -1;
    if ((origin->folder = folder_make(record->dir, UNPACKED, err)) < 0 ||
        kept_unpack(origin->kept, origin->folder, &state, &disk, err) < 0)
        return fail_within(err, "the snapshot %s", plan->from);
    const char *why = why_not_resumed(origin, plan, engine);
    if (why)
        say("booting afresh on the disk and the stage of %s, since %s", plan->from, why);
    origin->guest.resumes = !why;
    return (origin->guest.link = saved_link_freeze(NULL, state, disk, err)) ? 0 : -1;
}

const char *origin_parent(const struct origin *origin)
{
    return json_text(origin->about, "fork", NULL) ? json_text(origin->about, "run", NULL) : NULL;
}

void origin_leave(struct origin *origin, const struct record *record)
{
    if (origin->kept >= 0 && origin->folder >= 0)
        tree_remove(record->dir, UNPACKED, &(struct error){0});
    saved_link_release(&origin->guest.link);
    int *files[] = {&origin->kept, &origin->folder, &origin->image, &origin->family};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        close_fd(files[i]);
    for (size_t at = 0; at < origin->budgets.size; at += sizeof(int))
        close_fd((int *)(void *)(origin->budgets.data + at));
    buffer_free(&origin->budgets);
    free(take_pointer(&origin->directory));
}
