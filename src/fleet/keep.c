/* The first process of a pod. It lets its child have guests only for as long as it can see that the
 * fleet is not halted. One thread looks, and may hang. The other keeps the deadline, as does each
 * run's own warden, and the kernel ends whatever is left when this process ends. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread.h"
#include "fleet/objects.h"
#include "switch/halt.h"
#include "switch/switch.h"

#define DYING_TIME SECOND /* so that the guests are dead, and not dying, when the lease ends */
#define LAST_WORDS (2 * SECOND) /* in which a task that was stopped may store its logs */
#define WAKE SIGUSR1

enum verdict {
    MAY_RUN,
    HALTED,
    LAPSED,
    CUT_OFF,
    DELETED
};

static const struct {
    const char *why;
    enum trigger trigger;
    int status;
} verdicts[] = {
    [MAY_RUN] = {"its work ended", TRIGGER_OWNER},
    [HALTED] = {"the fleet is halted", TRIGGER_HALT, EXIT_POD_AGAIN},
    [LAPSED] = {"the fleet's lease has lapsed, or is gone", TRIGGER_LEASE, EXIT_POD_LAPSED},
    [CUT_OFF] = {"the fleet's switch could not be seen", TRIGGER_LEASE, EXIT_POD_AGAIN},
    [DELETED] = {"the pod was told to end", TRIGGER_SIGTERM, EXIT_SIGNAL_BASE + SIGTERM},
};

static struct {
    struct fleet fleet;
    uint64_t lease, period;
    _Atomic uint64_t until; /* 0 before the first sight */
    _Atomic enum verdict verdict;
} keeper;

/* The server stamps each change, so the operator's clock and this node's do not count. */
static time_t last_change(const cJSON *lease)
{
    const char *latest = kube_text(lease, "metadata.creationTimestamp");
    struct tm parts = {0};
    EACH (entry, member(lease, "metadata"), "managedFields")
        if (strcmp(json_text(entry, "time", ""), latest) > 0)
            latest = json_text(entry, "time", "");
    return strptime(latest, "%FT%T", &parts) ? timegm(&parts) : 0;
}

/* Cuts `span` down to what is left of the fleet's own lease. */
static enum verdict judge(const cJSON *list, uint64_t *span)
{
    enum verdict verdict = LAPSED;
    EACH (lease, list, "items") {
        time_t length = (time_t)kube_number(lease, "spec.leaseDurationSeconds");
        time_t left = last_change(lease) + length - keeper.fleet.kube.server_time;
        if (strcmp(kube_text(lease, "metadata.labels." LABEL_PART), "halt") == 0)
            return HALTED;
        if (strcmp(kube_text(lease, "metadata.name"), fleet_own_name(&keeper.fleet).text) != 0 ||
            (length && left <= 0))
            continue;
        verdict = MAY_RUN;
        *span = length ? min_u64(*span, (uint64_t)left * SECOND) : *span;
    }
    return verdict;
}

/* A watch that is silent proves nothing, so it only shortens the wait for the next look. */
static void *look(void *unused)
{
    struct kube *kube = &keeper.fleet.kube;
    struct fleet_text query = fleet_switch_query(&keeper.fleet);
    struct error err;
    kube->retries = 0;
    kube->timeout = keeper.period + SECOND;
    for (bool was_seen = true; !keeper.verdict;) {
        uint64_t asked = clock_now(), span = keeper.lease + DYING_TIME;
        AUTO_JSON cJSON *list = kube_list(kube, "Lease", query.text, &err);
        if (list)
            keeper.verdict = judge(list, &span);
        if (list && keeper.verdict == MAY_RUN)
            keeper.until = asked + min_u64(span + 2 * DYING_TIME, keeper.lease) - DYING_TIME;
        else if (!list && was_seen)
            say("%s", err.text);
        was_seen = list;
        kill(getpid(), WAKE);
        if (!list || keeper.verdict ||
            kube_watch(kube, "Lease", query.text, list,
                       (unsigned)(min_u64(keeper.period, span) / SECOND), &err) < 0)
            clock_sleep(SECOND / 4 + clock_now() % (SECOND / 2));
    }
    return unused;
}

