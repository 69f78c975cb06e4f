/* What the guest is told so that unmodified clients find the doors. */
#include <arpa/inet.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest_doors.h"
#include "guest_protocol.h"
#include "supervisor/doors_state.h"
#include "supervisor/trust.h"

#define PLACEHOLDER "scant-placeholder-the-door-adds-the-secret"

/* A host keeps its address for as long as the run lasts, since clients remember it. */
static uint32_t address_of(struct doors *doors, const char *host)
{
    struct in_addr literal;
    if (inet_pton(AF_INET, host, &literal) == 1)
        return literal.s_addr;
    if (strcmp(host, "localhost") == 0)
        return htonl(INADDR_LOOPBACK);
    uint32_t index = 0;
    while (index < doors->hosts.count && strcmp(doors->hosts.items[index], host) != 0)
        index++;
    if (index == doors->hosts.count)
        strings_add(&doors->hosts, host);
    return htonl((doors->plan->containers ? GUEST_CONTAINER_DOORS_NETWORK : GUEST_DOORS_NETWORK) +
                 1 + index);
}

/* Of two rows for one name, or for one address and port, the first holds. */
static void add_row(struct buffer *table, struct guest_door row, const char *name)
{
    const struct guest_door *rows = (const void *)table->data;
    for (size_t i = 0; row.kind != GUEST_DOOR_IN && i < table->size / sizeof row; i++)
        if (rows[i].kind == row.kind && rows[i].address == row.address &&
            rows[i].port == row.port &&
            (row.kind != GUEST_DOOR_NAME || strcmp(rows[i].name, name) == 0))
            return;
    text_copy(row.name, sizeof row.name, name);
    buffer_add(table, &row, sizeof row);
}

/* Only fronts have a vsock port. */
static uint32_t vsock_port_of(const struct live_door *live)
{
    return GUEST_FIRST_DOOR_PORT + (uint32_t)live->doors->list[live->entry->front].port;
}

/* A name resolves to the address of the narrowest host that covers it, so that address listens for
 * every door whose host covers that one. Routers take the ports that are left. */
static void add_host(struct doors *doors, struct buffer *table, const char *host)
{
    uint32_t address = address_of(doors, host);
    add_row(table, (struct guest_door){GUEST_DOOR_NAME, address}, host);
    for (int routers = 0; routers <= 1; routers++) {
        for (const struct live_door *live = doors->list; live < doors->list + doors->count;
             live++) {
            const struct door *door = &live->entry->door;
            if (door->kind != DOOR_INWARD && !live->is_removed && door->router == routers &&
                door_host_covers(door->at.host, host) &&
                (!door->sinkhole || strcmp(host, GUEST_DOOR_ANY) == 0))
                add_row(table,
                        (struct guest_door){GUEST_DOOR_OUT, address, door->at.port,
                                            vsock_port_of(live), door->kind == DOOR_TCP},
                        host);
        }
    }
}

static int send_table(struct doors *doors, struct error *err)
{
    AUTO_BUFFER struct buffer table = {0};
    for (const struct live_door *live = doors->list; live < doors->list + doors->count; live++) {
        const struct door *door = &live->entry->door;
        if (live->is_removed || live->is_once)
            continue;
        if (door->kind == DOOR_INWARD)
            add_row(&table,
                    (struct guest_door){GUEST_DOOR_IN, 0, door->to.port, vsock_port_of(live)},
                    "a published port");
        else
            add_host(doors, &table, door->at.host);
    }
    if (doors->plan->containers)
        add_row(&table,
                (struct guest_door){GUEST_DOOR_RESOLVER, inet_addr(GUEST_CONTAINER_RESOLVER)},
                "the containers' resolver");
    if (table.failed || doors->hosts.failed)
        return fail_memory(err);
    doors->host.send(doors->host.context, GUEST_DOORS, buffer_text(&table), table.size);
    return 0;
}

static void set_variable(struct strings *environment, const char *name, const char *value)
{
    AUTO_BUFFER struct buffer assignment = {0};
    buffer_printf(&assignment, "%s=%s", name, value);
    strings_set_variable(environment, buffer_text(&assignment));
    environment->failed |= assignment.failed;
}

/* One that is not among the run's own files is a link to those, so that it gives way to a file of
 * the image's, and is no setting in an image that the run builds. */
static int send_setting(const struct host *host, const char *setting, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0}, own = {0};
    const char *content = strchr(setting, '=') + 1;
    bool is_home = setting[0] == '~';
    buffer_printf(&path, "%s%.*s", is_home ? host->account->home : "",
                  (int)(content - 1 - setting - is_home), setting + is_home);
    if (path.failed)
        return fail_memory(err);
    if (path_is_within(path.data, GUEST_RUN_FOLDER))
        return host_send_text(host, path.data, 0, content, err);
    buffer_printf(&own, GUEST_RUN_FOLDER "/settings%s", strrchr(path.data, '/'));
    struct guest_file link = {S_IFLNK | 0777, is_home ? host->account->ids.id : 0,
                              GUEST_FILE_IF_MISSING};
    if (host_send_text(host, buffer_text(&own), 0, content, err) < 0)
        return -1;
    return host_send_file(host, path.data, link, own.data, own.size, err);
}

int doors_equip_for(struct doors *doors, const struct door_list *list, struct strings *environment,
                    struct error *err)
{
    if (send_table(doors, err) < 0)
        return -1;
    for (size_t i = 0; list && i < list->guest.files.count; i++)
        if (send_setting(&doors->host, list->guest.files.items[i], err) < 0)
            return -1;
    for (size_t i = 0; list && i < list->guest.variables.count; i++)
        strings_set_variable(environment, list->guest.variables.items[i]);
    for (size_t i = 0; list && i < list->count; i++)
        if (list->entries[i].secret.variable[0])
            set_variable(environment, list->entries[i].secret.variable, PLACEHOLDER);
    return environment->failed ? fail_memory(err) : 0;
}

int doors_equip_guest(struct doors *doors, struct strings *environment, struct error *err)
{
    const char *authority = json_text(doors->identities, "authority", NULL);
    AUTO_DOOR_LIST struct door_list *open = NULL;
    /* Through a raw door the guest meets the real server's certificate. */
    bool may_have_raw = doors->plan->ask.is_on;
    for (size_t i = 0; i < doors->count; i++)
        may_have_raw = may_have_raw || doors->list[i].entry->door.kind == DOOR_TCP;
    if (authority && trust_send(&doors->host, authority, may_have_raw ? doors_host_ca_file() : NULL,
                                environment, err) < 0)
        return -1;
    if (doors->count > 0 && doors_list_open(doors, &open, NULL, err) < 0)
        return -1;
    return doors_equip_for(doors, open, environment, err);
}
