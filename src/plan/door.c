#include "plan/door.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "plan/door_keys.h"
#include "plan/door_secret.h"
#include "plan/door_spec.h"
#include "plan/preset.h"

#define LOOPBACK "127.0.0.1"
#define OWNER_KEY "for="

static bool same_endpoint(const struct door_endpoint *one, const struct door_endpoint *other)
{
    return one->port == other->port && strcmp(one->host, other->host) == 0;
}

bool door_same_target(const struct door *one, const struct door *other)
{
    bool same = one->kind == other->kind && same_endpoint(&one->at, &other->at) &&
                one->rule_count == other->rule_count;
    for (size_t i = 0; same && i < one->rule_count; i++)
        same = door_rule_covers(&one->rules[i], &other->rules[i]) &&
               door_rule_covers(&other->rules[i], &one->rules[i]);
    return same;
}

static int insert(struct door_list **list, const struct door_entry *entry, struct error *err)
{
    if (!*list && !(*list = calloc(1, sizeof **list)))
        return fail_memory(err);
    size_t at = 0;
    while (at < (*list)->count && !door_same_target(&(*list)->entries[at].door, &entry->door))
        at++;
    if (at == DOORS_MAX)
        return fail(err, "a run has at most %d doors", DOORS_MAX);
    (*list)->entries[at] = *entry;
    (*list)->count = max_u64((*list)->count, at + 1);
    return 0;
}

/* The three sources of a secret count as one key. */
static int check_repeats(const struct strings *parts, struct error *err)
{
    for (size_t i = 2; i < parts->count; i++) {
        size_t length = strcspn(parts->items[i], "=-");
        for (size_t j = 1; j < i; j++)
            if (length == strcspn(parts->items[j], "=-") &&
                strncmp(parts->items[i], parts->items[j], length) == 0)
                return fail(err, "%.*s is given twice. Keep one", (int)length, parts->items[i]);
    }
    return 0;
}

static bool merge(struct strings *into, const struct strings *assignments)
{
    for (size_t i = 0; i < assignments->count; i++)
        strings_set_variable(into, assignments->items[i]);
    return !into->failed && !assignments->failed;
}

/* A credential is for one origin, which for= names if the preset cannot tell. */
static int choose_owner(const struct door_list *fresh, const struct strings *parts, size_t *owner,
                        struct error *err)
{
    AUTO_BUFFER struct buffer hosts = {0};
    const char *wanted = NULL;
    bool has_credential = false;
    for (size_t i = 1; i < parts->count; i++) {
        has_credential |= door_key_is_credential(parts->items[i]);
        wanted = text_starts_with(parts->items[i], OWNER_KEY) ? parts->items[i] + strlen(OWNER_KEY)
                                                              : wanted;
    }
    *owner = wanted ? SIZE_MAX : *owner;
    for (size_t i = 0; i < fresh->count && *owner == SIZE_MAX; i++) {
        const struct door *door = &fresh->entries[i].door;
        buffer_add_text(&hosts, i ? ", " : "");
        size_t start = hosts.size;
        door_endpoint_format(&hosts, &door->at, door_default_port(door->kind));
        if (wanted && !hosts.failed &&
            (strcasecmp(wanted, hosts.data + start) == 0 || strcasecmp(wanted, door->at.host) == 0))
            *owner = i;
    }
    if (*owner == SIZE_MAX && (wanted || has_credential))
        return fail(err, "say which host the secret is for, with " OWNER_KEY " and one of: %s",
                    buffer_text(&hosts));
    return 0;
}

/* Applies the keys to each door of one spec. */
static int add_all(struct door_list **list, struct door_list *fresh, const struct strings *parts,
                   size_t owner, const char *base, struct error *err)
{
    if (check_repeats(parts, err) < 0 || choose_owner(fresh, parts, &owner, err) < 0)
        return -1;
    for (size_t i = 0; i < fresh->count; i++) {
        struct door_entry *entry = &fresh->entries[i];
        for (size_t j = 1; j < parts->count; j++)
            if ((i == owner || !door_key_is_credential(parts->items[j])) &&
                !text_starts_with(parts->items[j], OWNER_KEY) &&
                door_key_set(entry, parts->items[j], base, err) < 0)
                return -1;
        if (preset_finish(entry, err) < 0 || door_spec_finish(entry, err) < 0 ||
            door_secret_load(entry, err) < 0 || insert(list, entry, err) < 0)
            return -1;
    }
    if (*list && (!merge(&(*list)->guest.variables, &fresh->guest.variables) ||
                  !merge(&(*list)->guest.files, &fresh->guest.files)))
        return fail_memory(err);
    return 0;
}

