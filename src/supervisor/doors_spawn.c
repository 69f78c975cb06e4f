/* Starts each door's process with its own secret and its own key, and nobody else's. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/paths.h"
#include "base/shared.h"
#include "base/text.h"
#include "jail/jail.h"
#include "plan/reach.h"
#include "supervisor/doors_state.h"

#define READY_WAIT_MS 120000

static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return value;
    }
    return "";
}

const char *doors_host_ca_file(void)
{
    const char *named = first_set((const char *[]){"SSL_CERT_FILE", "CURL_CA_BUNDLE", NULL});
    for (const char *const *usual = paths_ca_files; !*named && *usual; usual++)
        if (access(*usual, R_OK) == 0)
            return *usual;
    return *named ? named : NULL;
}

static int set_trust(struct door_setup *setup, const struct door *door, struct error *err)
{
    const char *file = door->ca[0] ? door->ca : doors_host_ca_file();
    const char *folder = door->ca[0] ? NULL : getenv("SSL_CERT_DIR");
    if (folder && !realpath(folder, setup->ca_folder))
        setup->ca_folder[0] = '\0';
    if (file && !realpath(file, setup->ca_file))
        return fail_errno(err, "read the trusted certificates in %s", file);
    if (!file && !setup->ca_folder[0])
        return fail(err, "this host has no CA store. Install ca-certificates, or add ca=FILE");
    return 0;
}

static int set_proxy(struct door_setup *setup, const struct door *door, struct error *err)
{
    static const char *const secure[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                         NULL};
    static const char *const plain[] = {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", NULL};
    const char *proxy = first_set(door->kind == DOOR_HTTPS ? secure : plain);
    const char *exceptions = first_set((const char *[]){"no_proxy", "NO_PROXY", NULL});
    if (!*proxy || door_host_listed(exceptions, door->at.host))
        return 0;
    if (strlen(proxy) >= sizeof setup->proxy || strlen(exceptions) >= sizeof setup->no_proxy)
        return fail(err, "a proxy variable is longer than %d bytes", DOOR_SETTING_SIZE - 1);
    text_copy(setup->proxy, sizeof setup->proxy, proxy);
    text_copy(setup->no_proxy, sizeof setup->no_proxy, exceptions);
    return 0;
}

static bool ends_tls(const struct live_door *live)
{
    return live_door_is_front(live) && live->entry->door.kind == DOOR_HTTPS;
}

/* With --ask, no door knows another: each request is handed over by the supervisor. */
static bool is_behind(const struct live_door *live, const struct live_door *front)
{
    return live != front && live->entry->front == front->number - 1 && !front->doors->questions;
}

static int fill_setup(struct door_setup *setup, const struct live_door *live, struct error *err)
{
    const struct door *door = &live->entry->door;
    const struct doors *doors = live->doors;
    setup->ends_tls = ends_tls(live);
    setup->once = live->is_once;
    text_copy(setup->certificate, DOOR_PEM_SIZE, json_text(live->identity, "certificate", ""));
    text_copy(setup->key, DOOR_PEM_SIZE, json_text(live->identity, "key", ""));
    text_copy(setup->secret, sizeof setup->secret, live->secret);
    setup->doors[setup->count++] = *door;
    for (const struct live_door *other = live; other < doors->list + doors->count; other++)
        if (is_behind(other, live))
            setup->doors[setup->count++] = other->entry->door;
    if ((setup->has_decoys = doors->host.decoys))
        setup->decoys = *doors->host.decoys;
    if (door->sinkhole || door->router)
        return 0;
    if (door->kind == DOOR_HTTPS && set_trust(setup, door, err) < 0)
        return -1;
    return door_is_http(door) && !door->to.port ? set_proxy(setup, door, err) : 0;
}

static int open_setup(const struct live_door *live, struct error *err)
{
    size_t capacity = sizeof(struct door_setup) + live->doors->count * sizeof(struct door);
    AUTO_FREE struct door_setup *setup = calloc(1, capacity);
    if (!setup)
        return fail_memory(err);
    if (fill_setup(setup, live, err) < 0)
        return -1;
    AUTO_CLOSE int fd = memfd_create("door-setup", MFD_CLOEXEC);
    if (fd < 0 || write_full(fd, setup, sizeof *setup + setup->count * sizeof(struct door)) < 0)
        return fail_errno(err, "write a door's settings");
    explicit_bzero(setup, sizeof *setup);
    return take_fd(&fd);
}

