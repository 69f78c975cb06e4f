#include "supervisor/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "protocol/control.h"

#define CLIENT_FLAGS (GUEST_EXEC_TERMINAL | GUEST_EXEC_TERMINAL_STDERR | GUEST_EXEC_BUILTIN)
#define PAUSE_PATIENCE (10 * SECOND)

struct client {
    struct client *next;
    struct server *server;
    struct watch socket, timer;
    enum {
        NEW,
        RUNNING,
        SYNCING,
        HOLDING
    } state;
    struct run_command command;
    uint32_t ending; /* CONTROL_TIMED_OUT or CONTROL_CANCELLED, once it is being killed */
    uint32_t sync;
};

/* libvirt's client is left running, since libvirtd drops one that stops answering. */
static bool is_pausable(const struct run *run, size_t i)
{
    return run->kill_switch.held[i].role == MARKER_VM &&
           !(run->guest.managed &&
             run->kill_switch.held[i].process.pid == run->guest.processes[GUEST_LIBVIRT].pid);
}

static void signal_vm(const struct run *run, int signal_number)
{
    for (size_t i = 0; i < run->kill_switch.count; i++)
        if (is_pausable(run, i))
            process_signal(run->kill_switch.held[i].process.pidfd, signal_number);
}

static void forget(struct client *client)
{
    struct server *server = client->server;
    struct client **link = &server->clients;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    if (client->state == HOLDING && --server->holders == 0)
        signal_vm(server->run, SIGCONT);
    loop_drop(&server->run->loop, &client->socket);
    loop_drop(&server->run->loop, &client->timer);
    free(client);
}

static void refuse(struct client *client, const char *why)
{
    struct error ignored;
    control_send_text(client->socket.fd, CONTROL_REFUSED, why, &ignored);
    forget(client);
}

/* A client that has gone shows as the end of its connection, so a failure needs no handling. */
static void reply(const struct client *client, const struct control_message *message)
{
    struct error ignored;
    control_send(client->socket.fd, message, &ignored);
}

static void set_timer(const struct client *client, uint64_t span)
{
    timerfd_settime(client->timer.fd, 0, &(struct itimerspec){.it_value = clock_timespec(span)},
                    NULL);
}

static void cancel(struct client *client, uint32_t why)
{
    struct run *run = client->server->run;
    if (client->ending)
        return;
    client->ending = why;
    run_tell_command(run, &client->command, GUEST_CANCEL, "", 0);
    set_timer(client, SERVER_CANCEL_SECONDS * SECOND);
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "command", client->command.id);
    json_set_text(fields, "reason", why == CONTROL_TIMED_OUT ? "timeout" : "client");
    run_log(run, "cancel", fields);
}

static void on_exited(struct run_command *command, const struct guest_exit *how)
{
    struct client *client = CONTAINER_OF(command, struct client, command);
    reply(client, &(struct control_message){
                      .header = {.type = CONTROL_EXITED, .flags = client->ending, .how = *how}});
    forget(client);
}

static int start_command(struct client *client, const struct control_message *request,
                         struct error *err)
{
    const struct strings *words = &request->words;
    size_t argument_count = request->header.number;
    AUTO_STRINGS struct strings arguments = {0}, variables = {0}, defaults = {0};
    if (argument_count == 0 || words->count <= argument_count)
        return fail(err, "there is no command to run");
    for (size_t i = 1; i < words->count; i++)
        strings_add(i <= argument_count ? &arguments : &variables, words->items[i]);
    if (request->header.flags & GUEST_EXEC_TERMINAL)
        strings_add(&defaults, "TERM=" RUN_TERMINAL_NAME);
    if (arguments.failed || variables.failed || defaults.failed)
        return fail_memory(err);
    client->command = (struct run_command){.arguments = arguments.items,
                                           .defaults = &defaults,
                                           .variables = &variables,
                                           .folder = words->items[0][0] ? words->items[0] : NULL,
                                           .flags = request->header.flags & CLIENT_FLAGS,
                                           .window = request->header.window,
                                           .exited = on_exited};
    AUTO_CONTROL struct control_message answer = {.header.type = CONTROL_DONE};
    if (run_start_command(client->server->run, &client->command, answer.fds.fds, err) < 0)
        return -1;
    answer.fds.count = 3;
    client->state = RUNNING;
    set_timer(client, request->header.timeout);
    reply(client, &answer);
    return 0;
}

/* A process counts as stopped only once all of its threads are. libvirt's QEMU is no child and
 * cannot be waited for, but it reaches the stage only through the VMM. */
static bool await_pause(const struct run *run)
{
    uint64_t end = clock_now() + PAUSE_PATIENCE;
    for (size_t i = 0; i < run->kill_switch.count;) {
        siginfo_t info = {0};
        const struct process *process = &run->kill_switch.held[i].process;
        waitid(P_PIDFD, (id_t)process->pidfd, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT);
        if (!is_pausable(run, i) || process->pid == run->guest.qemu.pid || info.si_pid)
            i++;
        else if (clock_now() < end)
            clock_sleep(MILLISECOND / 4);
        else
            return false;
    }
    return true;
}

/* The guest is only asked to sync. That nothing changes afterwards is the host's doing. */
static void hold(struct client *client)
{
    struct run *run = client->server->run;
    client->state = HOLDING;
    client->server->holders++;
    set_timer(client, 0);
    signal_vm(run, SIGSTOP);
    if (!await_pause(run))
        refuse(client, "the VM could not be paused. Look for a file system that hangs");
    else if (run_log(run, "checkpoint", NULL) == 0)
        reply(client, &(struct control_message){.header.type = CONTROL_DONE});
}