int door_list_add(struct door_list **list, const char *spec, const char *base, struct error *err)
{
    AUTO_STRINGS struct strings parts = {0};
    AUTO_DOOR_LIST struct door_list *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return fail_memory(err);
    if (door_spec_split(spec, &parts, err) < 0)
        return -1;
    const char *target = parts.items[0];
    size_t owner = 0;
    if (preset_is_meant(target)) {
        if (preset_expand(fresh, target, &owner, err) < 0)
            return -1;
    } else {
        door_spec_init(&fresh->entries[fresh->count++]);
        if (door_spec_target(&fresh->entries[0].door, target, err) < 0)
            return -1;
    }
    return add_all(list, fresh, &parts, owner, base, err);
}

int door_list_publish(struct door_list **list, const char *spec, struct error *err)
{
    AUTO_STRINGS struct strings parts = {0};
    AUTO_DOOR_LIST struct door_list *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return fail_memory(err);
    if (door_spec_split(spec, &parts, err) < 0)
        return -1;
    char *colon = strchr(parts.items[0], ':');
    if (colon)
        *colon = '\0';
    uint64_t outer, inner;
    if (text_parse_count(parts.items[0], 1, UINT16_MAX, &outer, err) < 0 ||
        text_parse_count(colon ? colon + 1 : parts.items[0], 1, UINT16_MAX, &inner, err) < 0)
        return fail_advise(err, "Write PORT or PORT:GUEST_PORT; it is always on " LOOPBACK);
    for (size_t i = 1; i < parts.count; i++)
        if (text_starts_with(parts.items[i], "to="))
            return fail(err, "to does not apply to a published port. Write PORT:GUEST_PORT");
    struct door_entry *entry = &fresh->entries[fresh->count++];
    door_spec_init(entry);
    entry->door.kind = DOOR_INWARD;
    entry->door.at = (struct door_endpoint){LOOPBACK, (uint16_t)outer};
    entry->door.to = (struct door_endpoint){LOOPBACK, (uint16_t)inner};
    return add_all(list, fresh, &parts, 0, NULL, err);
}

/* "localhost" and 127.0.0.1 are one address in the guest. */
static const char *guest_host(const struct door *door)
{
    return strcmp(door->at.host, "localhost") == 0 ? LOOPBACK : door->at.host;
}

static bool overlap(const struct door *one, const struct door *other)
{
    return one->kind != DOOR_INWARD && other->kind != DOOR_INWARD &&
           one->at.port == other->at.port &&
           (door_host_covers(guest_host(one), guest_host(other)) ||
            door_host_covers(guest_host(other), guest_host(one)));
}

static int join(struct door_list *list, size_t earlier, size_t later, struct error *err)
{
    const struct door *one = &list->entries[earlier].door, *other = &list->entries[later].door;
    if (one->kind != other->kind || !door_is_http(one))
        return fail(err, "the %s door to %s and the %s door to %s both need port %u. Keep one",
                    door_kind_text(one->kind), one->at.host, door_kind_text(other->kind),
                    other->at.host, one->at.port);
    size_t kept = min_u64(list->entries[earlier].front, list->entries[later].front);
    size_t gone = max_u64(list->entries[earlier].front, list->entries[later].front);
    for (size_t i = 0; i <= later; i++)
        if (list->entries[i].front == gone)
            list->entries[i].front = kept;
    return 0;
}

int door_list_finish(struct door_list *list, struct error *err)
{
    for (size_t i = 0; list && i < list->count; i++) {
        struct door_entry *entry = &list->entries[i];
        entry->front = i;
        for (size_t j = 0; j < i; j++) {
            const struct door_entry *other = &list->entries[j];
            if (door_secret_check_pair(&other->door, other->secret.value, &entry->door,
                                       entry->secret.value, err) < 0 ||
                (overlap(&other->door, &entry->door) && join(list, j, i, err) < 0))
                return -1;
        }
    }
    return 0;
}

void door_list_free(struct door_list *list)
{
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++)
        explicit_bzero(list->entries[i].secret.value, DOOR_SECRET_SIZE);
    strings_free(&list->guest.variables);
    strings_free(&list->guest.files);
    free(list);
}
