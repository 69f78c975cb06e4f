/* Closing a run: death first, then the stage, the log and the record. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "supervisor/internal.h"

#define READER_PATIENCE_MS 200

static int vmm_of(const struct run *run)
{
    for (size_t i = 0; i < run->kill_switch.count; i++)
        if (run->kill_switch.held[i].process.pid == run->guest.processes[GUEST_VMM].pid)
            return run->kill_switch.held[i].process.pidfd;
    return -1;
}

void run_end(struct run *run)
{
    if (run->ended)
        return;
    run->ended = true;
    /* A dying VMM closes the command's streams before its death shows. That is no clean end. */
    while (!run_is_over(run) && process_is_dying(vmm_of(run)))
        run_step(run, -1);
    run_stop(run, TRIGGER_EXIT, NULL);
    switch_confirm(&run->kill_switch);
    process_end(&run->warden);
    run_hear_guest(run);
}

static double milliseconds(uint64_t nanoseconds)
{
    uint64_t microseconds = nanoseconds / 1000;
    return (double)microseconds / 1000;
}

static cJSON *describe_stop(const struct run *run, enum trigger trigger)
{
    uint64_t tripped = run->kill_switch.state->time, ago = tripped ? clock_now() - tripped : 0;
    cJSON *stop = cJSON_CreateObject();
    json_set_text(stop, "reason", trigger_info(trigger)->reason);
    json_set_text(stop, "detail",
                  run->detail.text[0] ? run->detail.text : trigger_info(trigger)->message);
    cJSON_AddBoolToObject(stop, "tripped", trigger > TRIGGER_FAILURE);
    json_set_text(stop, "at", text_time(clock_read(CLOCK_REALTIME) - ago).text);
    json_set_number(stop, "doors_dead_ms", milliseconds(run->kill_switch.doors_dead));
    json_set_number(stop, "vm_dead_ms", milliseconds(run->kill_switch.vm_dead));
    return stop;
}

/* After a trip, a reader that has stalled must not keep the record from being settled. */
static void stop_waiting_for_reader(void)
{
    if (wait_for(STDERR_FILENO, POLLOUT, READER_PATIENCE_MS))
        return;
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere >= 0)
        dup2(nowhere, STDERR_FILENO);
}

/* Keeps the first failure, which then decides the status. */
static void note_failure(int *status, const struct error *err)
{
    if (*status != EXIT_REFUSED)
        say("%s", err->text);
    *status = EXIT_REFUSED;
}

/* Puts `value` in the record and in the log. Takes it. */
static void keep(struct run *run, const char *key, cJSON *value, int *status)
{
    struct error err;
    if (value && run->log.fd >= 0 &&
        log_append(&run->log, key, cJSON_Duplicate(value, true), &err) < 0 &&
        switch_trigger(&run->kill_switch) == TRIGGER_EXIT)
        note_failure(status, &err);
    json_set(run->record.json, key, value ? value : cJSON_CreateNull());
}

static void settle_stage(struct run *run, int *status)
{
    struct error err;
    cJSON *changes = NULL;
    bool succeeded = *status == 0 && switch_trigger(&run->kill_switch) == TRIGGER_EXIT;
    if (run->has_workspace &&
        workspace_finish(&run->workspace, run->plan, &run->record, succeeded, &changes, &err) < 0)
        note_failure(status, &err);
    keep(run, "changes", changes, status);
}

static void close_books(struct run *run, int *status)
{
    struct error err;
    cJSON *json = run->record.json, *last = cJSON_CreateObject();
    json_set_number(last, "status", *status);
    if (run->log.fd < 0)
        cJSON_Delete(last);
    else if (log_append(&run->log, LOG_LAST_EVENT, last, &err) < 0 &&
             switch_trigger(&run->kill_switch) == TRIGGER_EXIT)
        note_failure(status, &err);
    cJSON *log = cJSON_AddObjectToObject(json, "log");
    json_set_number(log, "lines", (double)run->log.lines);
    json_set_text(log, "hash", run->log.last.hex);
    json_set_number(json, "status", *status);
    json_set_text(json, "ended", text_timestamp().text);
    json_set_text(json, "state", "ended");
    /* Without its record saved, the run keeps its marker, and the next command settles it. */
    if (record_save(&run->record, &err) == 0)
        marker_remove(&run->marker);
    else if (!err.code || !strstr(run->detail.text, strerror(err.code))) /* not said already */
        note_failure(status, &err);
    if (run->plan->verbose)
        say("the log's last hash is %s", run->log.last.hex);
}

int run_close(struct run *run, cJSON **result)
{
    run_end(run);
    enum trigger trigger = switch_trigger(&run->kill_switch);
    int status = trigger == TRIGGER_EXIT ? run->status : trigger_info(trigger)->status;
    cJSON *stop = describe_stop(run, trigger);
    if (trigger != TRIGGER_EXIT)
        stop_waiting_for_reader();
    say_hold(false);
    if (trigger == TRIGGER_FAILURE)
        say("%s", run->detail.text);
    else if (trigger != TRIGGER_EXIT)
        say("run %.*s was stopped: %s", RECORD_SHORT_ID, run->record.id,
            json_text(stop, "detail", ""));
    /* The few lines that close a log are written even past its cap. */
    run->log.limit = UINT64_MAX;
    cJSON *door_totals = doors_finish(run->doors);
    keep(run, "stop", stop, &status);
    keep(run, "doors", door_totals, &status);
    settle_stage(run, &status);
    close_books(run, &status);
    if (result)
        *result = take_pointer(&run->record.json);
    run_free(run);
    return status;
}

void run_free(struct run *run)
{
    say_hold(false);
    doors_free(run->doors);
    agent_close(&run->agent);
    guest_close(&run->guest);
    if (run->has_workspace)
        workspace_free(&run->workspace);
    switch_close(&run->kill_switch);
    close_fd(&run->wall_clock.fd);
    loop_close(&run->loop);
    strings_free(&run->environment);
    free(run->watching.index);
    log_close(&run->log);
    marker_close(&run->marker);
    record_close(&run->record);
    template_close(&run->cached);
    root_image_close(&run->image);
    engine_close(&run->engine);
    free(run);
}
