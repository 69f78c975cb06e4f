/* Adding doors to a run that is under way, and removing them. Nothing of the guest's leads here. */
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/door_secret.h"
#include "plan/preset.h"
#include "plan/reach.h"
#include "supervisor/doors_state.h"

static void tell(struct strings *said, const char *act, const struct live_door *live)
{
    AUTO_BUFFER struct buffer name = {0};
    door_format_name(&name, &live->entry->door);
    strings_printf(said, "%s door %zu: %s", act, live->number, buffer_text(&name));
}

/* Its requests must go on reaching something that refuses them, and those of the doors behind it
 * must go on being passed. With --ask the routers do both; otherwise it becomes one, with no secret
 * and no network. */
static int remove_door(struct live_door *live, struct strings *said, struct error *err)
{
    struct doors *doors = live->doors;
    live_door_end(live);
    tell(said, "removed", live);
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "door", (double)live->number);
    if (doors->host.log(doors->host.context, "door_removed", fields) < 0)
        return fail(err, "the log cannot be written");
    if (doors->questions || !door_is_http(&live->entry->door)) {
        close_fd(&live->near);
        close_fd(&live->far);
        return 0;
    }
    live->entry->door.router = true;
    live->entry->secret.refresh = 0;
    if (live_door_spawn(live, err) == 0)
        return 0;
    doors_trip(doors, TRIGGER_FAILURE, "%s", err->text);
    return -1;
}

/* A URL is one of its rules', with or without the methods and the keys of a spec. */
static bool is_named(const struct live_door *live, const char *which)
{
    const struct door_entry *entry = live->entry;
    const char *url = strstr(which, "://") && strrchr(which, ' ') ? strrchr(which, ' ') + 1 : which;
    size_t size = strcspn(url, ",");
    uint64_t number;
    if (text_parse_count(which, 1, DOORS_EVER_MAX, &number, &(struct error){0}) == 0)
        return number == live->number;
    while (size > 0 && url[size - 1] == '/')
        size--;
    AUTO_STRINGS struct strings names = {0};
    AUTO_BUFFER struct buffer origin = {0};
    door_format_origin(&origin, &entry->door);
    strings_add(&names, entry->door.at.host);
    strings_add(&names, buffer_text(&origin));
    if (entry->preset) {
        strings_add(&names, entry->preset->name);
        strings_printf(&names, "%s:%s", entry->preset->name, entry->subject);
    }
    for (size_t i = 0; i < entry->door.rule_count; i++)
        strings_printf(&names, "%s%s", buffer_text(&origin), entry->door.rules[i].path);
    AUTO_FREE char *wanted = strndup(url, size);
    return wanted && strings_has(&names, wanted);
}

int doors_remove(struct doors *doors, const char *which, struct strings *said, struct error *err)
{
    for (struct live_door *live = doors->list; live < doors->list + doors->count; live++)
        if ((live_door_is_open(live) || (live->is_once && !live->is_removed)) &&
            is_named(live, which) && remove_door(live, said, err) < 0)
            return -1;
    return said->count > 0 ? 0
                           : fail(err, "it has no door '%s'. `scant door ls` lists them", which);
}

static bool is_replaced(const struct live_door *live, const struct door_entry *entries,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (door_same_target(&live->entry->door, &entries[i].door))
            return true;
    return false;
}

/* The new doors are held to all that declared ones are, and to the policy. */
static int check(struct doors *doors, const struct door_entry *entries, size_t count,
                 struct door_budget left[DOORS_MAX], struct error *err)
{
    const struct plan *plan = doors->plan;
    if (!plan->ask.is_on)
        return fail(err, "it was started without --ask, so nothing can widen it. Start another "
                         "with --continue");
    AUTO_DOOR_LIST struct door_list *all = calloc(1, sizeof *all);
    if (!all)
        return fail_memory(err);
    for (struct live_door *live = doors->list; live < doors->list + doors->count; live++)
        if (live_door_is_open(live) && !is_replaced(live, entries, count))
            all->entries[all->count++] = *live->entry;
    if (all->count + count > DOORS_MAX)
        return fail(err, "a run has at most %d doors. Remove some, or add one that covers several",
                    DOORS_MAX);
    memcpy(left, doors->policy_left, sizeof doors->policy_left);
    for (const struct door_entry *entry = entries; entry < entries + count; entry++) {
        if (plan->ask.policy && reach_take_door(plan->ask.allowed, left, entry, err) < 0)
            return fail_within(err, "by the policy %s", plan->ask.policy);
        if (doors_check_secret(entry, err) < 0 ||
            (entry->secret.value[0] &&
             door_secret_check_outside(plan, entry, entry->secret.value, err) < 0))
            return -1;
        all->entries[all->count++] = *entry;
    }
    return door_list_finish(all, err);
}

/* It is logged before the guest can reach it. A router that it needs starts first. */
static struct live_door *start(struct doors *doors, const struct door_entry *entry, bool is_once,
                               struct error *err)
{
    struct live_door *live = doors_append(doors, entry, err);
    if (!live)
        return NULL;
    live->is_once = is_once;
    int result = doors_append_routers(doors, err);
    for (struct live_door *next = doors->list + doors->count - 1; next >= live; next--)
        if (result < 0 || (result = live_door_spawn(next, err)) < 0)
            next->is_removed = true;
    cJSON *fields = result == 0 ? door_describe(entry, live->number) : NULL;
    if (fields && cJSON_AddBoolToObject(fields, "once", is_once) &&
        doors->host.log(doors->host.context, "door_added", take_pointer(&fields)) == 0)
        return live;
    if (result == 0)
        error_set(err, "the log cannot be written");
    cJSON_Delete(fields);
    live_door_end(live);
    close_fd(&live->near);
    close_fd(&live->far);
    return NULL;
}

struct live_door *doors_add_once(struct doors *doors, const struct door_entry *entry,
                                 struct error *err)
{
    struct door_budget left[DOORS_MAX];
    struct live_door *live =
        check(doors, entry, 1, left, err) < 0 ? NULL : start(doors, entry, true, err);
    if (live)
        memcpy(doors->policy_left, left, sizeof left);
    return live;
}

int doors_add(struct doors *doors, const struct door_list *list, struct strings *environment,
              struct strings *said, struct error *err)
{
    struct door_budget left[DOORS_MAX];
    if (check(doors, list->entries, list->count, left, err) < 0)
        return -1;
    size_t earlier = doors->count;
    int result = 0;
    for (const struct door_entry *entry = list->entries;
         result == 0 && entry < list->entries + list->count; entry++) {
        struct live_door *live = start(doors, entry, false, err);
        if (live) {
            memcpy(doors->policy_left, left, sizeof left);
            tell(said, "added", live);
        }
        result = live ? 0 : -1;
        for (size_t i = 0; result == 0 && i < earlier; i++)
            if (live_door_is_open(&doors->list[i]) && is_replaced(&doors->list[i], entry, 1))
                result = remove_door(&doors->list[i], said, err);
    }
    doors_note_for_guest(doors, result == 0 ? list : NULL);
    if (doors_equip_for(doors, result == 0 ? list : NULL, environment,
                        result == 0 ? err : &(struct error){0}) < 0)
        result = -1;
    questions_review(doors);
    return result;
}
