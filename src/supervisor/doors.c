#include "supervisor/doors.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/shared.h"
#include "base/text.h"
#include "guest_doors.h"
#include "plan/door_secret.h"
#include "plan/door_spec.h"
#include "supervisor/doors_state.h"

#define NOTICES_PER_TURN 16 /* so that a busy door cannot keep the loop from the kill switch */
#define NAME_SHOWN_MAX 1024
#define ROUTER_IDLE (86400 * SECOND) /* the door behind it keeps the real limit */

static void on_notice(struct watch *watch, uint32_t events)
{
    (void)events;
    struct live_door *live = CONTAINER_OF(watch, struct live_door, control);
    live_door_read_notices(live, NOTICES_PER_TURN);
    if (live->is_done && !live->doors->stopped) {
        live_door_end(live);
        close_fd(&live->near);
        close_fd(&live->far);
    }
}

int doors_check_secret(const struct door_entry *entry, struct error *err)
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
        if (doors_check_secret(&plan->doors->entries[i], err) < 0)
            return -1;
    return 0;
}

static size_t account_size(const struct door *door)
{
    return sizeof(struct door_account) +
           (door->budget.rate == DOOR_UNLIMITED ? 0 : door->budget.rate * sizeof(uint64_t));
}

static int open_budgets(struct live_door *live, struct error *err)
{
    const int *inherited = live->doors->inherited;
    if (inherited &&
        ((live->account_file = fcntl(inherited[2 * (live->number - 1)], F_DUPFD_CLOEXEC, 0)) < 0 ||
         (live->pool_file = fcntl(inherited[2 * live->number - 1], F_DUPFD_CLOEXEC, 0)) < 0))
        return fail_errno(err, "share a door's budget");
    void *pool = shared_map(&live->pool_file, sizeof(struct door_pool), err);
    if (!pool)
        return -1;
    munmap(pool, sizeof(struct door_pool));
    return (live->account = shared_map(&live->account_file, account_size(&live->entry->door), err))
               ? 0
               : -1;
}

struct live_door *doors_append(struct doors *doors, const struct door_entry *entry,
                               struct error *err)
{
    if (doors->count == DOORS_EVER_MAX) {
        error_set(err, "a run has at most %d doors in its life. Start another", DOORS_EVER_MAX);
        return NULL;
    }
    struct live_door *live = &doors->list[doors->count];
    *live = (struct live_door){doors,
                               malloc(sizeof *entry),
                               doors->count + 1,
                               -1,
                               -1,
                               -1,
                               .is_removed = true,
                               .account_file = -1,
                               .pool_file = -1,
                               .control = {-1, on_notice},
                               .command = {.process.pidfd = -1, .output = -1, .timer.fd = -1}};
    if (!live->entry) {
        error_set(err, "out of memory");
        return NULL;
    }
    doors->count++;
    *live->entry = *entry;
    text_copy(live->secret, sizeof live->secret, entry->secret.value);
    if (open_budgets(live, err) < 0)
        return NULL;
    if (entry->secret.source == DOOR_FROM_COMMAND &&
        (live_door_fetch_secret(live, err) < 0 ||
         door_secret_check_outside(doors->plan, entry, live->secret, err) < 0))
        return NULL;
    /* The plan could not compare with what a command gives. */
    for (const struct live_door *other = doors->list; other < live; other++)
        if (other->entry->secret.source == DOOR_FROM_COMMAND && !other->is_removed &&
            door_secret_check_pair(&other->entry->door, other->secret, &entry->door, live->secret,
                                   err) < 0)
            return NULL;
    live->is_removed = false;
    return live;
}

/* A sinkhole or a router, which answers for every name. Returns its index. */
static int append_for_all(struct doors *doors, enum door_kind kind, uint16_t port,
                          struct error *err)
{
    for (size_t i = 0; i < doors->count; i++) {
        const struct door *door = &doors->list[i].entry->door;
        if (door->router && !doors->list[i].is_removed && door->kind == kind &&
            door->at.port == port)
            return (int)i;
    }
    struct door_entry entry = {0};
    door_spec_init(&entry);
    entry.front = doors->count;
    entry.door.kind = kind;
    entry.door.at = (struct door_endpoint){GUEST_DOOR_ANY, port};
    entry.door.sinkhole = doors->plan->sinkhole;
    if (doors->plan->ask.is_on) {
        entry.door.router = entry.door.websocket = true;
        entry.door.rules[entry.door.rule_count++].methods = UINT_MAX;
        entry.door.idle = ROUTER_IDLE;
    }
    return doors_append(doors, &entry, err) ? (int)entry.front : -1;
}

