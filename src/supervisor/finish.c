/* Closing a run: death first, then the stage, the log and the record. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "image/interpreter.h"
#include "jail/cgroup.h"
#include "protocol/outcome.h"
#include "supervisor/seat.h"
#include "supervisor/server.h"
#include "supervisor/snapshot.h"
#include "supervisor/state.h"

#define READER_PATIENCE_MS 200

static void pass_last_output(struct run *run)
{
    uint64_t end = clock_now() + READER_PATIENCE_MS * MILLISECOND;
    for (;;) {
        bool tapped = taps_move(run), seated = seat_move(run->lead.seat);
        if ((!tapped && !seated) || clock_now() > end)
            return;
        clock_sleep(MILLISECOND / 4);
    }
}

/* For a program of the workspace's that leads to one of the host's, as those of a venv do. */
static void advise_of_interpreter(const struct run *run, struct error *why)
{
    const struct plan *plan = run->plan;
    const char *program = lead_arguments(run)[0], *inside = path_below(program, GUEST_WORKSPACE);
    const char *start = run->directory && path_is_within(run->directory, plan->workspace)
                            ? run->directory
                            : plan->workspace;
    AUTO_BUFFER struct buffer path = {0}, flags = {0};
    if (!plan->workspace || !strchr(program, '/'))
        return;
    buffer_printf(&path, "%s/%s",
                  inside            ? plan->workspace
                  : *program == '/' ? ""
                                    : start,
                  inside ? inside : program);
    interpreter_advise(&flags, plan->workspace, buffer_text(&path), !plan->same_path);
    if (flags.size > 0)
        error_set(why, "%s: its interpreter is not in the guest. Pass%s", program, flags.data);
}

static bool advise_of_workdir(const struct run *run, bool has_reason, struct error *why)
{
    const char *folder = json_text(run->image.label, "workdir", NULL);
    if (run->lead.how.status == 0 || run->plan->command.count > 0 || run->plan->workdir || !folder)
        return has_reason;
    if (!has_reason)
        error_set(why, "the image's own command failed");
    error_append(why, "It started outside its WorkingDir, %.200s; for that, pass --workdir image",
                 folder);
    return true;
}

void run_end(struct run *run)
{
    if (run->ended)
        return;
    run->ended = true;
    /* A dying VMM closes the command's streams before its death shows. That is no clean end. */
    while (!run_is_over(run) && run->guest && guest_is_dying(run->guest))
        run_step(run, -1);
    struct error why;
    bool explained =
        run->lead.exited && run_explain_exit(&run->lead.how, lead_arguments(run)[0], &why);
    if (explained && run->lead.how.start_errno == ENOENT)
        advise_of_interpreter(run, &why);
    explained = advise_of_workdir(run, explained, &why);
    run_stop(run, TRIGGER_EXIT, explained ? why.text : NULL);
    forks_stop(run);
    switch_confirm(&run->kill_switch);
    process_end(&run->warden);
    if (run->guest)
        guest_end(run->guest);
    server_stop(run->server);
    forks_await(run);
    snapshots_drop_all(run);
    pass_last_output(run);
    taps_free(run);
    seat_free(take_pointer(&run->lead.seat));
}

static struct record_stop describe_stop(const struct run *run)
{
    const struct kill_switch *kill_switch = &run->kill_switch;
    enum trigger trigger = switch_trigger(kill_switch);
    uint64_t tripped = kill_switch->state->time, ago = tripped ? clock_now() - tripped : 0;
    const char *detail = run->detail.text[0] ? run->detail.text : trigger_info(trigger)->message;
    return (struct record_stop){trigger, detail, clock_read(CLOCK_REALTIME) - ago,
                                kill_switch->doors_dead, kill_switch->vm_dead};
}

/* After a trip, a reader that has stalled must not keep the record from being settled. */
static void stop_waiting_for_reader(void)
{
    if (!wait_for(STDERR_FILENO, POLLOUT, READER_PATIENCE_MS))
        silence_fd(STDERR_FILENO);
}

