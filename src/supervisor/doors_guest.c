/* What the guest is told so that unmodified clients find the doors and trust them. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest_doors.h"
#include "guest_protocol.h"
#include "supervisor/doors_state.h"

#define CA_PATH GUEST_RUN_FOLDER "/ca.pem"
#define APT_PATH GUEST_RUN_FOLDER "/apt.conf"
#define PLACEHOLDER "scant-placeholder-the-door-adds-the-secret"
#define HOST_CAS_MAX (GUEST_FRAME_MAX / 2)

static const char *const ca_variables[] = {
    "SSL_CERT_FILE",     "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE",       "DENO_CERT",
};

/* Doors with the same host share the address of the first. */
static uint32_t address_of(const struct doors *doors, const char *host, size_t *first)
{
    *first = 0;
    while (doors->list[*first].entry->door.kind == DOOR_INWARD ||
           strcmp(doors->list[*first].entry->door.at.host, host) != 0)
        ++*first;
    struct in_addr literal;
    if (inet_pton(AF_INET, host, &literal) == 1)
        return literal.s_addr;
    uint32_t network =
        doors->plan->containers ? GUEST_CONTAINER_DOORS_NETWORK : GUEST_DOORS_NETWORK;
    return htonl(strcmp(host, "localhost") == 0 ? INADDR_LOOPBACK : network + 1 + *first);
}

static void add_row(struct buffer *table, struct guest_door row, const char *name)
{
    const struct guest_door *rows = (const void *)table->data;
    for (size_t i = 0; row.kind == GUEST_DOOR_OUT && i < table->size / sizeof row; i++)
        if (rows[i].kind == row.kind && rows[i].address == row.address && rows[i].port == row.port)
            return;
    text_copy(row.name, sizeof row.name, name);
    buffer_add(table, &row, sizeof row);
}

/* Only fronts have a vsock port. */
static uint32_t vsock_port_of(const struct doors *doors, const struct live_door *live)
{
    uint32_t port = GUEST_FIRST_DOOR_PORT;
    for (size_t i = 0; i < live->entry->front; i++)
        port += live_door_is_front(&doors->list[i]);
    return port;
}

/* A name resolves to the address of the narrowest host that covers it, so that address listens for
 * every door whose host covers that one. */
static void add_host(const struct doors *doors, struct buffer *table, const char *host,
                     uint32_t address)
{
    add_row(table, (struct guest_door){GUEST_DOOR_NAME, address}, host);
    for (const struct live_door *live = doors->list; live < doors->list + doors->count; live++) {
        const struct door *door = &live->entry->door;
        if (door->kind != DOOR_INWARD && door_host_covers(door->at.host, host))
            add_row(table,
                    (struct guest_door){GUEST_DOOR_OUT, address, door->at.port,
                                        vsock_port_of(doors, live)},
                    host);
    }
}

static int send_table(const struct doors *doors, struct error *err)
{
    AUTO_BUFFER struct buffer table = {0};
    for (size_t i = 0, first; i < doors->count; i++) {
        const struct live_door *live = &doors->list[i];
        const struct door *door = &live->entry->door;
        if (door->kind == DOOR_INWARD) {
            add_row(
                &table,
                (struct guest_door){GUEST_DOOR_IN, 0, door->to.port, vsock_port_of(doors, live)},
                "a published port");
            continue;
        }
        uint32_t address = address_of(doors, door->at.host, &first);
        if (first == i)
            add_host(doors, &table, door->at.host, address);
    }
    if (doors->plan->containers)
        add_row(&table,
                (struct guest_door){GUEST_DOOR_RESOLVER, inet_addr(GUEST_CONTAINER_RESOLVER)},
                "the containers' resolver");
    if (table.failed)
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

/* Only the certificates: the host's file could hold a private key too. */
static void add_host_authorities(struct buffer *bundle)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----", end[] = "-----END CERTIFICATE-----";
    AUTO_BUFFER struct buffer text = {0};
    const char *path = doors_host_ca_file();
    if (!path || file_read(AT_FDCWD, path, HOST_CAS_MAX, &text, &(struct error){0}) < 0)
        return;
    for (const char *at = buffer_text(&text), *stop;
         (at = strstr(at, begin)) && (stop = strstr(at, end)); at = stop)
        buffer_printf(bundle, "%.*s%s\n", (int)(stop - at), at, end);
}

static int send_authority(const struct doors *doors, const struct buffer *authority,
                          struct strings *environment, struct error *err)
{
    AUTO_BUFFER struct buffer bundle = {0};
    buffer_add(&bundle, authority->data, authority->size);
    /* Through a raw door the guest meets the real server's certificate. */
    bool has_raw = false;
    for (size_t i = 0; i < doors->count; i++)
        has_raw = has_raw || doors->list[i].entry->door.kind == DOOR_TCP;
    if (has_raw)
        add_host_authorities(&bundle);
    for (size_t i = 0; i < ARRAY_SIZE(ca_variables); i++)
        set_variable(environment, ca_variables[i], CA_PATH);
    set_variable(environment, "APT_CONFIG", APT_PATH);
    if (bundle.failed)
        return fail_memory(err);
    if (host_send_text(&doors->host, CA_PATH, 0, bundle.data, err) < 0)
        return -1;
    return host_send_text(&doors->host, APT_PATH, 0, "Acquire::https::CAInfo \"" CA_PATH "\";\n",
                          err);
}

int doors_equip_guest(const struct doors *doors, const struct buffer *authority,
                      struct strings *environment, struct error *err)
{
    if (send_table(doors, err) < 0 ||
        (authority->size > 0 && send_authority(doors, authority, environment, err) < 0))
        return -1;
    const struct door_list *list = doors->plan->doors;
    for (size_t i = 0; list && i < list->guest.files.count; i++) {
        const char *file = list->guest.files.items[i];
        char path[PATH_MAX];
        text_copy(path, strcspn(file, "=") + 1, file);
        if (host_send_text(&doors->host, path, 0, strchr(file, '=') + 1, err) < 0)
            return -1;
    }
    for (size_t i = 0; list && i < list->guest.variables.count; i++)
        strings_set_variable(environment, list->guest.variables.items[i]);
    for (size_t i = 0; list && i < list->count; i++)
        if (list->entries[i].secret.variable[0])
            set_variable(environment, list->entries[i].secret.variable, PLACEHOLDER);
    return environment->failed ? fail_memory(err) : 0;
}