static int open_meter(struct live_door *live, struct error *err)
{
    AUTO_CLOSE int fd = -1;
    return (live->meter = shared_map(&fd, sizeof *live->meter, err)) ? take_fd(&fd) : -1;
}

static int open_listener(const struct door *door, struct error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
                                  .sin_port = htons(door->at.port)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        return take_fd(&fd);
    error_set_errno(err, "--publish: listen on 127.0.0.1:%u", door->at.port);
    return fail_advise(err, "Choose another port of the host, as in --publish PORT:%u",
                       door->to.port);
}

static int spawn_one(struct live_door *live, struct error *err)
{
    const struct doors *doors = live->doors;
    bool inward = live->entry->door.kind == DOOR_INWARD;
    AUTO_FREE char *path = paths_libexec(DOOR_PROGRAM, err);
    AUTO_CLOSE int setup = -1, meter = -1, listener = -1, control = -1;
    if (!path || (setup = open_setup(live, err)) < 0 || (meter = open_meter(live, err)) < 0 ||
        (inward && (listener = open_listener(&live->entry->door, err)) < 0))
        return -1;
    if (message_pair(&live->control.fd, &control) < 0)
        return fail_errno(err, "make a door's control channel");
    int fds[DOOR_FD_FIRST_PEER + DOORS_MAX] = {
        -1, -1, -1, control, live->near, setup, meter, live->pool_file, listener};
    size_t count = DOOR_FD_FIRST_PEER;
    for (size_t i = 0; i < doors->count; i++)
        if (is_behind(&doors->list[i], live))
            fds[count++] = doors->list[i].far;
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){DOOR_PROGRAM, "serve", NULL},
                                .fds = fds,
                                .fd_count = count};
    struct process process;
    bool leads_out = !inward && !live->entry->door.sinkhole && !live->entry->door.router;
    if (jail_spawn(&spec, leads_out, &process, err) < 0)
        return -1;
    return (live->held = doors->host.adopt(doors->host.context, &process, err)) < 0 ? -1 : 0;
}

static int await_ready(struct live_door *live, struct error *err)
{
    struct door_notice notice = {0};
    if (wait_for(live->control.fd, POLLIN, READY_WAIT_MS))
        message_receive(live->control.fd, &notice, sizeof notice - 1, NULL, 0);
    if (notice.type == DOOR_READY)
        return loop_watch(live->doors->host.loop, &live->control, EPOLLIN) < 0
                   ? fail_errno(err, "watch a door")
                   : 0;
    return fail(err, "the door to %s did not start: %s", live->entry->door.at.host,
                notice.type == DOOR_FAILED ? notice.texts + DOOR_TEXT_REASON
                                           : "its process ended or hung. Run `scant doctor`");
}

/* Sets `identities` to what `scant-door authority` prints, unless no door ends TLS. */
static int make_identities(const struct doors *doors, cJSON **identities, struct error *err)
{
    AUTO_STRINGS struct strings argv = {0};
    strings_add(&argv, DOOR_PROGRAM);
    strings_add(&argv, "authority");
    for (const struct live_door *live = doors->list; live < doors->list + doors->count; live++) {
        if (!ends_tls(live))
            continue;
        AUTO_BUFFER struct buffer names = {0};
        buffer_add_text(&names, live->entry->door.at.host);
        for (const struct live_door *other = live; other < doors->list + doors->count; other++)
            if (is_behind(other, live))
                buffer_printf(&names, ",%s", other->entry->door.at.host);
        strings_add(&argv, buffer_text(&names));
        argv.failed |= names.failed;
    }
    if (argv.failed)
        return fail_memory(err);
    if (argv.count == 2)
        return 0;
    AUTO_BUFFER struct buffer output = {0};
    int status = process_run_helper(argv.items, &output, err);
    if (status < 0)
        return -1;
    *identities = status == 0 ? cJSON_Parse(buffer_text(&output)) : NULL;
    return *identities ? 0 : fail(err, "the run's certificates could not be made");
}

