/* Runs real doors with no VM, for the tests and the benchmark. It stands where the supervisor and
 * the vsock device stand, so whatever connects to it is a guest that speaks straight to a port.
 *
 *     door-host FOLDER [NEEDS]
 *
 * FOLDER gets a socket N.sock for each door's port, the files meant for the guest, and log.jsonl.
 * It prints the guest's variables as a line of JSON once the doors are open. When stdin ends or the
 * switch trips, it kills the doors and prints the reason and the totals as another. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/message.h"
#include "guest_protocol.h"
#include "record/log.h"
#include "supervisor/doors.h"

static struct {
    struct loop loop;
    const char *folder;
    struct record record;
    struct log log;
    struct process doors[DOORS_MAX];
    size_t door_count;
    struct port {
        struct watch listener;
        int channel;
    } ports[DOORS_MAX];
    cJSON *outcome;
    bool ended;
} host;

static bool is_never_over(void *context)
{
    (void)context;
    return false;
}

static void trip(void *context, enum trigger trigger, const char *detail)
{
    (void)context;
    for (size_t i = 0; i < host.door_count; i++)
        process_signal(host.doors[i].pidfd, SIGKILL);
    if (!host.ended) {
        json_set_text(host.outcome, "reason", trigger ? trigger_info(trigger)->reason : NULL);
        json_set_text(host.outcome, "detail", detail);
    }
    host.ended = true;
}

static int log_event(void *context, const char *event, cJSON *fields)
{
    struct error err;
    if (log_append(&host.log, event, fields, &err) == 0)
        return 0;
    trip(context, TRIGGER_LOG, err.text);
    return -1;
}

static int adopt(void *context, struct process *process, struct error *err)
{
    (void)context, (void)err;
    host.doors[host.door_count++] = *process;
    return 0;
}

static void send_frame(void *context, uint32_t type, const void *body, size_t size)
{
    if (type != GUEST_FILE || ((const struct guest_file *)body)->flags)
        return;
    struct error err;
    const char *path = (const char *)body + sizeof(struct guest_file);
    const char *content = path + strlen(path) + 1;
    if (file_replace(host.record.dir, strrchr(path, '/') + 1, content,
                     size - (size_t)(content - (const char *)body), &err) < 0)
        trip(context, TRIGGER_FAILURE, err.text);
}

static void on_connection(struct watch *watch, uint32_t events)
{
    (void)events;
    AUTO_CLOSE int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        message_send(CONTAINER_OF(watch, struct port, listener)->channel, "", 1,
                     &(struct message_fds){{fd}, 1}, 0);
}

static void on_input(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    trip(NULL, TRIGGER_NONE, NULL);
}

static int open_port(size_t index, int channel, struct error *err)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s/%zu.sock", host.folder, index);
    struct port *port = &host.ports[index];
    *port = (struct port){{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), on_connection}, channel};
    if (bind(port->listener.fd, (struct sockaddr *)&name, sizeof name) < 0 ||
        listen(port->listener.fd, SOMAXCONN) < 0 ||
        loop_watch(&host.loop, &port->listener, EPOLLIN) < 0)
        return fail_errno(err, "listen on %s", name.sun_path);
    return 0;
}

static int serve(struct doors **doors, const struct plan *plan, struct error *err)
{
    static struct watch input = {STDIN_FILENO, on_input};
    struct host lent = {plan,
                        &host.loop,
                        NULL,
                        log_event,
                        trip,
                        adopt,
                        send_frame,
                        .account = &(struct account){.home = "/root"},
                        .is_over = is_never_over};
    AUTO_STRINGS struct strings environment = {0};
    AUTO_JSON cJSON *ready = cJSON_CreateObject();
    int channels[DOORS_MAX];
    size_t count;
    if (doors_start(doors, &lent, &(struct doors_heritage){0}, channels, &count, err) < 0 ||
        doors_equip_guest(*doors, &environment, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (open_port(i, channels[i], err) < 0)
            return -1;
    if (loop_watch(&host.loop, &input, EPOLLIN) < 0)
        return fail_errno(err, "watch stdin");
    json_set_strings(ready, "environment", &environment);
    if (json_print(ready, err) < 0)
        return -1;
    while (!host.ended)
        loop_step(&host.loop, -1);
    for (size_t i = 0; i < host.door_count; i++)
        process_wait(&host.doors[i]);
    json_set(host.outcome, "totals", doors_finish(*doors));
    return json_print(host.outcome, err);
}

static int run(char **argv, struct error *err)
{
    AUTO_ARGUMENTS struct arguments arguments = {0};
    const struct option_spec *tables[] = {plan_options, NULL};
    if (arguments_parse(&arguments, argv + 1, tables, 0, err) < 0)
        return -1;
    AUTO_PLAN const struct plan *plan =
        plan_resolve(&(struct plan_sources){.arguments = &arguments}, err);
    if (!plan)
        return -1;
    if (arguments.word_count != 1)
        return fail(err, "usage: door-host FOLDER [NEEDS]");
    host.folder = arguments.words[0];
    if ((host.record.dir = folder_make(AT_FDCWD, host.folder, err)) < 0 ||
        log_create(&host.log, &host.record, plan->log_bytes, err) < 0 ||
        loop_open(&host.loop, err) < 0)
        return -1;
    struct doors *doors = NULL;
    int result = serve(&doors, plan, err);
    doors_free(doors);
    return result;
}

int main(int argc, char **argv)
{
    (void)argc;
    struct error err;
    host.outcome = cJSON_CreateObject();
    if (run(argv, &err) == 0)
        return 0;
    say("%s", err.text);
    return EXIT_REFUSED;
}
