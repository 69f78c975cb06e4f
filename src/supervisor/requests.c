/* What a caller can ask of a run: one row for each kind of request, at the end. */
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/caller.h"
#include "supervisor/seat.h"

#define CALLER_FLAGS (GUEST_EXEC_TERMINAL | GUEST_EXEC_TERMINAL_STDERR | GUEST_EXEC_BUILTIN)

static const struct control_message done = {.header.type = CONTROL_DONE};

static void cancel(struct caller *caller, uint32_t why)
{
    struct run *run = caller->server->run;
    if (caller->ending)
        return;
    caller->ending = why;
    run_tell_command(run, &caller->command, GUEST_CANCEL, "", 0);
    caller_set_timer(caller, SERVER_CANCEL_SECONDS * SECOND);
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "command", caller->command.id);
    json_set_text(fields, "reason", why == CONTROL_TIMED_OUT ? "timeout" : "client");
    run_log(run, "cancel", fields);
}

static void exec_exited(struct run_command *command, const struct guest_exit *how)
{
    struct caller *caller = CONTAINER_OF(command, struct caller, command);
    struct control_header end = {.type = CONTROL_EXITED, .flags = caller->ending, .how = *how};
    caller_reply(caller, &(struct control_message){end});
    caller_forget(caller);
}

static int exec_begin(struct caller *caller, const struct control_message *request,
                      struct error *err)
{
    struct run *run = caller->server->run;
    const struct strings *words = &request->words;
    size_t argument_count = request->header.number;
    AUTO_STRINGS struct strings arguments = {0}, variables = {0}, defaults = {0};
    if (argument_count == 0 || words->count <= argument_count)
        return fail(err, "there is no command to run");
    for (size_t i = 1; i < words->count; i++)
        strings_add(i <= argument_count ? &arguments : &variables, words->items[i]);
    if (request->header.flags & GUEST_EXEC_TERMINAL)
        strings_add(&defaults, "TERM=" GUEST_TERMINAL_NAME);
    if (arguments.failed || variables.failed || defaults.failed)
        return fail_memory(err);
    caller->command = (struct run_command){
        .arguments = arguments.items,
        .defaults = &defaults,
        .variables = &variables,
        .folder = words->items[0][0] ? words->items[0] : NULL,
        .flags = request->header.flags & CALLER_FLAGS,
        .as_root = request->header.type == CONTROL_EXEC_AS_ROOT && run->image.account.ids.id != 0,
        .window = request->header.window,
        .exited = exec_exited};
    AUTO_CONTROL struct control_message answer = done;
    if (run_start_command(run, &caller->command, answer.fds.fds, err) < 0)
        return -1;
    answer.fds.count = 3;
    caller_set_timer(caller, request->header.timeout);
    caller_reply(caller, &answer);
    return 0;
}

static void exec_steer(struct caller *caller, const struct control_header *order)
{
    struct run *run = caller->server->run;
    if (order->type == CONTROL_SIGNAL)
        run_tell_command(run, &caller->command, GUEST_SIGNAL, &order->number, sizeof order->number);
    else if (order->type == CONTROL_RESIZE)
        run_tell_command(run, &caller->command, GUEST_RESIZE, &order->window, sizeof order->window);
    else
        cancel(caller, CONTROL_CANCELLED);
}

static void exec_due(struct caller *caller)
{
    if (!caller->ending)
        cancel(caller, CONTROL_TIMED_OUT);
    else if (caller->server->holders > 0)
        caller_set_timer(caller, SERVER_CANCEL_SECONDS * SECOND);
    else
        run_stop(caller->server->run, TRIGGER_TIMEOUT,
                 "the guest did not end a command that was cancelled");
}

static void exec_hung_up(struct caller *caller)
{
    cancel(caller, CONTROL_CANCELLED);
}

static void vacate(struct server *server)
{
    server->sitter = NULL;
    seat_leave(server->run->lead.seat);
    run_log(server->run, "detach", NULL);
}

static int attach_begin(struct caller *caller, const struct control_message *request,
                        struct error *err)
{
    struct server *server = caller->server;
    struct run *run = server->run;
    if (!server->offers_seat)
        return fail(err, "run %.*s %s. For a shell in it: scant exec %.*s sh", RECORD_SHORT_ID,
                    run->record.id,
                    run->plan->has_command ? "is still with the terminal or script that started it"
                                           : "has no command of its own to attach to",
                    RECORD_SHORT_ID, run->record.id);
    if (server->sitter) {
        caller_refuse(server->sitter, "another terminal has attached to the run");
        vacate(server);
    }
    AUTO_CONTROL struct control_message answer = done;
    if (run_log(run, "attach", NULL) < 0)
        return fail(err, "the log cannot be written");
    if (seat_take(run->lead.seat, answer.fds.fds, err) < 0)
        return -1;
    answer.fds.count = 2;
    server->sitter = caller;
    seat_resize(run->lead.seat, request->header.window, true);
    caller_reply(caller, &answer);
    return 0;
}

static void attach_hung_up(struct caller *caller)
{
    vacate(caller->server);
    caller_forget(caller);
}

static void attach_steer(struct caller *caller, const struct control_header *order)
{
    struct run *run = caller->server->run;
    if (order->type == CONTROL_SIGNAL)
        run_tell_command(run, &run->lead.command, GUEST_SIGNAL, &order->number,
                         sizeof order->number);
    else if (order->type == CONTROL_RESIZE)
        seat_resize(run->lead.seat, order->window, false);
    else
        attach_hung_up(caller);
}

