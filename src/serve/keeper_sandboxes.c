/* The lives of sandboxes and snapshots. */
#include "serve/keeper.h"

#include <string.h>

#include "base/text.h"
#include "client/client.h"
#include "plan/door.h"
#include "switch/switch.h"

#define USUAL_TIMEOUT (300 * SECOND)

static cJSON *describe(const cJSON *entry)
{
    const struct template *template = entry_template(entry);
    cJSON *copy = cJSON_Duplicate(entry, true);
    cJSON_DeleteItemFromObject(copy, "variables");
    cJSON_DeleteItemFromObject(copy, "owner");
    json_set_text(copy, "ends",
                  text_time(clock_read(CLOCK_REALTIME) + entry_time_left(entry)).text);
    json_set_number(copy, "cpus", template ? (double)template->plan->cpus : 0);
    json_set_number(copy, "memory", template ? (double)template->plan->memory : 0);
    json_set_number(copy, "disk", template ? (double)template->plan->disk : 0);
    return copy;
}

bool sandbox_is_gone(const cJSON *entry)
{
    return entry_is(entry, "state", RUNNING) && !entry_is_busy(entry) && !entry_time_left(entry);
}

cJSON *sandbox_find(const struct call *call, const char *key, const char *text, bool is_snapshot,
                    bool waits)
{
    for (;;) {
        cJSON *found = NULL;
        EACH_ENTRY (entry)
            if (*text && entry_is(entry, "owner", call->owner) && entry_is(entry, key, text) &&
                entry_is(entry, "state", SNAPSHOT) == is_snapshot && !sandbox_is_gone(entry))
                found = entry;
        if (!found || !waits || !entry_is_busy(found))
            return found;
        pthread_cond_wait(&keeper.changed, &keeper.lock);
    }
}

cJSON *sandbox_find_snapshot(const struct call *call, const char *name)
{
    cJSON *found = sandbox_find(call, "id", name, true, true);
    return found ? found : sandbox_find(call, "name", name, true, true);
}

static int check_timeout(const cJSON *entry, uint64_t timeout, struct error *err)
{
    const struct template *template = entry_template(entry);
    if (!template)
        return refuse(err, 404, "the server no longer has the template %s",
                      json_text(entry, "template", ""));
    uint64_t most = min_u64(template->plan->timeout,
                            template->plan->lease ? template->plan->lease : UINT64_MAX);
    return timeout > most ? refuse(err, 400, "the template %s allows a timeout of %s",
                                   template->name, text_duration(most).text)
                          : 0;
}

static uint64_t timeout_of(const struct call *call, const cJSON *entry)
{
    const struct plan *plan = entry_template(entry)->plan;
    return call->header->timeout ? call->header->timeout
                                 : min_u64(USUAL_TIMEOUT, plan->lease ? plan->lease : UINT64_MAX);
}

static int hand_out(struct call *call, cJSON *entry, struct error *err)
{
    if (entry_set_timeout(entry, timeout_of(call, entry), err) < 0 || entry_store(entry, err) < 0)
        return -1;
    entry_set_busy(entry, false);
    call->result = describe(entry);
    return 0;
}

static int narrow(const struct call *call, cJSON *entry, struct error *err)
{
    const struct door_list *doors = entry_template(entry)->plan->doors;
    const cJSON *before = cJSON_GetObjectItem(entry, "hosts"), *item;
    AUTO_STRINGS struct strings hosts = {0};
    for (size_t i = 0; i < call->header->number; i++)
        strings_add(&hosts, call->words[3 + i]);
    for (size_t i = 0; i < hosts.count; i++) {
        bool has_door = false;
        for (size_t j = 0; doors && j < doors->count && !cJSON_IsArray(before); j++)
            has_door |= doors->entries[j].door.kind != DOOR_INWARD &&
                        strcmp(doors->entries[j].door.at.host, hosts.items[i]) == 0;
        cJSON_ArrayForEach (item, before)
            has_door |= strcmp(item->valuestring, hosts.items[i]) == 0;
        if (!has_door)
            return refuse(err, 400,
                          "the template has no door to %.200s, and a client can only narrow it",
                          hosts.items[i]);
    }
    return !hosts.failed && json_set_strings(entry, "hosts", &hosts) ? 0 : fail_memory(err);
}

static cJSON *take_from_pool(const char *template)
{
    EACH_ENTRY (entry) {
        if (!entry_is(entry, "state", POOLED) || !entry_is(entry, "template", template) ||
            entry_is_busy(entry) || keeper.is_draining || !entry_time_left(entry))
            continue;
        json_set_text(entry, "state", RUNNING);
        json_set_text(entry, "started", text_timestamp().text);
        entry_set_busy(entry, true);
        keeper.from_pool++;
        return entry;
    }
    return NULL;
}