/* Keeps the first failure, which then decides the status. */
static void note_failure(int *status, const struct error *err)
{
    if (*status != EXIT_REFUSED)
        say("%s", err->text);
    *status = EXIT_REFUSED;
}

/* Puts `value` in the record and in the log. Takes it. */
static void keep(struct run *run, enum record_part part, cJSON *value, int *status)
{
    struct error err;
    if (value && run->log.fd >= 0 &&
        log_append(&run->log, record_part_name(part), cJSON_Duplicate(value, true), &err) < 0 &&
        switch_trigger(&run->kill_switch) == TRIGGER_EXIT)
        note_failure(status, &err);
    record_set_part(&run->record, part, value);
}

static void settle_stage(struct run *run, int *status)
{
    struct error err;
    cJSON *changes = NULL;
    bool succeeded = *status == 0 && switch_trigger(&run->kill_switch) == TRIGGER_EXIT;
    if (run->has_mount &&
        workspace_finish(&run->workspace, run->plan, &run->record, succeeded, &changes, &err) < 0)
        note_failure(status, &err);
    keep(run, RECORD_CHANGES, changes, status);
}

static void close_books(struct run *run, int *status)
{
    struct error err;
    cJSON *last = cJSON_CreateObject();
    json_set_number(last, "status", *status);
    if (run->log.fd < 0)
        cJSON_Delete(last);
    else if (log_append(&run->log, LOG_LAST_EVENT, last, &err) < 0 &&
             switch_trigger(&run->kill_switch) == TRIGGER_EXIT)
        note_failure(status, &err);
    /* Without its record saved, the run keeps its marker, and the next command settles it. */
    if (record_end(&run->record, *status, run->log.lines, run->log.last.hex, &err) == 0)
        marker_remove(&run->marker);
    else if (!err.code || !strstr(run->detail.text, strerror(err.code))) /* not said already */
        note_failure(status, &err);
    if (run->plan->verbose)
        say("the log's last hash is %s", run->log.last.hex);
}

int run_close(struct run *run, struct record *record)
{
    run_end(run);
    struct record_stop stop = describe_stop(run);
    int status = stop.trigger == TRIGGER_EXIT ? run->status : trigger_info(stop.trigger)->status;
    if (stop.trigger != TRIGGER_EXIT)
        stop_waiting_for_reader();
    say_hold(false);
    if (trigger_is_trip(stop.trigger))
        say("run %.*s was stopped: %s", RECORD_SHORT_ID, run->record.id, stop.detail);
    else if (stop.trigger == TRIGGER_FAILURE || (run->lead.exited && run->detail.text[0]))
        say("%s", stop.detail);
    cJSON *output = lead_describe_output(run);
    if (output)
        record_set_part(&run->record, RECORD_OUTPUT, output);
    /* The few lines that close a log are written even past its cap. */
    run->log.limit = UINT64_MAX;
    cJSON *door_totals = doors_finish(run->doors);
    keep(run, RECORD_STOP, record_describe_stop(&stop), &status);
    keep(run, RECORD_DOORS, door_totals, &status);
    settle_stage(run, &status);
    close_books(run, &status);
    if (record) {
        *record = run->record;
        run->record = RECORD_NONE;
    }
    run_free(run);
    return status;
}

void run_free(struct run *run)
{
    say_hold(false);
    doors_free(run->doors);
    while (run->port_count > 0)
        close_fd(&run->ports[--run->port_count]);
    origin_leave(&run->origin, &run->record);
    cJSON_Delete(run->origin.about);
    channel_close(&run->channel);
    guest_close(run->guest);
    cgroup_close();
    workspace_free(&run->workspace);
    switch_close(&run->kill_switch);
    close_fd(&run->wall_clock.fd);
    close_fd(&run->lead.kept[0].file);
    close_fd(&run->lead.kept[1].file);
    strings_free(&run->environment);
    strings_free(&run->user_defaults);
    watching_free(&run->watching);
    log_close(&run->log);
    marker_close(&run->marker);
    server_free(run->server);
    loop_close(&run->loop);
    record_close(&run->record);
    root_image_close(&run->image);
    engine_free(&run->engine);
    free(run->directory);
    free(run);
}