static int sync_begin(struct caller *caller, const struct control_message *request,
                      struct error *err)
{
    (void)request;
    struct server *server = caller->server;
    if (!server->run->has_mount)
        return fail(err, "the run has no workspace, and no other folder of the host's");
    /* An apply that is under way has yet to write its list. */
    if (server->holders > 0)
        return fail(err, "the run stands still for a diff or an apply. Let that finish first");
    if (run_log(server->run, "sync", NULL) < 0)
        return fail(err, "the log cannot be written");
    caller->look = run_look_at_host(server->run, false);
    caller_set_timer(caller, SERVER_LOOK_SECONDS * SECOND);
    return 0;
}

static void sync_due(struct caller *caller)
{
    caller_refuse(
        caller,
        "the guest has not taken the host's changes in. It may be stuck, or short of memory");
}

void server_caught_up(struct server *server, uint64_t looks)
{
    for (struct caller *next, *caller = server ? server->callers : NULL; caller; caller = next) {
        next = caller->next;
        if (caller->look && caller->look <= looks) {
            caller_reply(caller, &done);
            caller_forget(caller);
        }
    }
}

/* What was applied meanwhile is the host's again, and is followed like the rest. */
static void let_go(struct caller *caller)
{
    struct server *server = caller->server;
    if (!caller->holds || --server->holders > 0)
        return;
    if (server->run->plan->follow &&
        faccessat(server->run->record.dir, RECORD_APPLIED, F_OK, 0) == 0)
        run_look_at_host(server->run, false);
    guest_go_on(server->run->guest);
}

/* The guest is only asked to sync. That nothing changes afterwards is the host's doing. */
static void pause_hold(struct caller *caller)
{
    struct run *run = caller->server->run;
    caller->sync = 0;
    caller->holds = true;
    caller->server->holders++;
    caller_set_timer(caller, 0);
    if (!guest_pause(run->guest)) {
        let_go(caller);
        caller_refuse(caller, "the VM could not be paused. Look for a file system that hangs");
    } else if (run_log(run, "checkpoint", NULL) == 0) {
        caller_reply(caller, &done);
    }
}

static int pause_begin(struct caller *caller, const struct control_message *request,
                       struct error *err)
{
    (void)request, (void)err;
    struct server *server = caller->server;
    if (server->holders > 0) {
        pause_hold(caller);
        return 0;
    }
    caller->sync = ++server->last_sync;
    caller_set_timer(caller, SERVER_SYNC_SECONDS * SECOND);
    channel_send(&server->run->channel, GUEST_SYNC, caller->sync, "", 0);
    channel_flush(&server->run->channel);
    return 0;
}

void server_synced(struct server *server, uint32_t id)
{
    struct caller *caller = server && id ? server->callers : NULL;
    if (server)
        server->last_synced = id;
    while (caller && caller->sync != id)
        caller = caller->next;
    if (caller)
        pause_hold(caller);
}

static void pause_hung_up(struct caller *caller)
{
    let_go(caller);
    caller_forget(caller);
}

/* A run that is cut off in the middle of a command has not succeeded, so --apply passes it by. */
static int finish_begin(struct caller *caller, const struct control_message *request,
                        struct error *err)
{
    (void)request, (void)err;
    struct run *run = caller->server->run;
    if (run->commands)
        run_stop(run, TRIGGER_OWNER, "its owner ended it while a command was running");
    else if (!run->plan->has_command)
        run_stop(run, TRIGGER_EXIT, "its owner ended it");
    caller_reply(caller, &done);
    return 0;
}

static const struct request_kind kinds[] = {
    {CONTROL_EXEC, exec_begin, exec_steer, exec_due, exec_hung_up, true},
    {CONTROL_EXEC_AS_ROOT, exec_begin, exec_steer, exec_due, exec_hung_up, true},
    {CONTROL_ATTACH, attach_begin, attach_steer, NULL, attach_hung_up, true},
    {CONTROL_PAUSE, pause_begin, NULL, pause_hold, pause_hung_up, false},
    {CONTROL_SYNC, sync_begin, NULL, sync_due, caller_forget, false},
    {CONTROL_ADD_DOORS, widen_begin, NULL, NULL, caller_forget, false},
    {CONTROL_REMOVE_DOOR, widen_begin, NULL, NULL, caller_forget, false},
    {CONTROL_ANSWER, widen_begin, NULL, NULL, caller_forget, false},
    {CONTROL_EXTEND, widen_begin, NULL, NULL, caller_forget, false},
    {CONTROL_SNAPSHOT, .hung_up = caller_forget, .work = snapshot_work},
    {CONTROL_DROP_SNAPSHOT, .hung_up = caller_forget, .work = snapshot_drop_work},
    {CONTROL_ROLLBACK, .hung_up = caller_forget, .work = rollback_work},
    {CONTROL_FORK, .hung_up = caller_forget, .work = fork_work},
    {CONTROL_FINISH, finish_begin, NULL, NULL, caller_forget, true},
};

const struct request_kind *request_kind_of(uint32_t type)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (kinds[i].type == type)
            return &kinds[i];
    return NULL;
}