/* A guest in the pool gives way to one that is wanted now. */
static void make_room(const struct template *template)
{
    for (cJSON *entry = keeper.entries->child;
         template && entry && entry_check_room(template, &(struct error){0}) < 0;) {
        bool is_spare = entry_is(entry, "state", POOLED) && !entry_is_busy(entry);
        if (is_spare)
            entry_remove(entry);
        entry = is_spare ? keeper.entries->child : entry->next;
    }
}

static int fill_in(const struct call *call, cJSON *entry, struct error *err)
{
    size_t first = 3 + (size_t)call->header->number;
    cJSON *variables = cJSON_GetObjectItem(entry, "variables");
    if (!json_set_text(entry, "owner", call->owner) ||
        !json_set_text(entry, "metadata", call->words[1]) ||
        !json_set_text(entry, "idempotency", call->words[2]) ||
        !json_set(entry, "open_ports", cJSON_CreateBool(call->header->flags & CALL_OPEN_PORTS)) ||
        ((first < call->count || !variables) &&
         !json_set_words(entry, "variables", call->words + first)))
        return fail_memory(err);
    if (check_timeout(entry, call->header->timeout, err) < 0)
        return -1;
    return call->header->flags & CALL_NARROWS ? narrow(call, entry, err) : 0;
}

int sandbox_create(struct call *call, struct error *err)
{
    if (call->count < 3 + (size_t)call->header->number || call->header->words_size > CALL_KEPT_MAX)
        return refuse(err, 400, "a sandbox's metadata and variables may have %s in all",
                      text_size(CALL_KEPT_MAX).text);
    cJSON *entry = sandbox_find(call, "idempotency", call->words[2], false, true);
    if (entry)
        return (call->result = describe(entry)) ? 0 : fail_memory(err);
    AUTO_JSON cJSON *origin = cJSON_Duplicate(sandbox_find_snapshot(call, call->words[0]), true);
    AUTO_JSON cJSON *wanted = cJSON_CreateObject();
    const char *template = json_text(origin, "template", call->words[0]);
    json_set_text(wanted, "template", template);
    if (entry_template(wanted) && check_timeout(wanted, call->header->timeout, err) < 0)
        return -1;
    if (origin || (call->header->flags & CALL_NARROWS) || !(entry = take_from_pool(template))) {
        make_room(entry_template(wanted));
        if (!(entry = entry_add(origin, template, RUNNING, err)))
            return -1;
    }
    if (fill_in(call, entry, err) < 0 ||
        (!json_text(entry, "run", NULL) &&
         entry_start(entry, json_text(origin, "id", NULL), err) < 0) ||
        hand_out(call, entry, err) < 0) {
        entry_remove(entry);
        return -1;
    }
    keeper.created++;
    return 0;
}

int sandbox_get(struct call *call, struct error *err)
{
    return (call->result = call->entry ? describe(call->entry) : cJSON_CreateObject())
               ? 0
               : fail_memory(err);
}

int sandbox_list(struct call *call, struct error *err)
{
    call->result = cJSON_CreateArray();
    EACH_ENTRY (entry)
        if (entry_is(entry, "owner", call->owner) && !sandbox_is_gone(entry) &&
            (!entry_is_busy(entry) || json_text(entry, "run", NULL)))
            cJSON_AddItemToArray(call->result, describe(entry));
    return call->result ? 0 : fail_memory(err);
}

int sandbox_end(struct call *call, struct error *err)
{
    (void)err;
    entry_remove(call->entry);
    return 0;
}

int sandbox_set_timeout(struct call *call, struct error *err)
{
    uint64_t timeout = call->header->timeout;
    return check_timeout(call->entry, timeout, err) < 0
               ? -1
               : entry_set_timeout(call->entry, timeout, err);
}

int sandbox_connect(struct call *call, struct error *err)
{
    cJSON *entry = call->entry;
    const char *id = json_text(entry, "id", "");
    if (check_timeout(entry, call->header->timeout, err) < 0)
        return -1;
    if (!entry_is(entry, "state", PAUSED))
        return timeout_of(call, entry) > entry_time_left(entry) ? hand_out(call, entry, err)
                                                                : sandbox_get(call, err);
    entry_set_busy(entry, true);
    make_room(entry_template(entry));
    if (entry_check_room(entry_template(entry), err) == 0 &&
        json_set_text(entry, "state", RUNNING) && entry_start(entry, id, err) == 0 &&
        hand_out(call, entry, err) == 0)
        return scant_snapshot_remove(NULL, id, PUBLIC(err));
    if (json_text(entry, "run", NULL))
        switch_trip_run(json_text(entry, "run", ""), TRIGGER_KILL, &(struct error){0});
    json_set_text(entry, "state", PAUSED);
    json_set_text(entry, "run", NULL);
    entry_set_busy(entry, false);
    return -1;
}