static void on_synced(struct run *run, uint32_t id)
{
    struct client *client = run->server->clients;
    while (client && !(client->state == SYNCING && client->sync == id))
        client = client->next;
    if (client)
        hold(client);
}

static void start_checkpoint(struct client *client)
{
    struct server *server = client->server;
    if (server->holders > 0) {
        hold(client);
        return;
    }
    client->state = SYNCING;
    client->sync = ++server->last_sync;
    set_timer(client, SERVER_SYNC_SECONDS * SECOND);
    agent_send(&server->run->agent, GUEST_SYNC, client->sync, "", 0);
    agent_flush(&server->run->agent);
}

/* A run that is cut off in the middle of a command has not succeeded, so --apply passes it by. */
static void finish(struct client *client)
{
    struct run *run = client->server->run;
    if (run->commands)
        run_stop(run, TRIGGER_OWNER, "its owner ended it while a command was running");
    else
        run_stop(run, TRIGGER_EXIT, "its owner ended it");
    reply(client, &(struct control_message){.header.type = CONTROL_DONE});
}

static void take_request(struct client *client, const struct control_message *request)
{
    struct error err;
    if (request->header.type == CONTROL_CHECKPOINT)
        start_checkpoint(client);
    else if (request->header.type == CONTROL_FINISH)
        finish(client);
    else if (request->header.type != CONTROL_EXEC)
        refuse(client, "the supervisor knows no such request");
    else if (start_command(client, request, &err) < 0)
        refuse(client, err.text);
}

static void steer(struct client *client, const struct control_header *order)
{
    struct run *run = client->server->run;
    if (order->type == CONTROL_SIGNAL)
        run_tell_command(run, &client->command, GUEST_SIGNAL, &order->number, sizeof order->number);
    else if (order->type == CONTROL_RESIZE)
        run_tell_command(run, &client->command, GUEST_RESIZE, &order->window, sizeof order->window);
    else
        cancel(client, CONTROL_CANCELLED);
}

static void on_socket(struct watch *watch, uint32_t events)
{
    (void)events;
    struct client *client = CONTAINER_OF(watch, struct client, socket);
    AUTO_CONTROL struct control_message message = {0};
    struct error err;
    bool received = control_receive(watch->fd, &message, &err) == 0;
    if (run_is_over(client->server->run) || (!received && err.code == EAGAIN))
        return;
    if (received && client->state == NEW) {
        take_request(client, &message);
    } else if (client->state != RUNNING) {
        refuse(client, received ? "a connection carries only one request" : err.text);
    } else if (received) {
        steer(client, &message.header);
    } else {
        loop_drop(&client->server->run->loop, watch);
        cancel(client, CONTROL_CANCELLED);
    }
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct client *client = CONTAINER_OF(watch, struct client, timer);
    uint64_t count;
    if (read(watch->fd, &count, sizeof count) < 0)
        return;
    if (client->state == SYNCING)
        hold(client);
    else if (!client->ending)
        cancel(client, CONTROL_TIMED_OUT);
    else if (client->server->holders > 0)
        set_timer(client, SERVER_CANCEL_SECONDS * SECOND);
    else
        run_stop(client->server->run, TRIGGER_TIMEOUT,
                 "the guest did not end a command that was cancelled");
}

static const char *objection(const struct server *server, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return "this run is another user's";
    size_t count = 0;
    for (const struct client *client = server->clients; client; client = client->next)
        count++;
    return count > SERVER_CLIENTS_MAX ? "the run has too many clients. Wait for one to end" : NULL;
}

static void on_listener(struct watch *watch, uint32_t events)
{
    (void)events;
    struct server *server = CONTAINER_OF(watch, struct server, listener);
    AUTO_CLOSE int socket = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE))
        run_stop(server->run, TRIGGER_FAILURE, "the supervisor has run out of descriptors");
    struct client *client = socket >= 0 ? malloc(sizeof *client) : NULL;
    if (!client)
        return;
    int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    *client =
        (struct client){server->clients, server, {take_fd(&socket), on_socket}, {timer, on_timer}};
    server->clients = client;
    const char *why = objection(server, client->socket.fd);
    if (why || loop_watch(&server->run->loop, &client->socket, EPOLLIN) < 0 ||
        loop_watch(&server->run->loop, &client->timer, EPOLLIN) < 0)
        refuse(client, why ? why : "the supervisor has run out of descriptors");
}

int server_open(struct server *server, struct run *run, struct error *err)
{
    *server = (struct server){run, {control_listen(&run->record, err), on_listener}};
    run->server = server;
    run->synced = on_synced;
    if (server->listener.fd < 0)
        return -1;
    if (loop_watch(&run->loop, &server->listener, EPOLLIN) < 0)
        return fail_errno(err, "watch the control socket");
    return 0;
}

void server_stop(struct server *server)
{
    if (server->run)
        unlinkat(server->run->record.dir, RECORD_SOCKET, 0);
}

void server_close(struct server *server)
{
    if (server->run)
        close_fd(&server->listener.fd);
    while (server->clients) {
        struct client *client = server->clients;
        server->clients = client->next;
        close_fd(&client->socket.fd);
        close_fd(&client->timer.fd);
        free(client);
    }
}
