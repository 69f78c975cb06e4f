/* What happens to a run while it lives: deaths, and words from its guest and its modules. */
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "stage/stage.h"
#include "supervisor/server.h"
#include "supervisor/state.h"
#include "switch/warden.h"

bool run_is_over(const struct run *run)
{
    return switch_trigger(&run->kill_switch) != TRIGGER_NONE;
}

/* Obeys a `scant kill` or `scant halt` that has been asked for. */
static void check_requests(struct run *run)
{
    struct marker_content content;
    struct error ignored;
    if (marker_read(&run->marker, &content, &ignored) < 0 || !content.stop.time)
        return;
    enum trigger asked = trigger_named(content.stop.reason);
    switch_trip(&run->kill_switch, asked ? asked : TRIGGER_KILL, content.stop.time);
}

bool run_stop(struct run *run, enum trigger trigger, const char *detail)
{
    /* A kill from outside shows here first as something else: a death, a failure, or an end. */
    if (trigger == TRIGGER_EXIT || trigger == TRIGGER_FAILURE || trigger == TRIGGER_HELPER)
        check_requests(run);
    bool is_first = switch_trip(&run->kill_switch, trigger, clock_now());
    if (is_first && detail)
        error_set(&run->detail, "%s", detail);
    return is_first;
}

int run_log(struct run *run, const char *event, cJSON *fields)
{
    struct error err;
    if (log_append(&run->log, event, fields, &err) == 0)
        return 0;
    run_stop(run, TRIGGER_LOG, err.text);
    return -1;
}

void run_step(struct run *run, int timeout_ms)
{
    if (loop_step(&run->loop, timeout_ms) < 0)
        run_stop(run, TRIGGER_FAILURE, "the supervisor's event loop failed");
    server_work(run->server);
}

static void on_death(struct watch *watch, uint32_t events)
{
    (void)events;
    struct run *run = CONTAINER_OF(watch, struct run_watch, watch)->run;
    loop_watch(&run->loop, watch, 0);
    if (run->guest)
        guest_hear(run->guest);
    const char *name = watch == &run->warden_death.watch ? "the warden" : "a door";
    struct error text;
    bool exited = process_explain_death(watch->fd, name, &text) >= 0;
    if (exited)
        error_append(&text, "`scant doctor` checks this host");
    run_stop(run, exited && !run->is_up ? TRIGGER_FAILURE : TRIGGER_HELPER, text.text);
}

static int watch_death(struct run *run, struct run_watch *slot, int pidfd, struct error *err)
{
    *slot = (struct run_watch){{pidfd, on_death}, run};
    if (pidfd >= 0 && loop_watch(&run->loop, &slot->watch, EPOLLIN) < 0)
        return fail_errno(err, "watch a helper process");
    return 0;
}

static int host_log(void *run, const char *event, cJSON *fields)
{
    return run_log(run, event, fields);
}

static void host_trip(void *run, enum trigger trigger, const char *detail)
{
    run_stop(run, trigger, detail);
}

static int host_adopt(void *context, struct process *process, struct error *err)
{
    struct run *run = context;
    int pidfd = process->pidfd;
    int index = switch_hold(&run->kill_switch, &run->marker, MARKER_DOOR, process, err);
    return index < 0 || watch_death(run, &run->door_deaths[index], pidfd, err) < 0 ? -1 : index;
}

static void host_release(void *context, int index)
{
    struct run *run = context;
    loop_watch(&run->loop, &run->door_deaths[index].watch, 0);
    switch_release(&run->kill_switch, (size_t)index);
}

static void host_send(void *run, uint32_t type, const void *body, size_t size)
{
    channel_send(&((struct run *)run)->channel, type, 0, body, size);
}

static int hold_vm(void *context, struct process *process, struct error *err)
{
    struct run *run = context;
    return switch_hold(&run->kill_switch, &run->marker, MARKER_VM, process, err) < 0 ? -1 : 0;
}

