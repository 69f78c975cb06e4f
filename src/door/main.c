/* scant-door serve: one door, in a jail; see protocol.h.
 * scant-door authority NAMES...: prints the run's certificates; see authority.h. */
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/rlimit.h"
#include "door/authority.h"
#include "door/control.h"
#include "door/raw.h"
#include "door/server.h"
#include "door/slots.h"
#include "door/trust.h"
#include "jail/jail.h"

#define SWEEP_MS 1000

/* A sinkhole, a router or a pinned door looks up no name, so it gets none of the resolver's files.
 */
static int enter_jail(struct error *err)
{
    static const char *const resolver_files[] = {"/etc/resolv.conf", "/etc/hosts",
                                                 "/etc/nsswitch.conf", "/etc/gai.conf"};
    struct jail_mount mounts[ARRAY_SIZE(resolver_files) + 2];
    size_t count = 0;
    for (size_t i = 0; !setup->doors[0].to.port && !setup->doors[0].sinkhole &&
                       !setup->doors[0].router && i < ARRAY_SIZE(resolver_files);
         i++)
        mounts[count++] = (struct jail_mount){resolver_files[i], .optional = true};
    if (setup->ca_file[0])
        mounts[count++] = (struct jail_mount){setup->ca_file, TRUST_FILE};
    if (setup->ca_folder[0])
        mounts[count++] = (struct jail_mount){setup->ca_folder, TRUST_FOLDER};
    return jail_enter(&jail_filter_door, mounts, count, err);
}

static int start(struct error *err)
{
    rlimit_allow_all_files();
    signal(SIGPIPE, SIG_IGN);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, "libcurl did not start");
    if (enter_jail(err) < 0)
        return -1;
    return door_is_http(setup->doors) ? server_start(err) : 0;
}

/* Returns false once the channel is closed. The guest has no business calling an inward door. */
static bool take_connection(void)
{
    AUTO_FDS struct message_fds fds = {0};
    char byte;
    if (message_receive(DOOR_FD_CHANNEL, &byte, 1, &fds, MSG_DONTWAIT) == 0)
        return false;
    if (fds.count == 1 && door_is_http(setup->doors))
        server_add(take_fd(&fds.fds[0]));
    else if (fds.count == 1 && setup->doors[0].kind == DOOR_TCP)
        raw_add(take_fd(&fds.fds[0]));
    return true;
}

/* A door that left of its own accord would trip the switch, so it stays until it is killed. */
static _Noreturn void serve(void)
{
    struct pollfd waits[] = {
        {DOOR_FD_CHANNEL, POLLIN},
        {setup->doors[0].kind == DOOR_INWARD ? DOOR_FD_LISTENER : -1, POLLIN},
    };
    for (;;) {
        poll(waits, ARRAY_SIZE(waits), SWEEP_MS);
        if (waits[0].revents && !take_connection())
            waits[0].fd = -1;
        int accepted = waits[1].revents ? accept4(DOOR_FD_LISTENER, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (accepted >= 0)
            raw_add(accepted);
        slots_sweep();
    }
}

int main(int argc, char **argv)
{
    struct error err = {0};
    if (argc > 2 && strcmp(argv[1], "authority") == 0) {
        AUTO_JSON cJSON *json = authority_make(argv + 2, &err);
        if (json && json_print(json, &err) == 0)
            return 0;
    } else if (argc != 2 || strcmp(argv[1], "serve") != 0) {
        error_set(&err, "this helper is started by scant, not by hand");
    } else if (control_open(&err) == 0) {
        int result = start(&err);
        control_announce(result < 0 ? &err : NULL);
        if (result == 0)
            serve();
    }
    say("%s", err.text);
    return EXIT_REFUSED;
}
