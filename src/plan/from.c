/* Plans that come from another: a fork's, and that of a run from a kept snapshot. */
#include "plan/from.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "plan/door.h"
#include "plan/draft.h"
#include "plan/reach.h"

#define STORED_MAX (16 * MIB)

static void drop_lead(struct plan *plan)
{
    char **texts[] = {&plan->name,      &plan->result, &plan->hook,
                      &plan->continues, &plan->from,   &plan->from_digest};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        free(take_pointer(texts[i]));
    strings_free(&plan->command);
    strings_free(&plan->resuming);
    plan->has_command = plan->keep_output = false;
}

const struct plan *plan_for_fork(const struct plan *plan, enum engine_name engine,
                                 const struct door_list *doors, bool lasting, struct error *err)
{
    AUTO_PLAN_VALUES struct plan draft = {0};
    struct plan with_doors = *plan;
    with_doors.doors = (struct door_list *)doors;
    if (plan_copy(&draft, &with_doors, err) < 0)
        return NULL;
    drop_lead(&draft);
    strings_free(&draft.allow);
    draft.fate = draft.fate == STAGE_APPLY ? STAGE_KEEP : draft.fate;
    draft.engine = engine;
    draft.lasting = lasting;
    draft.quiet = true;
    return door_list_finish(draft.doors, err) < 0 ? NULL : plan_seal(&draft, err);
}

static void blank_doors(struct door_list *list)
{
    for (size_t i = 0; list && i < list->count; i++) {
        struct door_secret *secret = &list->entries[i].secret;
        explicit_bzero(secret->value, sizeof secret->value);
        if (secret->source == DOOR_FROM_COMMAND)
            text_copy(secret->from, sizeof secret->from,
                      digest_of(secret->from, strlen(secret->from)).hex);
    }
}

static int make_bound(struct plan *bound, const struct plan *plan, struct error *err)
{
    if (plan_copy(bound, plan, err) < 0)
        return -1;
    drop_lead(bound);
    for (char **variable = bound->environment.items; variable && *variable; variable++)
        (*variable)[strcspn(*variable, "=")] = '\0';
    blank_doors(bound->doors);
    blank_doors(bound->ask.allowed);
    strings_free(&bound->settings);
    strings_free(&bound->devcontainer.variables);
    strings_free(&bound->devcontainer.recipe.arguments);
    AUTO_FREE char *hook = take_pointer(&bound->ask.hook);
    return hook && !(bound->ask.hook = strdup(digest_of(hook, strlen(hook)).hex)) ? fail_memory(err)
                                                                                  : 0;
}

/* Its words, an empty one, and then what would be its secrets, each with a NUL. */
int plan_store(const struct plan *plan, int folder, struct error *err)
{
    AUTO_PLAN_VALUES struct plan bound = {0};
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    if (make_bound(&bound, plan, err) < 0 || plan_write(&bound, &words, &secrets, err) < 0)
        return -1;
    for (size_t i = 0; i <= words.count + secrets.count; i++)
        buffer_printf(&bytes, "%s%c",
                      i < words.count   ? words.items[i]
                      : i > words.count ? secrets.items[i - words.count - 1]
                                        : "",
                      0);
    return bytes.failed ? fail_memory(err)
                        : file_replace(folder, FROM_PLAN, bytes.data, bytes.size, err);
}

int plan_open_from(const char *name, struct error *err)
{
    char below[sizeof FROM_FOLDER + PLAN_NAME_MAX + 1];
    if (plan_check_name(name, err) < 0)
        return -1;
    snprintf(below, sizeof below, FROM_FOLDER "/%s", name);
    AUTO_FREE char *path = paths_state(below, err);
    int folder = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0 || !path)
        return folder;
    if (errno != ENOENT)
        return fail_errno(err, "open %s", path);
    error_set(err,
              "no snapshot called %s is kept. `scant snapshot ls` lists them; for one of a run "
              "that lives, use: scant fork RUN --from %s",
              name, name);
    err->code = ENOENT;
    return -1;
}

int plan_confirm_from(const struct plan *plan, int folder, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (file_read(folder, FROM_PLAN, STORED_MAX, &bytes, err) < 0)
        return -1;
    if (!plan->from_digest ||
        strcmp(digest_of(buffer_text(&bytes), bytes.size).hex, plan->from_digest) != 0)
        return fail(err, "the snapshot %s was replaced while the run was starting. Start again",
                    plan->from);
    return 0;
}

static int load_kept(struct plan *plan, const char *name, struct plan *kept, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    AUTO_CLOSE int folder = plan_open_from(name, err);
    if (folder < 0 || file_read(folder, FROM_PLAN, STORED_MAX, &bytes, err) < 0)
        return -1;
    struct strings *list = &words;
    for (size_t at = 0; at < bytes.size; at += strlen(bytes.data + at) + 1)
        if (list == &words && !bytes.data[at])
            list = &secrets;
        else
            strings_add(list, bytes.data + at);
    AUTO_PLAN const struct plan *stored = plan_load(&words, &secrets, err);
    if (!stored || plan_copy(kept, stored, err) < 0)
        return fail(err, "the plan of the snapshot %s is damaged, or is of a newer scant", name);
    plan->from = strdup(name);
    plan->from_digest = strdup(digest_of(bytes.data, bytes.size).hex);
    return plan->from && plan->from_digest ? 0 : fail_memory(err);
}

/* clang-format off */
#define NUMBERS(X) \
    X(cpus) X(memory) X(disk) X(stage_bytes) X(stage_files) X(log_bytes) X(timeout) X(cpu_time) \
    X(lease) X(require_drill) X(no_workspace) X(read_only) X(follow) X(repo) X(same_path) \
    X(tripwire) X(watch) X(decoys) X(root) X(sudo) X(containers)
