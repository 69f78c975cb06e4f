/* `scant reach --within`: whether one plan asks for nothing that another does not. */
#include "plan/reach.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "plan/door.h"

static void check_subset(struct strings *out, const char *flag, const struct strings *needs,
                         const struct strings *allowed)
{
    for (size_t i = 0; i < needs->count; i++)
        if (!strings_has(allowed, needs->items[i]))
            strings_printf(out, "%s %.*s is not allowed%s", flag,
                           (int)strcspn(needs->items[i], "="), needs->items[i],
                           strchr(needs->items[i], '=') ? ", or not with this value" : "");
}

/* Only what is taken from the host counts, not where in the guest it goes. */
static void check_pairs(struct strings *out, const char *flag, const struct strings *needs,
                        const struct strings *allowed,
                        bool (*is_covered)(const char *need, const char *by))
{
    for (size_t i = 0; i < needs->count; i += 2) {
        size_t j = 0;
        while (j < allowed->count && !is_covered(needs->items[i], allowed->items[j]))
            j += 2;
        if (j >= allowed->count)
            strings_printf(out, "%s %s is not allowed", flag, needs->items[i]);
    }
}

/* The last pattern that matches decides, so order counts. `needs` is narrower if it is `allowed`
 * with patterns that narrow added, and patterns that widen left out. */
static bool is_narrower(const struct strings *needs, const struct strings *allowed,
                        bool negation_widens)
{
    size_t have = 0, want = 0;
    while (have < needs->count || want < allowed->count) {
        const char *mine = have < needs->count ? needs->items[have] : NULL;
        const char *theirs = want < allowed->count ? allowed->items[want] : NULL;
        if (text_same(mine, theirs)) {
            have++;
            want++;
        } else if (theirs && (*theirs == '!') == negation_widens &&
                   (!mine || (*mine == '!') == negation_widens || !strings_has(needs, theirs))) {
            want++;
        } else if (mine && (*mine == '!') != negation_widens) {
            have++;
        } else {
            return false;
        }
    }
    return true;
}

/* --only narrows, except that naming an .env file shows one that is hidden by default. */
static bool shows_no_more(const struct strings *needs, const struct strings *allowed)
{
    if (allowed->count > 0)
        return needs->count > 0 && is_narrower(needs, allowed, false);
    for (size_t i = 0; i < needs->count; i++)
        if (needs->items[i][0] != '!' && strstr(needs->items[i], ".env"))
            return false;
    return true;
}

static void check_workspace(struct strings *out, const struct plan *needs,
                            const struct plan *allowed)
{
    if (!needs->workspace)
        return;
    /* Patterns start at the top, so they mean something else from a folder further down. And apply
     * judges only what is below the top, so that must not be in .git, .vscode or their like. */
    bool has_patterns =
        allowed->hide.count > 0 || allowed->only.count > 0 || needs->allow.count > 0;
    if (!allowed->workspace ||
        !(has_patterns ? text_same(allowed->workspace, needs->workspace)
                       : path_is_within(needs->workspace, allowed->workspace)) ||
        strstr(needs->workspace + strlen(allowed->workspace), "/.")) {
        strings_printf(out, "the workspace %s is not allowed", needs->workspace);
        return;
    }
    if (allowed->read_only && !needs->read_only)
        strings_add(out, "--read-only is required");
    if (!is_narrower(&needs->hide, &allowed->hide, true))
        strings_add(out, "--hide hides less than is required");
    if (!shows_no_more(&needs->only, &allowed->only))
        strings_add(out, "--only shows more than is allowed");
    if (needs->fate == STAGE_APPLY && allowed->fate != STAGE_APPLY)
        strings_add(out, "--apply is not allowed");
    if (!is_narrower(&needs->allow, &allowed->allow, false))
        strings_add(out, "--allow lets more be written than is allowed");
}