int doors_append_routers(struct doors *doors, struct error *err)
{
    for (size_t i = 0; i < doors->count; i++) {
        struct door_entry *entry = doors->list[i].entry;
        if (doors->list[i].is_removed)
            continue;
        int front = door_is_http(&entry->door)
                        ? append_for_all(doors, entry->door.kind, entry->door.at.port, err)
                        : (int)i;
        if (front < 0)
            return -1;
        entry->front = (size_t)front;
    }
    return 0;
}

/* A policy's budgets stay with the run that was started under it. */
static struct door_budget left_for_fork(struct door_budget budget)
{
    uint64_t *pools[] = {&budget.requests, &budget.up, &budget.down, &budget.rate};
    for (size_t i = 0; i < ARRAY_SIZE(pools); i++)
        *pools[i] = *pools[i] == DOOR_UNLIMITED ? DOOR_UNLIMITED : 0;
    return budget;
}

static int make_doors(struct doors *doors, const struct plan *plan, struct error *err)
{
    bool is_fork = doors->inherited;
    size_t declared = plan->doors ? plan->doors->count : 0;
    for (size_t i = 0; i < declared; i++)
        if (!doors_append(doors, &plan->doors->entries[i], err))
            return -1;
    doors->inherited = NULL;
    for (enum door_kind kind = DOOR_HTTPS; kind <= DOOR_HTTP; kind++)
        if ((plan->sinkhole || plan->ask.is_on) &&
            append_for_all(doors, kind, door_default_port(kind), err) < 0)
            return -1;
    for (size_t i = 0; plan->ask.allowed && i < plan->ask.allowed->count; i++) {
        struct door_budget whole = plan->ask.allowed->entries[i].door.budget;
        doors->policy_left[i] = is_fork ? left_for_fork(whole) : whole;
    }
    if (!plan->ask.is_on)
        return 0;
    return doors_append_routers(doors, err) < 0 ? -1 : questions_open(doors, err);
}

void doors_note_for_guest(struct doors *doors, const struct door_list *list)
{
    for (size_t i = 0; list && i < list->guest.variables.count; i++)
        strings_set_variable(&doors->for_guest.variables, list->guest.variables.items[i]);
    for (size_t i = 0; list && i < list->guest.files.count; i++)
        strings_set_variable(&doors->for_guest.files, list->guest.files.items[i]);
}

const struct strings *doors_hosts(const struct doors *doors)
{
    return &doors->hosts;
}

int doors_list_open(const struct doors *doors, struct door_list **out, struct buffer *files,
                    struct error *err)
{
    AUTO_DOOR_LIST struct door_list *list = calloc(1, sizeof *list);
    if (!list)
        return fail_memory(err);
    for (const struct live_door *live = doors->list; live < doors->list + doors->count; live++) {
        if (!live_door_is_open(live) || (files && live->entry->door.kind == DOOR_INWARD))
            continue;
        list->entries[list->count] = *live->entry;
        list->entries[list->count].front = list->count;
        list->count++;
        if (files)
            buffer_add(files, (int[]){live->account_file, live->pool_file}, 2 * sizeof(int));
    }
    for (size_t i = 0; i < doors->for_guest.variables.count; i++)
        strings_add(&list->guest.variables, doors->for_guest.variables.items[i]);
    for (size_t i = 0; i < doors->for_guest.files.count; i++)
        strings_add(&list->guest.files, doors->for_guest.files.items[i]);
    *out = list->count ? take_pointer(&list) : NULL;
    return 0;
}