/* clang-format on */
#define TAKE(field) plan->field = kept->field;

int from_begin(struct plan *plan, const char *name, struct plan *kept, struct error *err)
{
    if (load_kept(plan, name, kept, err) < 0)
        return -1;
    NUMBERS(TAKE)
    /* A snapshot can go on under any engine, so only one that is outside the jail has to be asked
     * for. */
    plan->engine = kept->engine == ENGINE_LIBVIRT ? ENGINE_LIBVIRT : ENGINE_AUTO;
    kept->engine = plan->engine;
    free(take_pointer(&plan->history));
    return kept->history && !(plan->history = strdup(kept->history)) ? fail_memory(err) : 0;
}

int from_fill_in(struct plan *plan, const struct plan *kept, struct error *err)
{
    char **texts[] = {&plan->workspace, &plan->kill_file, &plan->user, &plan->workdir};
    const char *kept_texts[] = {kept->workspace, kept->kill_file, kept->user, kept->workdir};
    struct strings *lists[] = {&plan->hide, &plan->only, &plan->mounts, &plan->tools};
    const struct strings *kept_lists[] = {&kept->hide, &kept->only, &kept->mounts, &kept->tools};
    bool whole = true;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        if (!*texts[i] && kept_texts[i])
            whole &= (*texts[i] = strdup(kept_texts[i])) != NULL;
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        for (size_t j = 0, count = lists[i]->count ? 0 : kept_lists[i]->count; j < count; j++)
            strings_add(lists[i], kept_lists[i]->items[j]);
        whole &= !lists[i]->failed;
    }
    if (plan->continues)
        return fail(err, "--from and --continue both say what to start from. Give one");
    if (!plan->image && !plan->devcontainer.path)
        whole &= (plan->image = strdup(kept->image)) != NULL;
    return whole ? 0 : fail_memory(err);
}

static bool same_list(const struct strings *one, const struct strings *other)
{
    for (size_t i = 0; i < one->count && one->count == other->count; i++)
        if (strcmp(one->items[i], other->items[i]) != 0)
            return false;
    return one->count == other->count;
}

/* What its disk and its stages were made for. */
static const char *find_mismatch(const struct plan *plan, const struct plan *kept)
{
    return !text_same(plan->workspace, kept->workspace) ? "--workspace"
           : plan->read_only != kept->read_only         ? "--read-only"
           : plan->disk != kept->disk                   ? "--disk"
           : !text_same(plan->history, kept->history)   ? "--history"
           : !text_same(plan->image, kept->image)       ? "--image"
                                                        : NULL;
}

int from_check(struct plan *plan, struct plan *kept, struct error *err)
{
    AUTO_PLAN_VALUES struct plan bound = {0};
    AUTO_STRINGS struct strings excesses = {0};
    const char *mismatch = find_mismatch(plan, kept);
    if (mismatch)
        return fail(err, "%s is not as the snapshot %s has it. Leave that out", mismatch,
                    plan->from);
    if (make_bound(&bound, plan, err) < 0)
        return -1;
    kept->fate = plan->fate; /* what becomes of the changes is up to whoever starts it now */
    strings_free(&bound.allow);
    strings_free(&kept->allow);
    reach_excesses(&excesses, &bound, kept);
    reach_policy_excesses(&excesses, &bound.ask, &kept->ask);
    if (excesses.count > 0 || excesses.failed)
        return fail(err, "a run can have no more than the snapshot %s had: %s", plan->from,
                    excesses.count ? excesses.items[0] : "out of memory");
    plan->fits_memory = plan->cpus == kept->cpus && plan->memory == kept->memory &&
                        plan->same_path == kept->same_path && plan->sudo == kept->sudo &&
                        plan->root == kept->root && text_same(plan->user, kept->user) &&
                        same_list(&plan->mounts, &kept->mounts) &&
                        same_list(&plan->hide, &kept->hide) && same_list(&plan->only, &kept->only);
    /* Its image is still of that file's choosing, and is used as the file said. */
    if (!plan->devcontainer.path) {
        plan->devcontainer = kept->devcontainer;
        kept->devcontainer = (struct devcontainer){0};
    }
    return 0;
}

const struct plan *plan_for_sandbox(const struct plan *plan, const char *name,
                                    const struct strings *hosts, uint64_t lease, const char *from,
                                    struct error *err)
{
    AUTO_PLAN_VALUES struct plan draft = {0}, kept = {0};
    if (plan_copy(&draft, plan, err) < 0 || (name && plan_set(&draft, "name", name, NULL, err) < 0))
        return NULL;
    draft.lease = lease;
    draft.is_served = draft.quiet = true;
    draft.sinkhole &= !hosts;
    size_t count = 0;
    for (size_t i = 0; draft.doors && i < draft.doors->count; i++) {
        const struct door_entry *entry = &draft.doors->entries[i];
        if (entry->door.kind != DOOR_INWARD && (!hosts || strings_has(hosts, entry->door.at.host)))
            memmove(&draft.doors->entries[count++], entry, sizeof *entry);
    }
    if (count == 0)
        door_list_free(take_pointer(&draft.doors));
    else
        draft.doors->count = count;
    if (door_list_finish(draft.doors, err) < 0 || (from && load_kept(&draft, from, &kept, err) < 0))
        return NULL;
    kept.engine = draft.engine;
    return from && from_check(&draft, &kept, err) < 0 ? NULL : plan_seal(&draft, err);
}