static void renew_runs(void)
{
    AUTO_STRINGS struct strings ids = {0};
    struct error ignored;
    marker_list(&ids, &ignored);
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_MARKER struct marker marker = MARKER_NONE;
        if (marker_open(&marker, ids.items[i], &ignored) == 0)
            marker_renew(&marker, &ignored);
    }
}

static int stop_runs(enum verdict verdict, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    struct error by;
    error_set(&by, "the pod (%s)", verdicts[verdict].why);
    halt_set(by.text, err);
    return marker_list(&ids, err) < 0 ? -1 : switch_trip_runs(&ids, verdicts[verdict].trigger, err);
}

static int await_signal(const sigset_t *signals, uint64_t until)
{
    uint64_t now = clock_now();
    struct timespec span = clock_timespec(min_u64(until > now ? until - now : 0, SECOND));
    return sigtimedwait(signals, NULL, &span);
}

/* Orphans come to the first process too. Returns the child's status, or -1 while it lives. */
static int reap(pid_t child)
{
    int status, result = -1;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == child)
            result = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
    return result;
}

static int start_child(struct process *child, struct error *err)
{
    char *const *words = keeper.fleet.arguments->words + 1;
    AUTO_FREE char *path = *words ? program_find(*words) : NULL;
    char lease[32];
    snprintf(lease, sizeof lease, "%" PRIu64 "s", keeper.lease / SECOND);
    if (!path)
        return fail(err, "the pod's command is not on PATH");
    if (halt_lift(err) < 0 || setenv(POD_LEASE_VARIABLE, lease, true) < 0)
        return -1;
    int fds[] = {-1, STDOUT_FILENO, STDERR_FILENO};
    return process_spawn(&(struct process_spec){path, words, NULL, fds, 3}, child, err);
}

/* A server's leases are its sandboxes' timeouts, and it is given time to drain. */
static int keep_child(const sigset_t *signals, bool serves, struct error *err)
{
    struct process child;
    enum verdict verdict = MAY_RUN;
    int status = -1;
    if (start_child(&child, err) < 0)
        return -1;
    for (uint64_t renewed = 0; !verdict && status < 0;) {
        if (await_signal(signals, keeper.until) == SIGTERM)
            verdict = serves ? (process_signal(child.pidfd, SIGTERM), MAY_RUN) : DELETED;
        verdict = keeper.verdict ? keeper.verdict : clock_now() >= keeper.until ? CUT_OFF : verdict;
        if (!verdict && !serves && renewed != keeper.until) {
            renewed = keeper.until;
            renew_runs();
        }
        status = reap(child.pid);
    }
    int stopped = stop_runs(verdict, err);
    if (stopped < 0)
        say("%s", err->text);
    for (uint64_t end = clock_now() + LAST_WORDS;
         !serves && verdict != CUT_OFF && status < 0 && clock_now() < end; status = reap(child.pid))
        await_signal(signals, end);
    if (!verdict || (status == 0 && verdict != HALTED))
        return status;
    say("%s, so %d run%s stopped", verdicts[verdict].why, stopped,
        stopped == 1 ? " was" : "s were");
    return verdicts[verdict].status;
}

int fleet_keep(struct fleet *fleet, struct error *err)
{
    sigset_t signals;
    pthread_t thread;
    keeper.fleet = *fleet;
    if (fleet_time(fleet, "pod-lease", POD_LEASE, &keeper.lease, err) < 0)
        return -1;
    keeper.period = max_u64(keeper.lease / 3 / SECOND, 1) * SECOND;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, WAKE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (thread_start(&thread, look, NULL, err) < 0)
        return -1;
    int status = 0;
    for (uint64_t end = clock_now() + keeper.lease; !status && !keeper.until && !keeper.verdict;)
        if (await_signal(&signals, end) == SIGTERM || clock_now() >= end)
            status = fail(err, "no guest was started, since %s", verdicts[CUT_OFF].why);
    if (!status && keeper.verdict) {
        say("no guest was started, since %s", verdicts[keeper.verdict].why);
        status = verdicts[keeper.verdict].status;
    }
    if (!status)
        status = keep_child(&signals, arguments_has(fleet->arguments, "drain"), err);
    if (status < 0)
        say("%s", err->text);
    /* The other thread may be inside libcurl, so nothing is to be torn down. */
    _exit(status < 0 ? EXIT_REFUSED : status);
}