int doors_start(struct doors **out, const struct host *host, const struct doors_heritage *heritage,
                int ports[DOORS_MAX], size_t *port_count, struct error *err)
{
    const struct plan *plan = host->plan;
    *port_count = 0;
    struct doors *doors = *out = calloc(1, sizeof *doors);
    if (!doors)
        return fail_memory(err);
    doors->plan = plan;
    doors->host = *host;
    memset(doors->spare_ports, -1, sizeof doors->spare_ports);
    size_t room = (plan->doors ? plan->doors->count : 0) + DOOR_SINKHOLES;
    if (!(doors->list = calloc(plan->ask.is_on ? DOORS_EVER_MAX : room, sizeof *doors->list)))
        return fail_memory(err);
    const cJSON *name;
    cJSON_ArrayForEach (name, heritage->hosts) {
        strings_add(&doors->hosts, cJSON_IsString(name) ? name->valuestring : "");
    }
    doors->inherited = heritage->files;
    doors_note_for_guest(doors, plan->doors);
    if ((plan->doors || plan->sinkhole || plan->ask.is_on) &&
        (doors_check_secrets(plan, err) < 0 || make_doors(doors, plan, err) < 0 ||
         doors_spawn(doors, ports, port_count, err) < 0))
        return -1;
    return 0;
}

void doors_guest_report(struct doors *doors, const char *kind, const char *text)
{
    if (!doors || strcmp(kind, GUEST_REPORT_NAME) != 0)
        return;
    char name[NAME_SHOWN_MAX];
    text_copy(name, sizeof name, text);
    /* With --ask, a name is only the start of a question. */
    if (doors->plan->tripwire && !doors->plan->ask.is_on)
        doors_trip(doors, TRIGGER_TRIPWIRE, "the guest looked up %.253s, which no door declares",
                   name);
    if (!tally_add(&doors->names, "%s", name))
        return;
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "name", name);
    cJSON_AddTrueToObject(fields, "guest_reported");
    doors->host.log(doors->host.context, "undeclared_name", fields);
}

void doors_note_crowded(struct doors *doors, uint64_t port)
{
    for (size_t i = 0; doors && i < doors->count; i++) {
        const struct live_door *live = &doors->list[i];
        if (!live_door_is_front(live) || live->port != port)
            continue;
        AUTO_BUFFER struct buffer origin = {0};
        door_format_origin(&origin, &live->entry->door);
        tally_add(&doors->crowded, "%s", buffer_text(&origin));
        cJSON *fields = cJSON_CreateObject();
        json_set_number(fields, "door", (double)live->number);
        doors->host.log(doors->host.context, "door_full", fields);
    }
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
           json_set_number(
               item, "up",
               (double)(live->bytes_before[DOOR_UP] + (meter ? meter->bytes[DOOR_UP] : 0))) &&
           json_set_number(
               item, "down",
               (double)(live->bytes_before[DOOR_DOWN] + (meter ? meter->bytes[DOOR_DOWN] : 0)));
}

cJSON *doors_finish(struct doors *doors)
{
    if (!doors)
        return NULL;
    doors->stopped = true;
    questions_close(doors);
    AUTO_JSON cJSON *totals = cJSON_CreateObject();
    cJSON *list = cJSON_AddArrayToObject(totals, "doors");
    bool whole = json_set_strings(totals, "undeclared_names", &doors->names.lines);
    for (size_t i = 0; i < doors->count; i++) {
        struct live_door *live = &doors->list[i];
        live_door_stop_command(live);
        live_door_read_notices(live, SIZE_MAX);
        live_door_close_requests(live, "the run ended");
        whole = whole && add_totals(list, live);
    }
    if (!doors->plan->quiet) {
        tally_print(&doors->refusals, "refused requests");
        tally_print(&doors->failures, "failed requests");
        tally_print(&doors->crowded, "doors that had too many connections open, and reset more");
        tally_print(&doors->distrusted,
                    "clients that dropped a TLS handshake. They must trust " GUEST_RUN_FOLDER
                    "/ca.pem, or have a tcp:// door");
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
        explicit_bzero(live->entry->secret.value, DOOR_SECRET_SIZE);
        if (live->account)
            munmap(live->account, account_size(&live->entry->door));
        close_fd(&live->account_file);
        close_fd(&live->pool_file);
        free(live->entry);
        close_fd(&live->near);
        close_fd(&live->far);
    }
    for (size_t i = 0; i < DOORS_MAX; i++)
        close_fd(&doors->spare_ports[i]);
    questions_close(doors);
    cJSON_Delete(doors->identities);
    strings_free(&doors->hosts);
    strings_free(&doors->for_guest.variables);
    strings_free(&doors->for_guest.files);
    tally_free(&doors->distrusted);
    tally_free(&doors->crowded);
    tally_free(&doors->refusals);
    tally_free(&doors->failures);
    tally_free(&doors->names);
    free(doors->list);
    free(doors);
}
