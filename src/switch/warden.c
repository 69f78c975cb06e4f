#include "switch/warden.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#define KILL_FILE_POLL (50 * MILLISECOND)
#define CPU_POLL_MIN (10 * MILLISECOND)
#define CPU_POLL_MAX SECOND /* others of the family go by this run's count */
#define LEASE_POLL (SECOND / 2)
#define NEVER (UINT64_C(1) << 62)

struct warden {
    const struct plan *plan;
    struct kill_switch *kill_switch;
    const struct marker *marker;
    struct marker founders; /* has the lease */
};

/* Only the marker knows of those that were added after the warden was forked. */
static void kill_later_doors(const struct warden *warden)
{
    struct marker_content content;
    if (!warden->plan->ask.is_on || marker_read(warden->marker, &content, &(struct error){0}) < 0)
        return;
    for (size_t i = 0; i < MARKER_PROCESSES_MAX; i++)
        if (content.processes[i].role == MARKER_DOOR)
            process_signal(marker_find_process(&content.processes[i]), SIGKILL);
}

static _Noreturn void trip(const struct warden *warden, enum trigger trigger)
{
    switch_trip(warden->kill_switch, trigger, clock_now());
    kill(getppid(), SIGCONT);
    kill_later_doors(warden);
    _exit(0);
}

static void sleep_until(uint64_t time)
{
    struct timespec until = clock_timespec(time);
    clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, NULL);
}

bool warden_sees(const char *kill_file)
{
    struct stat status;
    return lstat(kill_file, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* The two limits that read files have a thread each, since a file system can hang. */
static void *watch_kill_file(void *argument)
{
    const struct warden *warden = argument;
    while (!warden_sees(warden->plan->kill_file))
        clock_sleep(KILL_FILE_POLL);
    trip(warden, TRIGGER_KILL_FILE);
}

/* A fork can have a lease of its own too, and either can be shortened. */
static void *watch_lease(void *argument)
{
    const struct warden *warden = argument;
    struct marker_content founders, own;
    struct error ignored;
    for (uint64_t end;
         marker_read(&warden->founders, &founders, &ignored) == 0 &&
         marker_read(warden->marker, &own, &ignored) == 0 &&
         clock_now() < (end = min_u64(founders.lease_end, own.lease ? own.lease_end : NEVER));)
        sleep_until(min_u64(end, clock_now() + LEASE_POLL));
    trip(warden, TRIGGER_LEASE);
}

static _Noreturn void watch_clocks(const struct warden *warden)
{
    const struct plan *plan = warden->plan;
    const struct family *family = warden->kill_switch->family;
    uint64_t deadline = plan->timeout ? family->started + plan->timeout : NEVER;
    uint64_t busy_threads = plan->cpus + 8; /* the vCPUs, and more than the devices have */
    for (uint64_t now, next; (now = clock_now()) < (next = deadline + family->more_time);) {
        if (plan->cpu_time) {
            uint64_t used = switch_count_cpu(warden->kill_switch);
            if (used >= plan->cpu_time)
                trip(warden, TRIGGER_CPU_TIME);
            uint64_t safe = max_u64((plan->cpu_time - used) / busy_threads, CPU_POLL_MIN);
            next = min_u64(next, now + min_u64(safe, CPU_POLL_MAX));
        }
        sleep_until(next);
    }
    trip(warden, TRIGGER_TIMEOUT);
}

/* A copy of any other descriptor would keep a pipe, a socket or the disk from being released. */
static void close_others(const struct warden *warden)
{
    const struct kill_switch *kill_switch = warden->kill_switch;
    int highest = warden->marker->fd;
    for (size_t i = 0; i < kill_switch->count; i++)
        if (kill_switch->held[i].process.pidfd > highest)
            highest = kill_switch->held[i].process.pidfd;
    close_range((unsigned)highest + 1, ~0u, 0);
    for (int fd = 0; fd < highest; fd++) {
        bool kept = fd == warden->marker->fd;
        for (size_t i = 0; i < kill_switch->count; i++)
            kept = kept || fd == kill_switch->held[i].process.pidfd;
        if (!kept)
            close(fd);
    }
}

static _Noreturn void become_warden(struct warden *warden, pid_t supervisor)
{
    pthread_t thread;
    struct error ignored;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor)
        _exit(EXIT_REFUSED);
    prctl(PR_SET_NAME, WARDEN_NAME);
    close_others(warden);
    if (warden->plan->lease &&
        marker_open(&warden->founders, warden->kill_switch->family->founder, &ignored) < 0)
        trip(warden, TRIGGER_LEASE);
    if ((warden->plan->kill_file && thread_start(&thread, watch_kill_file, warden, &ignored) < 0) ||
        (warden->plan->lease && thread_start(&thread, watch_lease, warden, &ignored) < 0))
        trip(warden, TRIGGER_HELPER);
    watch_clocks(warden);
}

int warden_start(struct process *process, const struct plan *plan, struct kill_switch *kill_switch,
                 const struct marker *marker, struct error *err)
{
    *process = (struct process){.pidfd = -1};
    if (!plan->timeout && !plan->cpu_time && !plan->lease && !plan->kill_file)
        return 0;
    pid_t supervisor = getpid(), pid = fork();
    if (pid == 0)
        become_warden(&(struct warden){plan, kill_switch, marker, MARKER_NONE}, supervisor);
    if (pid > 0 && setpgid(pid, pid) == 0 && (process->pidfd = process_open(pid)) >= 0) {
        process->pid = pid;
        return 0;
    }
    error_set_errno(err, "start the process that keeps the time limits");
    if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    return -1;
}