static void check_limits(struct strings *out, const struct plan *needs, const struct plan *allowed)
{
    const struct {
        const char *flag;
        uint64_t needed, most; /* 0 for no limit */
    } rows[] = {
        {"cpus", needs->cpus, allowed->cpus},
        {"memory", needs->memory, allowed->memory},
        {"disk", needs->disk, allowed->disk},
        {"stage-size", needs->stage_bytes, allowed->stage_bytes},
        {"stage-files", needs->stage_files, allowed->stage_files},
        {"log-size", needs->log_bytes, allowed->log_bytes},
        {"timeout", needs->timeout, allowed->timeout},
        {"cpu-time", needs->cpu_time, allowed->cpu_time},
        {"lease", needs->lease, allowed->lease},
        {"require-drill", needs->require_drill, allowed->require_drill},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (rows[i].most && (!rows[i].needed || rows[i].needed > rows[i].most))
            strings_printf(out, "--%s is %s", rows[i].flag,
                           rows[i].needed ? "more than is allowed" : "required");
    if (allowed->kill_file && !text_same(needs->kill_file, allowed->kill_file))
        strings_printf(out, "--kill-file %s is required", allowed->kill_file);
    if (allowed->engine != ENGINE_AUTO && needs->engine != allowed->engine)
        strings_printf(out, "--engine %s is required", plan_engine_text(allowed->engine));
    else if (needs->engine == ENGINE_LIBVIRT && allowed->engine != ENGINE_LIBVIRT)
        strings_add(out, "--engine libvirt, whose QEMU is outside the jail, is not allowed");
    if (allowed->tripwire && !needs->tripwire)
        strings_add(out, "--tripwire is required");
    if (allowed->watch && !needs->watch)
        strings_add(out, "--watch is required");
    if (allowed->decoys && !needs->decoys)
        strings_add(out, "--decoys is required");
}

static bool covers_target(const struct door *outer, const struct door *inner)
{
    if (outer->kind != inner->kind || outer->at.port != inner->at.port ||
        !door_host_covers(outer->at.host, inner->at.host))
        return false;
    for (size_t i = 0; i < inner->rule_count; i++) {
        size_t j = 0;
        while (j < outer->rule_count && !door_rule_covers(&outer->rules[j], &inner->rules[i]))
            j++;
        if (j == outer->rule_count)
            return false;
    }
    return true;
}

/* Doors that fall under one allowed door share its budget. */
static bool take_budget(struct door_budget *left, const struct door_budget *wanted)
{
    struct door_budget after = *left;
    uint64_t *pools[] = {&after.requests, &after.up, &after.down, &after.rate};
    /* A longer period allows no more in a shorter one. */
    const uint64_t shares[] = {wanted->requests, wanted->up, wanted->down,
                               wanted->period >= left->period ? wanted->rate : DOOR_UNLIMITED};
    for (size_t i = 0; i < ARRAY_SIZE(pools); i++) {
        if (shares[i] > *pools[i])
            return false;
        if (*pools[i] != DOOR_UNLIMITED)
            *pools[i] -= shares[i];
    }
    *left = after;
    return true;
}

/* What keeps `outer`, which covers the target of `inner`, from allowing it; or NULL. */
static const char *door_excess(const struct door_entry *outer, const struct door_entry *inner,
                               struct door_budget *left)
{
    const struct door *allowed = &outer->door, *needed = &inner->door;
    if (allowed->to.port != needed->to.port || !text_same(allowed->to.host, needed->to.host) ||
        !text_same(allowed->ca, needed->ca) || (needed->may_be_private && !allowed->may_be_private))
        return "leads to another upstream than is allowed";
    if (needed->websocket && !allowed->websocket)
        return "may not carry WebSocket";
    if (inner->secret.source &&
        (inner->secret.source != outer->secret.source ||
         !text_same(inner->secret.from, outer->secret.from) ||
         strcasecmp(needed->header, allowed->header) != 0 ||
         !text_same(needed->scheme, allowed->scheme) || !text_same(needed->user, allowed->user)))
        return "has a credential that is not allowed";
    return take_budget(left, &needed->budget) ? NULL : "has a larger budget than is allowed";
}

const struct door_entry *reach_find_cover(const struct door_list *allowed, const struct door *door)
{
    const struct door_entry *best = NULL;
    for (size_t i = 0; allowed && i < allowed->count; i++)
        if (covers_target(&allowed->entries[i].door, door) &&
            (!best || covers_target(&best->door, &allowed->entries[i].door)))
            best = &allowed->entries[i];
    return best;
}

int reach_take_door(const struct door_list *allowed, struct door_budget left[DOORS_MAX],
                    const struct door_entry *entry, struct error *err)
{
    const struct door_entry *cover = reach_find_cover(allowed, &entry->door);
    const char *excess =
        cover ? door_excess(cover, entry, &left[cover - allowed->entries]) : "is not allowed";
    AUTO_BUFFER struct buffer name = {0};
    door_format_name(&name, &entry->door);
    return excess ? fail(err, "the door %s %s", buffer_text(&name), excess) : 0;
}

void reach_door_excesses(struct strings *out, const struct door_list *needs,
                         const struct door_list *allowed)
{
    struct door_budget left[DOORS_MAX];
    struct error excess;
    for (size_t i = 0; allowed && i < allowed->count; i++)
        left[i] = allowed->entries[i].door.budget;
    for (size_t i = 0; needs && i < needs->count; i++)
        if (reach_take_door(allowed, left, &needs->entries[i], &excess) < 0)
            strings_add(out, excess.text);
}

static void check_asking(struct strings *out, const struct asking *needs,
                         const struct asking *allowed)
{
    if (needs->is_on && !allowed->is_on)
        strings_add(out, "--ask is not allowed");
    else if (needs->is_on && allowed->policy && !text_same(needs->policy, allowed->policy))
        strings_printf(out, "--ask-within %s is required", allowed->policy);
    if (needs->hook && !text_same(needs->hook, allowed->hook))
        strings_add(out, "--on-ask is not allowed, or not with this command");
}

/* --root and --sudo give the same, and only the image knows whether a --user is root. */
static void check_rights(struct strings *out, const struct plan *needs, const struct plan *allowed)
{
    bool may_be_root = allowed->root || allowed->sudo;
    if (needs->root && !may_be_root)
        strings_add(out, "--root is not allowed");
    if (needs->containers && !allowed->containers)
        strings_add(out, "--containers is not allowed");
    else if (needs->sudo && !may_be_root)
        strings_add(out, "--sudo is not allowed");
    if (needs->user && !may_be_root && !text_same(needs->user, allowed->user))
        strings_printf(out, "--user %s is not allowed", needs->user);
    const char *file = needs->devcontainer.path;
    if (file && !text_same(file, allowed->devcontainer.path))
        strings_printf(out, "--devcontainer %s is not allowed", file);
}

void reach_policy_excesses(struct strings *out, const struct asking *now, const struct asking *then)
{
    if (!now->is_on || !then->policy)
        return;
    reach_door_excesses(out, now->allowed, then->allowed);
    if (then->timeout_max && (!now->timeout_max || now->timeout_max > then->timeout_max))
        strings_add(out, "--ask-within allows a longer timeout than it did");
}

void reach_excesses(struct strings *out, const struct plan *needs, const struct plan *allowed)
{
    check_workspace(out, needs, allowed);
    if (!text_same(needs->image, allowed->image) && !text_same(needs->image, "nothing"))
        strings_printf(out, "--image %s is not allowed", needs->image);
    check_subset(out, "--tool", &needs->tools, &allowed->tools);
    check_subset(out, "--env", &needs->environment, &allowed->environment);
    check_pairs(out, "--copy", &needs->copies, &allowed->copies, text_same);
    check_pairs(out, "--mount", &needs->mounts, &allowed->mounts, path_is_within);
    if (needs->repo && !allowed->repo)
        strings_add(out, "--repo is not allowed");
    else if (needs->identity && !allowed->identity)
        strings_add(out, "--identity is not allowed");
    if (needs->continues && !text_same(needs->continues, allowed->continues))
        strings_printf(out, "--continue %s is not allowed", needs->continues);
    check_rights(out, needs, allowed);
    reach_door_excesses(out, needs->doors, allowed->doors);
    check_asking(out, &needs->ask, &allowed->ask);
    check_limits(out, needs, allowed);
}
