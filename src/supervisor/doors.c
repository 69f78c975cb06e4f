#include "supervisor/doors.h"

#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest_doors.h"
#include "plan/door_secret.h"
#include "plan/door_spec.h"
#include "supervisor/doors_state.h"

#define NOTICES_PER_TURN 16 /* so that a busy door cannot keep the loop from the kill switch */
#define NAME_SHOWN_MAX 1024

static void on_notice(struct watch *watch, uint32_t events)
{
    (void)events;
    live_door_read_notices(CONTAINER_OF(watch, struct live_door, control), NOTICES_PER_TURN);
}

static int check_secret(const struct door_entry *entry, struct error *err)
{
    const struct door_secret *secret = &entry->secret;
    const char *host = entry->door.at.host;
    if (secret->source == DOOR_NO_SECRET || secret->source == DOOR_FROM_COMMAND || secret->value[0])
        return 0;
    if (secret->source == DOOR_FROM_FILE)
        return fail(err, "the secret-file %s of the door to %s is missing or empty", secret->from,
                    host);
    return fail(err, "the door to %s takes its secret from %s, which is not set. Export it", host,
                secret->from);
}

int doors_check_secrets(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++)
        if (check_secret(&plan->doors->entries[i], err) < 0)
            return -1;
    return 0;
}

static struct door_entry *make_sinkholes(size_t first)
{
    struct door_entry *entries = calloc(DOOR_SINKHOLES, sizeof *entries);
    for (size_t i = 0; entries && i < DOOR_SINKHOLES; i++) {
        struct door *door = &entries[i].door;
        door_spec_init(&entries[i]);
        entries[i].front = first + i;
        door->kind = i ? DOOR_HTTP : DOOR_HTTPS;
        door->at = (struct door_endpoint){GUEST_DOOR_ANY, door_default_port(door->kind)};
        door->sinkhole = true;
    }
    return entries;
}

static int make_doors(struct doors *doors, const struct plan *plan, struct error *err)
{
    size_t declared = plan->doors ? plan->doors->count : 0;
    size_t all = declared + (plan->sinkhole ? DOOR_SINKHOLES : 0);
    if (!(doors->list = calloc(all + 1, sizeof *doors->list)) ||
        (plan->sinkhole && !(doors->sinkholes = make_sinkholes(declared))))
        return fail_memory(err);
    while (doors->count < all) {
        const struct door_entry *entry = doors->count < declared
                                             ? &plan->doors->entries[doors->count]
                                             : &doors->sinkholes[doors->count - declared];
        struct live_door *live = &doors->list[doors->count++];
        live->doors = doors;
        live->entry = entry;
        live->number = doors->count;
        live->control = (struct watch){-1, on_notice};
        live->command = (struct secret_command){.process.pidfd = -1, .output = -1, .timer.fd = -1};
        text_copy(live->secret, sizeof live->secret, entry->secret.value);
        uint64_t rate = entry->door.budget.rate;
        if (rate != DOOR_UNLIMITED && !(live->recent = calloc(rate, sizeof *live->recent)))
            return fail_memory(err);
    }
    for (struct live_door *live = doors->list; live < doors->list + doors->count; live++)
        if (live->entry->secret.source == DOOR_FROM_COMMAND &&
            (live_door_fetch_secret(live, err) < 0 ||
             door_secret_check_outside(plan, live->entry, live->secret, err) < 0))
            return -1;
    return 0;
}

int doors_start(struct doors **out, const struct host *host, int ports[DOORS_MAX],
                size_t *port_count, struct strings *environment, struct error *err)
{
    const struct plan *plan = host->plan;
    *port_count = 0;
    struct doors *doors = *out = calloc(1, sizeof *doors);
    if (!doors)
        return fail_memory(err);
    doors->plan = plan;
    doors->host = *host;
    AUTO_BUFFER struct buffer authority = {0};
    if ((plan->doors || plan->sinkhole) &&
        (doors_check_secrets(plan, err) < 0 || make_doors(doors, plan, err) < 0 ||
         doors_spawn(doors, ports, port_count, &authority, err) < 0))
        return -1;
    for (size_t i = 0; i < doors->count; i++)
        if (loop_watch(host->loop, &doors->list[i].control, EPOLLIN) < 0)
            return fail_errno(err, "watch a door");
    return doors_equip_guest(doors, &authority, environment, err);
}

void doors_guest_report(struct doors *doors, const char *kind, const char *text)
{
    if (!doors || strcmp(kind, GUEST_REPORT_NAME) != 0)
        return;
    char name[NAME_SHOWN_MAX];
    text_copy(name, sizeof name, text);
    if (doors->plan->tripwire)
        doors_trip(doors, TRIGGER_TRIPWIRE, "the guest looked up %.253s, which no door declares",
                   name);
    if (!tally_add(&doors->names, "%s", name))
        return;
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "name", name);
    cJSON_AddTrueToObject(fields, "guest_reported");
    doors->host.log(doors->host.context, "undeclared_name", fields);
}

static bool add_totals(cJSON *list, const struct live_door *live)
{
    AUTO_BUFFER struct buffer origin = {0};
    door_format_origin(&origin, &live->entry->door);
    const struct door_meter *meter = live->meter;
    cJSON *item = cJSON_CreateObject();
    return cJSON_AddItemToArray(list, item) &&
           json_set_number(item, "door", (double)live->number) &&
           json_set_text(item, "origin", buffer_text(&origin)) &&
           json_set_number(item, "requests", (double)live->requests) &&
           json_set_number(item, "refused", (double)live->refused) &&
           json_set_number(item, "up", meter ? (double)meter->bytes[DOOR_UP] : 0) &&
           json_set_number(item, "down", meter ? (double)meter->bytes[DOOR_DOWN] : 0);
}

cJSON *doors_finish(struct doors *doors)
{
    if (!doors)
        return NULL;
    doors->stopped = true;
    AUTO_JSON cJSON *totals = cJSON_CreateObject();
    cJSON *list = cJSON_AddArrayToObject(totals, "doors");
    bool whole = json_set_strings(totals, "undeclared_names", &doors->names.lines);
    for (size_t i = 0; i < doors->count; i++) {
        struct live_door *live = &doors->list[i];
        live_door_stop_command(live);
        live_door_read_notices(live, SIZE_MAX);
        live_door_close_requests(live);
        whole = whole && add_totals(list, live);
    }
    if (!doors->plan->quiet) {
        tally_print(&doors->refusals, "refused requests");
        tally_print(&doors->failures, "failed requests");
        tally_print(&doors->names, "names that the guest looked up, and that no --door declares");
    }
    return whole && (doors->count || doors->names.total) ? take_pointer(&totals) : NULL;
}

void doors_free(struct doors *doors)
{
    if (!doors)
        return;
    for (size_t i = 0; i < doors->count; i++) {
        struct live_door *live = &doors->list[i];
        live_door_stop_command(live);
        loop_drop(doors->host.loop, &live->control);
        if (live->meter)
            munmap((void *)live->meter, sizeof *live->meter);
        explicit_bzero(live->secret, sizeof live->secret);
        free(live->recent);
    }
    tally_free(&doors->refusals);
    tally_free(&doors->failures);
    tally_free(&doors->names);
    free(doors->sinkholes);
    free(doors->list);
    free(doors);
}