/* Under the id of `as`. The run keeps no copy. */
static int keep_snapshot(const struct call *call, const cJSON *as, struct error *err)
{
    size_t count = 0;
    EACH_ENTRY (entry)
        count += entry_is(entry, "owner", call->owner) && !entry_is(entry, "state", RUNNING);
    if (count > KEEPER_KEPT_MAX)
        return refuse(err, 429, "a key has at most %d paused sandboxes and snapshots. Delete one",
                      KEEPER_KEPT_MAX);
    AUTO_VM struct scant_vm *vm = scant_attach(json_text(call->entry, "run", ""), PUBLIC(err));
    const char *name = json_text(as, "id", "");
    entry_set_busy(call->entry, true);
    pthread_mutex_unlock(&keeper.lock);
    scant_snapshot_remove(NULL, name, NULL);
    int result = vm ? scant_snapshot(vm, name, SCANT_KEEP, PUBLIC(err)) : -1;
    if (result >= 0)
        scant_snapshot_remove(vm, name, NULL);
    pthread_mutex_lock(&keeper.lock);
    entry_set_busy(call->entry, false);
    return result < 0 ? -1 : 0;
}

int sandbox_pause(struct call *call, struct error *err)
{
    cJSON *entry = call->entry;
    char run[RECORD_ID_SIZE];
    if (entry_is(entry, "state", PAUSED))
        return refuse(err, 409, "the sandbox is paused already");
    text_copy(run, sizeof run, json_text(entry, "run", ""));
    EACH_ENTRY (other)
        if (entry_is(other, "parent", run) && entry_is(other, "state", RUNNING) &&
            entry_time_left(other))
            return refuse(err, 400, "its forks would end with it. Pause or kill them first");
    if (keep_snapshot(call, entry, err) < 0)
        return -1;
    json_set_text(entry, "state", PAUSED);
    json_set_text(entry, "run", NULL);
    json_set_text(entry, "parent", NULL);
    int result = entry_store(entry, err);
    pthread_mutex_unlock(&keeper.lock);
    switch_trip_run(run, TRIGGER_KILL, &(struct error){0});
    pthread_mutex_lock(&keeper.lock);
    return result;
}

int sandbox_snapshot(struct call *call, struct error *err)
{
    const char *name = call->count ? call->words[0] : "";
    if (*name && plan_check_name(name, err) < 0)
        return err->code = 400, -1;
    AUTO_JSON cJSON *named = cJSON_CreateObject();
    json_set_text(named, "template", name);
    if (entry_template(named) || sandbox_find(call, "name", name, true, false))
        return refuse(err, 409, "the name %s is taken. Choose another, or delete that snapshot",
                      name);
    cJSON *entry = entry_add(call->entry, json_text(call->entry, "template", ""), SNAPSHOT, err);
    if (!entry)
        return -1;
    json_set_text(entry, "name", *name ? name : NULL);
    json_set_text(entry, "of", json_text(call->entry, "id", ""));
    json_set_text(entry, "parent", NULL);
    if (keep_snapshot(call, entry, err) < 0 || entry_store(entry, err) < 0) {
        entry_remove(entry);
        return -1;
    }
    entry_set_busy(entry, false);
    return (call->result = describe(entry)) ? 0 : fail_memory(err);
}

static int adopt_fork(struct call *call, cJSON *entry, const struct scant_vm *vm, struct error *err)
{
    json_set_text(entry, "id", scant_id(vm));
    json_set_text(entry, "run", scant_id(vm));
    json_set_text(entry, "parent", vm->record.parent);
    json_set_text(entry, "family", vm->record.family);
    return entry_set_timeout(entry, timeout_of(call, entry), err) < 0 ? -1
                                                                      : entry_store(entry, err);
}

int sandbox_fork(struct call *call, struct error *err)
{
    cJSON *entries[CALL_FORKS_MAX];
    struct scant_vm *forks[CALL_FORKS_MAX] = {0};
    size_t count = 0, wanted = call->header->number;
    if (wanted < 1 || wanted > CALL_FORKS_MAX)
        return refuse(err, 400, "count is from 1 to %d", CALL_FORKS_MAX);
    AUTO_VM struct scant_vm *vm = scant_attach(json_text(call->entry, "run", ""), PUBLIC(err));
    if (!vm || check_timeout(call->entry, call->header->timeout, err) < 0)
        return -1;
    entry_set_busy(call->entry, true);
    while (count < wanted &&
           (make_room(entry_template(call->entry)),
            entries[count] =
                entry_add(call->entry, json_text(call->entry, "template", ""), RUNNING, err)))
        count++;
    pthread_mutex_unlock(&keeper.lock);
    int result =
        count < wanted ? -1 : scant_fork(vm, NULL, SCANT_LASTING, forks, count, PUBLIC(err));
    pthread_mutex_lock(&keeper.lock);
    entry_set_busy(call->entry, false);
    call->result = cJSON_CreateArray();
    for (size_t i = 0; i < count && forks[i]; i++) {
        result = adopt_fork(call, entries[i], forks[i], err) < 0 ? -1 : result;
        cJSON_AddItemToArray(call->result, describe(entries[i]));
        scant_close(forks[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (result < 0)
            entry_remove(entries[i]);
        else
            entry_set_busy(entries[i], false);
    return result < 0 ? -1 : 0;
}
