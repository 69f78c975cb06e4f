/* Tripping a run's switch from another process, by its marker. The supervisor names each process in
 * the marker and then looks for a request to stop; this side asks and then reads the names. So a
 * process that is missed here is one that the supervisor never lets start a guest. */
#include "switch/switch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "switch/halt.h"

#define DEATH_SECONDS 60
#define RECORD_PATIENCE (2 * SECOND)
#define RECORD_POLL (MILLISECOND / 2)

static int reach_process(const struct marker_process *process, bool waits, struct error *err)
{
    AUTO_CLOSE int pidfd = marker_find_process(process);
    if (pidfd < 0 || process_signal(pidfd, SIGKILL) < 0)
        return errno == ESRCH ? 0 : fail_errno(err, "kill process %d", process->pid);
    if (waits && !wait_for(pidfd, POLLIN, DEATH_SECONDS * 1000))
        return fail(err,
                    "process %d was killed, but is still there after %d seconds. It runs no "
                    "more guest code; look for a file system that hangs",
                    process->pid, DEATH_SECONDS);
    return 0;
}

/* Returns 1 if the supervisor is within reach, 0 if not. One failure does not spare the others. */
static int reach_processes(const struct marker *marker, bool waits, struct error *err)
{
    struct marker_content content;
    if (marker_read(marker, &content, err) < 0)
        return -1;
    int result = 0;
    for (enum marker_role role = MARKER_DOOR; role <= MARKER_VM; role++)
        for (size_t i = 0; i < MARKER_PROCESSES_MAX; i++)
            if (content.processes[i].role == role &&
                reach_process(&content.processes[i], waits, err))
                result = -1;
    /* A suspended supervisor is woken, to write the record and exit. */
    AUTO_CLOSE int supervisor = marker_find_process(&content.supervisor);
    if (supervisor >= 0)
        process_signal(supervisor, SIGCONT);
    return result < 0 ? -1 : supervisor >= 0;
}

/* Returns 1 and leaves the marker open if the run was live. */
static int strike(struct marker *marker, const char *id, enum trigger trigger, struct error *err)
{
    if (marker_open(marker, id, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (!marker_is_held(marker)) {
        /* The kernel is killing what its supervisor left. That too is to be confirmed. */
        return reach_processes(marker, true, err) < 0 ? -1 : 0;
    }
    /* If the reason cannot be written, the run dies all the same. */
    marker_ask_stop(marker, trigger, err);
    return reach_processes(marker, false, err) < 0 ? -1 : 1;
}

/* The wait for the record is a courtesy, so that the next command finds it settled. It is the only
 * proof where the run's processes cannot be seen, as from another PID namespace. */
static int confirm(const struct marker *marker, struct error *err)
{
    int in_reach = reach_processes(marker, true, err);
    for (uint64_t end = clock_now() + RECORD_PATIENCE; in_reach >= 0 && clock_now() < end;) {
        if (!marker_is_held(marker))
            return reach_processes(marker, true, err) < 0 ? -1 : 0;
        clock_sleep(RECORD_POLL);
    }
    if (in_reach == 0)
        return fail(err, "its processes cannot be seen from here. Stop it from the container or "
                         "machine that started it");
    return in_reach < 0 || reach_processes(marker, true, err) < 0 ? -1 : 0;
}

/* The runs that one stop takes in. Those before `given` were named, and the rest are their forks.
 */
struct stopping {
    struct strings ids;
    size_t given;
    int live;
    bool failed;
    struct error *err;
};

static void note(struct stopping *stopping, size_t index, int result, const struct error *problem)
{
    if (result < 0)
        error_set(stopping->err, "run %.*s: %s", MARKER_SHORT_ID, stopping->ids.items[index],
                  problem->text);
    stopping->failed |= result < 0;
}

static void strike_from(struct stopping *stopping, size_t first, enum trigger trigger,
                        struct buffer *live)
{
    for (size_t i = first; i < stopping->ids.count; i++) {
        AUTO_MARKER struct marker marker = MARKER_NONE;
        struct error problem;
        int result = strike(&marker, stopping->ids.items[i], trigger, &problem);
        note(stopping, i, result, &problem);
        stopping->live += result > 0 && i < stopping->given;
        if (result > 0)
            buffer_add(live, &i, sizeof i);
    }
}

/* A fork makes its marker and then looks at its parent's, so one that is missed here stops itself.
 */
static bool add_forks(struct stopping *stopping)
{
    AUTO_STRINGS struct strings all = {0};
    struct error ignored;
    size_t before = stopping->ids.count;
    stopping->failed |= marker_list(&all, stopping->err) < 0;
    for (size_t i = 0; i < all.count; i++) {
        AUTO_MARKER struct marker marker = MARKER_NONE;
        struct marker_content content;
        if (!strings_has(&stopping->ids, all.items[i]) &&
            marker_open(&marker, all.items[i], &ignored) == 0 &&
            marker_read(&marker, &content, &ignored) == 0 &&
            strings_has(&stopping->ids, content.parent))
            strings_add(&stopping->ids, all.items[i]);
    }
    return stopping->ids.count > before;
}

/* With TRIGGER_NONE, those that are named are spared. */
int switch_trip_runs(const struct strings *ids, enum trigger trigger, struct error *err)
{
    AUTO_BUFFER struct buffer live = {0};
    struct stopping stopping = {.given = ids->count, .err = err};
    for (size_t i = 0; i < ids->count; i++)
        strings_add(&stopping.ids, ids->items[i]);
    if (trigger)
        strike_from(&stopping, 0, trigger, &live);
    for (size_t first = stopping.ids.count; add_forks(&stopping); first = stopping.ids.count)
        strike_from(&stopping, first, TRIGGER_PARENT, &live);
    for (size_t i = 0; i < live.size / sizeof i; i++) {
        AUTO_MARKER struct marker marker = MARKER_NONE;
        struct error problem;
        size_t index = ((size_t *)(void *)live.data)[i];
        bool is_there = marker_open(&marker, stopping.ids.items[index], &problem) == 0;
        note(&stopping, index, is_there ? confirm(&marker, &problem) : -(problem.code != ENOENT),
             &problem);
    }
    AUTO_STRINGS struct strings all = stopping.ids;
    return all.failed || live.failed ? fail_memory(err) : stopping.failed ? -1 : stopping.live;
}

int switch_trip_forks(const char *id, struct error *err)
{
    return switch_trip_run(id, TRIGGER_NONE, err);
}

int switch_trip_run(const char *id, enum trigger trigger, struct error *err)
{
    struct strings one = {.items = (char *[]){(char *)id, NULL}, .count = 1};
    return switch_trip_runs(&one, trigger, err);
}

int switch_halt(const char *why, struct error *err)
{
    /* The runs are stopped even if the latch cannot be set. */
    struct error unlatched;
    bool latched = halt_set(why, &unlatched) == 0;
    AUTO_STRINGS struct strings ids = {0};
    int stopped = marker_list(&ids, err) < 0 ? -1 : switch_trip_runs(&ids, TRIGGER_HALT, err);
    if (stopped >= 0 && !latched)
        return fail(err, "the runs are stopped, but new ones can start: %s", unlatched.text);
    return stopped;
}