/* With --ask, the VMM gets all the ports that it will ever have. */
static int open_channels(struct doors *doors, int ports[DOORS_MAX], size_t *port_count,
                         struct error *err)
{
    for (struct live_door *live = doors->list; live < doors->list + doors->count; live++) {
        if (message_pair(&live->near, &live->far) < 0)
            return fail_errno(err, "make a door's channel");
        if (!live_door_is_front(live))
            continue;
        if (*port_count == DOORS_MAX)
            return fail(err, "the doors need more than %d ports. Leave some out", DOORS_MAX);
        live->port = doors->port_count++;
        ports[(*port_count)++] = take_fd(&live->far);
    }
    for (; doors->questions && *port_count < DOORS_MAX; ++*port_count)
        if (message_pair(&doors->spare_ports[*port_count], &ports[*port_count]) < 0)
            return fail_errno(err, "make a door's channel");
    return 0;
}

int doors_spawn(struct doors *doors, int ports[DOORS_MAX], size_t *port_count, struct error *err)
{
    if (make_identities(doors, &doors->identities, err) < 0 ||
        open_channels(doors, ports, port_count, err) < 0)
        return -1;
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(doors->identities, "doors");
    for (size_t i = 0, used = 0; i < doors->count; i++) {
        struct live_door *live = &doors->list[i];
        live->identity = ends_tls(live) ? cJSON_GetArrayItem(list, (int)used++) : NULL;
        if (live->identity && live->entry->door.router)
            doors->any_identity = live->identity;
        if (spawn_one(live, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < doors->count; i++)
        if (await_ready(&doors->list[i], err) < 0)
            return -1;
    return 0;
}

int live_door_spawn(struct live_door *live, struct error *err)
{
    struct doors *doors = live->doors;
    if (live->near < 0 && live_door_is_front(live)) {
        if (doors->port_count == DOORS_MAX)
            return fail(err, "a run has at most %d ports for doors in its life", DOORS_MAX);
        live->port = doors->port_count++;
        live->near = take_fd(&doors->spare_ports[live->port]);
        live->identity = ends_tls(live) ? doors->any_identity : NULL;
    } else if (live->near < 0 && message_pair(&live->near, &live->far) < 0) {
        return fail_errno(err, "make a door's channel");
    }
    if (spawn_one(live, err) == 0 && await_ready(live, err) == 0)
        return 0;
    live_door_end(live);
    return -1;
}

static void give_back(uint64_t *pool, uint64_t taken, uint64_t spent)
{
    if (*pool != DOOR_UNLIMITED && taken > spent)
        *pool += taken - spent;
}

/* A door for one request takes all that is left of the policy's bytes, and only borrows them. */
static void refund(const struct live_door *live)
{
    const struct door_list *allowed = live->doors->plan->ask.allowed;
    const struct door *door = &live->entry->door;
    const struct door_entry *cover = reach_find_cover(allowed, door);
    if (!cover)
        return;
    struct door_budget *left = &live->doors->policy_left[cover - allowed->entries];
    give_back(&left->up, door->budget.up, live->bytes_before[DOOR_UP]);
    give_back(&left->down, door->budget.down, live->bytes_before[DOOR_DOWN]);
    give_back(&left->rate, door->budget.rate, 1);
}

void live_door_end(struct live_door *live)
{
    bool was_lent = live->is_once && !live->is_removed && live->requests > 0;
    const struct host *host = &live->doors->host;
    if (live->held >= 0)
        host->release(host->context, live->held);
    live->held = -1;
    live->is_removed = true;
    live_door_stop_command(live);
    explicit_bzero(live->secret, sizeof live->secret);
    explicit_bzero(live->entry->secret.value, DOOR_SECRET_SIZE);
    live_door_read_notices(live, SIZE_MAX);
    loop_drop(host->loop, &live->control);
    live_door_close_requests(live, "the door was removed");
    for (int direction = DOOR_UP; live->meter && direction <= DOOR_DOWN; direction++)
        live->bytes_before[direction] += live->meter->bytes[direction];
    if (live->meter)
        munmap((void *)take_pointer(&live->meter), sizeof *live->meter);
    if (was_lent)
        refund(live);
}