static bool host_is_over(void *run)
{
    check_requests(run);
    return run_is_over(run);
}

/* A warden knows only the processes that the switch held when it was forked, so a new one takes
 * over whenever there are more. No guest code has run yet. */
static int may_run(void *context, struct error *err)
{
    struct run *run = context;
    loop_watch(&run->loop, &run->warden_death.watch, 0);
    process_end(&run->warden);
    int started = warden_start(&run->warden, run->plan, &run->kill_switch, &run->marker, err);
    if (started < 0 || watch_death(run, &run->warden_death, run->warden.pidfd, err) < 0)
        return -1;
    check_requests(run);
    return !run_is_over(run);
}

static bool on_guest_stopped(void *run, enum trigger trigger, const char *detail)
{
    return run_stop(run, trigger, detail);
}

static void on_notice(void *context, const char *kind, const char *text)
{
    struct run *run = context;
    struct error detail;
    if (strcmp(kind, VMM_NOTICE_CROWDED) == 0) {
        doors_note_crowded(run->doors, strtoull(text, NULL, 10));
    } else if (strcmp(kind, STAGE_NOTICE_READ) == 0) {
        watching_note_read(&run->watching, text);
    } else if (strcmp(kind, STAGE_NOTICE_SYNCED) == 0) {
        server_caught_up(run->server, run->looks_heard = strtoull(text, NULL, 10));
    } else if (strcmp(kind, STAGE_NOTICE_PERSISTED) == 0) {
        record_persist(&run->record);
    } else if (run->has_mount && workspace_notice(&run->workspace, run->plan, kind, text)) {
        error_set(&detail, "the stage: %s", text);
        run_stop(run, TRIGGER_STAGE, detail.text);
    }
}

static void on_lost_template(void *context, const char *why)
{
    struct run *run = context;
    record_lose_template(&run->record, why);
    cJSON *fields = cJSON_CreateObject();
    json_set_text(fields, "fallback", why);
    run_log(run, "template", fields);
}

void run_lend(struct run *run)
{
    const struct decoys *decoys = run->plan->decoys ? &run->watching.decoys : NULL;
    run->host = (struct host){run->plan,           &run->loop,   run,          host_log,
                              host_trip,           host_adopt,   host_send,    decoys,
                              &run->image.account, &run->record, host_release, host_is_over};
    run->listener = (struct guest_listener){&run->loop,       run,       hold_vm,         may_run,
                                            on_guest_stopped, on_notice, on_lost_template};
}

static void on_frame(struct channel *channel, const struct guest_frame *frame, const char *body)
{
    struct run *run = CONTAINER_OF(channel, struct run, channel);
    size_t first_text = strlen(body);
    struct guest_exit how;
    struct error text;
    if (frame->type == GUEST_EXITED && frame->size == sizeof how) {
        memcpy(&how, body, sizeof how);
        run_command_exited(run, frame->id, &how);
    } else if (frame->type == GUEST_REPORT && first_text < frame->size) {
        doors_guest_report(run->doors, body, body + first_text + 1);
    } else if (frame->type == GUEST_EVENTS) {
        if (!watching_hear(&run->watching, body, frame->size))
            run_stop(run, TRIGGER_DEVICE, "the guest reported an event that cannot be");
    } else if (frame->type == GUEST_SYNCED) {
        server_synced(run->server, frame->id);
    } else if (frame->type == GUEST_RESUMED) {
        run->is_up = true;
    } else if (frame->type == GUEST_FAILED) {
        error_set(&text, "the guest could not be set up (guest-reported: %s)", body);
        run_stop(run, TRIGGER_FAILURE, text.text);
    } else {
        run_stop(run, TRIGGER_DEVICE, "the guest sent a misshapen frame on init's channel");
    }
}

static void on_broken(struct channel *channel, const char *why)
{
    run_stop(CONTAINER_OF(channel, struct run, channel), TRIGGER_DEVICE, why);
}

const struct channel_handlers run_channel_handlers = {run_greet_guest, on_frame, on_broken};
