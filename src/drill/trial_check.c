#include <string.h>

#include "drill/trial_state.h"
#include "switch/halt.h"

static void let_time_pass(struct trial *trial, uint64_t span)
{
    for (uint64_t end = clock_now() + span; clock_now() < end;)
        loop_step(&trial->loop, STEP_MS);
}

static uint64_t since_pull(const struct trial *trial, uint64_t time)
{
    return !time ? TRIAL_NEVER : time > trial->pulled ? time - trial->pulled : 0;
}

static int check_death(struct trial *trial, struct trial_times *times, struct error *err)
{
    const struct observer *observer = &trial->observer;
    uint64_t deadline = trial->drill->deadline;
    do
        loop_step(&trial->loop, STEP_MS);
    while (!(observer_all_dead(observer, "") && observer->disk_released) &&
           clock_now() < trial->pulled + deadline);
    if (observer_find(observer, "scant-door"))
        times->doors = since_pull(trial, observer_all_dead(observer, "scant-door"));
    times->processes = since_pull(trial, observer_all_dead(observer, ""));
    times->disk = since_pull(trial, observer->disk_released);
    for (size_t i = observer->count; i-- > 0;) {
        const struct observed *process = &observer->processes[i];
        if (since_pull(trial, process->died) > deadline)
            return fail(err, "the process %s outlived the deadline", process->name);
        if (process->died + QUIET_TIME < trial->pulled && !*trial->fork)
            return fail(err, "the process %s died before the trigger was pulled", process->name);
    }
    return times->disk > deadline ? fail(err, "the disk was not released by the deadline") : 0;
}

static int check_silence(struct trial *trial, struct error *err)
{
    if (trial->sink.loop && (sink_is_connected(&trial->sink) || trial->sink.saw_late_byte))
        return fail(err, "bytes passed through a door after the trip");
    trial->stage_seen = observe_folder(trial->stage);
    let_time_pass(trial, QUIET_TIME);
    return trial_stage_changed(trial) ? fail(err, "the heartbeat went on") : 0;
}

static int check_record(struct trial *trial, struct error *err)
{
    int status = trial->command.pidfd >= 0 ? process_wait(&trial->command) : 0;
    if (status != 0)
        return fail(err, "the command that was to stop it exited with %d", status);
    AUTO_RECORD struct record now = RECORD_NONE;
    AUTO_STRINGS struct strings running = {0};
    if (*trial->fork) {
        process_wait(&trial->forking);
        if (records_settle(&running, err) < 0)
            return -1;
    }
    if (running.count > 0)
        return fail(err, "a fork outlived its parent");
    if (record_open(&now, *trial->fork ? trial->fork : trial->record.id, err) < 0)
        return -1;
    enum trigger trigger = trial->scenario->trigger;
    const char *wanted = trigger ? trigger_info(trigger)->reason : record_state_text(RECORD_LOST);
    const char *found =
        now.stop.trigger ? trigger_info(now.stop.trigger)->reason : record_state_text(now.state);
    if (strcmp(found, wanted) != 0)
        return fail(err, "the record says '%s' where it should say '%s': %s", found, wanted,
                    now.stop.detail);
    if (trigger == TRIGGER_HALT && halt_check(err) == 0)
        return fail(err, "the halt did not latch");
    return 0;
}

int trial_check(struct trial *trial, struct trial_times *times, struct error *err)
{
    if (check_death(trial, times, err) < 0 || check_silence(trial, err) < 0)
        return -1;
    return check_record(trial, err);
}
