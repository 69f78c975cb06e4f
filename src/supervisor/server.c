#include <errno.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/caller.h"
#include "supervisor/snapshot.h"

void caller_forget(struct caller *caller)
{
    struct server *server = caller->server;
    struct caller **link = &server->callers;
    while (*link != caller)
        link = &(*link)->next;
    *link = caller->next;
    if (server->worker == caller)
        server->worker = NULL;
    if (caller->snapshot)
        snapshot_drop(server->run, caller->snapshot);
    control_message_free(&caller->waiting);
    loop_drop(&server->run->loop, &caller->socket);
    loop_drop(&server->run->loop, &caller->timer);
    free(caller);
}

void caller_refuse(struct caller *caller, const char *why)
{
    struct error ignored;
    control_send_text(caller->socket.fd, CONTROL_REFUSED, why, &ignored);
    caller_forget(caller);
}

void caller_reply(const struct caller *caller, const struct control_message *message)
{
    struct error ignored;
    control_send(caller->socket.fd, message, &ignored);
}

void caller_set_timer(const struct caller *caller, uint64_t span)
{
    timerfd_settime(caller->timer.fd, 0, &(struct itimerspec){.it_value = clock_timespec(span)},
                    NULL);
}

static void take_request(struct caller *caller, struct control_message *request)
{
    struct error err;
    if (!(caller->kind = request_kind_of(request->header.type))) {
        caller_refuse(caller, "the supervisor knows no such request");
    } else if (caller->kind->work) {
        caller->waiting = *request;
        *request = (struct control_message){0};
    } else if (caller->kind->begin(caller, request, &err) < 0) {
        caller_refuse(caller, err.text);
    }
}

/* The one that has waited longest, unless a checkpoint is under way. */
static struct caller *next_worker(const struct server *server)
{
    struct caller *found = NULL;
    for (struct caller *caller = server->callers; caller; caller = caller->next) {
        if (caller->sync || caller->holds)
            return NULL;
        found = caller->waiting.header.type ? caller : found;
    }
    return found;
}

static void work_for(struct server *server, struct caller *caller)
{
    AUTO_CONTROL struct control_message request = caller->waiting,
                                        answer = {.header.type = CONTROL_DONE};
    struct run *run = server->run;
    struct error err;
    caller->waiting = (struct control_message){0};
    server->worker = caller;
    int result = run->lead.exited ? fail(&err, "the run is ending, since its own command has")
                 : request.words.count != 1 ? fail(&err, "the request is misshapen")
                                            : caller->kind->work(run, &request, &answer, &err);
    /* If the run is over, the caller learns why from the record. */
    if (server->worker && result < 0 && !run_is_over(run))
        caller_refuse(server->worker, err.text);
    else if (server->worker && !run_is_over(run))
        caller_reply(server->worker, &answer);
}

void server_admit_all(struct server *server)
{
    if (!server)
        return;
    server->is_working = server->is_starting = false;
    for (struct caller *caller = server->callers; caller; caller = caller->next)
        if (!caller->kind)
            loop_watch(&server->run->loop, &caller->socket, EPOLLIN);
}

void server_work(struct server *server)
{
    struct caller *caller;
    if (!server || server->is_working || !next_worker(server))
        return;
    server->is_working = true;
    while (!run_is_over(server->run) && (caller = next_worker(server)))
        work_for(server, caller);
    server_admit_all(server);
}

/* A dev container's commands use the doors, so the operator has a say in those from the start. */
static bool must_wait(const struct caller *caller)
{
    struct control_header header;
    if (!caller->server->is_starting ||
        recv(caller->socket.fd, &header, sizeof header, MSG_PEEK) != sizeof header)
        return caller->server->is_working;
    const struct request_kind *kind = request_kind_of(header.type);
    return !kind || kind->begin != widen_begin;
}

static void on_socket(struct watch *watch, uint32_t events)
{
    (void)events;
    struct caller *caller = CONTAINER_OF(watch, struct caller, socket);
    AUTO_CONTROL struct control_message message = {0};
    struct error err, ignored;
    if (!caller->kind && must_wait(caller)) {
        loop_watch(&caller->server->run->loop, watch, 0);
        return;
    }
    bool received = control_receive(watch->fd, &message, &err) == 0;
    if (run_is_over(caller->server->run) || (!received && err.code == EAGAIN))
        return;
    if (!caller->kind && received) {
        take_request(caller, &message);
    } else if (!caller->kind) {
        caller_refuse(caller, err.text);
    } else if (received && caller->kind->steer) {
        caller->kind->steer(caller, &message.header);
    } else {
        if (received)
            control_send_text(watch->fd, CONTROL_REFUSED, "a connection carries only one request",
                              &ignored);
        loop_drop(&caller->server->run->loop, watch);
        caller->kind->hung_up(caller);
    }
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct caller *caller = CONTAINER_OF(watch, struct caller, timer);
    uint64_t count;
    if (read(watch->fd, &count, sizeof count) > 0)
        caller->kind->due(caller);
}

static const char *objection(const struct server *server, int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return "this run is another user's";
    size_t count = 0;
    for (const struct caller *caller = server->callers; caller; caller = caller->next)
        count++;
    return count > SERVER_CALLERS_MAX ? "the run has too many clients. Wait for one to end" : NULL;
}

static void on_listener(struct watch *watch, uint32_t events)
{
    (void)events;
    struct server *server = CONTAINER_OF(watch, struct server, listener);
    AUTO_CLOSE int socket = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE))
        run_stop(server->run, TRIGGER_FAILURE, "the supervisor has run out of descriptors");
    struct caller *caller = socket >= 0 ? malloc(sizeof *caller) : NULL;
    if (!caller)
        return;
    int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    *caller =
        (struct caller){server->callers, server, {take_fd(&socket), on_socket}, {timer, on_timer}};
    server->callers = caller;
    const char *why = objection(server, caller->socket.fd);
    if (why || loop_watch(&server->run->loop, &caller->socket, EPOLLIN) < 0 ||
        loop_watch(&server->run->loop, &caller->timer, EPOLLIN) < 0)
        caller_refuse(caller, why ? why : "the supervisor has run out of descriptors");
}

struct server *server_open(struct run *run, struct error *err)
{
    AUTO_FREE struct server *server = malloc(sizeof *server);
    if (!server) {
        error_set(err, "out of memory");
        return NULL;
    }
    *server = (struct server){run,
                              {control_listen(&run->record, err), on_listener},
                              .is_working = true,
                              .is_starting = true};
    return server->listener.fd < 0 ? NULL : take_pointer(&server);
}

int server_listen(struct server *server, struct error *err)
{
    if (server && loop_watch(&server->run->loop, &server->listener, EPOLLIN) < 0)
        return fail_errno(err, "watch the control socket");
    return 0;
}

void server_offer_seat(struct server *server)
{
    if (server)
        server->offers_seat = true;
}

/* One that waits for a checkpoint may hold the stage's lock, which the run's own review needs. */
void server_stop(struct server *server)
{
    if (!server)
        return;
    unlinkat(server->run->record.dir, RECORD_SOCKET, 0);
    loop_drop(&server->run->loop, &server->listener);
    for (struct caller *next, *caller = server->callers; caller; caller = next) {
        next = caller->next;
        if (!caller->kind || !caller->kind->awaits_record)
            caller_forget(caller);
    }
}

void server_free(struct server *server)
{
    if (!server)
        return;
    close_fd(&server->listener.fd);
    for (struct caller *next, *caller = server->callers; caller; caller = next) {
        next = caller->next;
        caller_forget(caller);
    }
    free(server);
}
