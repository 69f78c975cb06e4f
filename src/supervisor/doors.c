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
    gate_read_notices(CONTAINER_OF(watch, struct gate, control), NOTICES_PER_TURN);
}

/* A secret that the guest can read by another way is no secret. */
static int check_kept_outside(const struct plan *plan, const struct door_entry *entry,
                              const char *value, struct error *err)
{
    const struct door_secret *secret = &entry->secret;
    if (secret->source == DOOR_FROM_FILE && plan->workspace &&
        door_path_covers(strcmp(plan->workspace, "/") ? plan->workspace : "", secret->from))
        return fail(err, "the secret-file %s is in the workspace. Move it outside", secret->from);
    for (size_t i = 0; i < plan->environment.count; i++) {
        const char *assignment = plan->environment.items[i], *sign = strchr(assignment, '=');
        if (sign && strstr(sign, door_secret_core(&entry->door, value)))
            return fail(err,
                        "--env %.*s would give the guest the secret of the door to %s. Leave it "
                        "out: the guest gets a placeholder",
                        (int)(sign - assignment), assignment, entry->door.at.host);
    }
    return 0;
}

static int check_secret(const struct plan *plan, const struct door_entry *entry, struct error *err)
{
    const struct door_secret *secret = &entry->secret;
    const char *host = entry->door.at.host;
    if (secret->source == DOOR_NO_SECRET || secret->source == DOOR_FROM_COMMAND)
        return 0;
    if (secret->value[0])
        return check_kept_outside(plan, entry, secret->value, err);
    if (secret->source == DOOR_FROM_FILE)
        return fail(err, "the secret-file %s of the door to %s is missing or empty", secret->from,
                    host);
    return fail(err, "the door to %s takes its secret from %s, which is not set. Export it", host,
                secret->from);
}

int doors_check_secrets(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++)
        if (check_secret(plan, &plan->doors->entries[i], err) < 0)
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

static int make_gates(struct doors *doors, const struct plan *plan, struct error *err)
{
    size_t declared = plan->doors ? plan->doors->count : 0;
    size_t all = declared + (plan->sinkhole ? DOOR_SINKHOLES : 0);
    if (!(doors->gates = calloc(all + 1, sizeof *doors->gates)) ||
        (plan->sinkhole && !(doors->sinkholes = make_sinkholes(declared))))
        return fail_memory(err);
    while (doors->count < all) {
        const struct door_entry *entry = doors->count < declared
                                             ? &plan->doors->entries[doors->count]
                                             : &doors->sinkholes[doors->count - declared];
        struct gate *gate = &doors->gates[doors->count++];
        gate->doors = doors;
        gate->entry = entry;
        gate->number = doors->count;
        gate->control = (struct watch){-1, on_notice};
        gate->command = (struct secret_command){.process.pidfd = -1, .output = -1, .timer.fd = -1};
        text_copy(gate->secret, sizeof gate->secret, entry->secret.value);
        uint64_t rate = entry->door.budget.rate;
        if (rate != DOOR_UNLIMITED && !(gate->recent = calloc(rate, sizeof *gate->recent)))
            return fail_memory(err);
    }
    for (struct gate *gate = doors->gates; gate < doors->gates + doors->count; gate++)
        if (gate->entry->secret.source == DOOR_FROM_COMMAND &&
            (gate_fetch_secret(gate, err) < 0 ||
             check_kept_outside(plan, gate->entry, gate->secret, err) < 0))
            return -1;
    return 0;
}

int doors_start(struct doors **out, const struct plan *plan, const struct door_host *host,
                int ports[DOORS_MAX], size_t *port_count, struct strings *environment,
                struct error *err)
{
    *port_count = 0;
    struct doors *doors = *out = calloc(1, sizeof *doors);
    if (!doors)
        return fail_memory(err);
    doors->plan = plan;
    doors->host = *host;
    AUTO_BUFFER struct buffer authority = {0};
    if ((plan->doors || plan->sinkhole) &&
        (doors_check_secrets(plan, err) < 0 || make_gates(doors, plan, err) < 0 ||
         doors_spawn(doors, ports, port_count, &authority, err) < 0))
        return -1;
    for (size_t i = 0; i < doors->count; i++)
        if (loop_watch(host->loop, &doors->gates[i].control, EPOLLIN) < 0)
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
        doors_trip(doors, "tripwire", "the guest looked up %.253s, which no door declares", name);
    if (!tally_add(&doors->names, "%s", name))
        return;
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "name", name);
    cJSON_AddTrueToObject(fields, "guest_reported");
    doors->host.log(doors->host.context, "undeclared_name", fields);
}

static bool add_totals(cJSON *list, const struct gate *gate)
{
    AUTO_BUFFER struct buffer origin = {0};
    door_format_origin(&origin, &gate->entry->door);
    const struct door_meter *meter = gate->meter;
    cJSON *item = cJSON_CreateObject();
    return cJSON_AddItemToArray(list, item) &&
           json_set_number(item, "door", (double)gate->number) &&
           json_set_text(item, "origin", buffer_text(&origin)) &&
           json_set_number(item, "requests", (double)gate->requests) &&
           json_set_number(item, "refused", (double)gate->refused) &&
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
        struct gate *gate = &doors->gates[i];
        gate_stop_command(gate);
        gate_read_notices(gate, SIZE_MAX);
        gate_close_requests(gate);
        whole = whole && add_totals(list, gate);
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
        struct gate *gate = &doors->gates[i];
        gate_stop_command(gate);
        loop_drop(doors->host.loop, &gate->control);
        if (gate->meter)
            munmap((void *)gate->meter, sizeof *gate->meter);
        explicit_bzero(gate->secret, sizeof gate->secret);
        free(gate->recent);
    }
    tally_free(&doors->refusals);
    tally_free(&doors->failures);
    tally_free(&doors->names);
    free(doors->sinkholes);
    free(doors->gates);
    free(doors);
}
