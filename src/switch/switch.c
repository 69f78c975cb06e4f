#include "switch/switch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/shared.h"

static struct kill_switch *_Atomic signalled_switch;

static const struct {
    int number;
    enum trigger trigger;
} signals[] = {{SIGINT, TRIGGER_SIGINT}, {SIGTERM, TRIGGER_SIGTERM}, {SIGHUP, TRIGGER_SIGHUP}};

int switch_open(struct kill_switch *kill_switch, int family_file, struct error *err)
{
    AUTO_CLOSE int file = family_file;
    void *state = mmap(NULL, sizeof *kill_switch->state, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (state == MAP_FAILED)
        return fail_errno(err, "set up the kill switch");
    *kill_switch = (struct kill_switch){state, shared_map(&file, sizeof(struct family), err)};
    kill_switch->family_file = take_fd(&file);
    if (kill_switch->family && family_file < 0)
        kill_switch->family->started = clock_now();
    return kill_switch->family ? 0 : -1;
}

void switch_close(struct kill_switch *kill_switch)
{
    if (signalled_switch == kill_switch)
        switch_catch_signals(NULL);
    if (!kill_switch->state)
        return;
    munmap(take_pointer(&kill_switch->state), sizeof *kill_switch->state);
    if (kill_switch->family)
        munmap(take_pointer(&kill_switch->family), sizeof *kill_switch->family);
    close_fd(&kill_switch->family_file);
}

enum trigger switch_trigger(const struct kill_switch *kill_switch)
{
    return kill_switch->state->trigger;
}

static void kill_all(const struct kill_switch *kill_switch)
{
    for (enum marker_role role = MARKER_DOOR; role <= MARKER_VM; role++)
        for (size_t i = 0; i < kill_switch->count; i++)
            if (kill_switch->held[i].role == role)
                process_signal(kill_switch->held[i].process.pidfd, SIGKILL);
}

int switch_hold(struct kill_switch *kill_switch, struct marker *marker, enum marker_role role,
                struct process *process, struct error *err)
{
    size_t index = 0;
    while (index < kill_switch->count && kill_switch->held[index].role)
        index++;
    if (index == MARKER_PROCESSES_MAX) {
        process_end(process);
        return fail(err, "a run may have at most %d helper processes", MARKER_PROCESSES_MAX);
    }
    kill_switch->held[index].process = (struct process){process->pid, take_fd(&process->pidfd)};
    kill_switch->held[index].role = role;
    kill_switch->state->counted[index].time = 0;
    kill_switch->state->counted[index].pid = role == MARKER_VM ? process->pid : 0;
    kill_switch->count = max_u64(kill_switch->count, index + 1);
    if (switch_trigger(kill_switch) != TRIGGER_NONE)
        kill_all(kill_switch);
    return marker_set_process(marker, index, role, process->pid, err) < 0 ? -1 : (int)index;
}

uint64_t switch_count_cpu(const struct kill_switch *kill_switch)
{
    for (size_t i = 0; i < MARKER_PROCESSES_MAX; i++) {
        pid_t pid = kill_switch->state->counted[i].pid;
        uint64_t before = kill_switch->state->counted[i].time,
                 used = pid ? process_cpu_time(pid) : 0;
        if (used > before &&
            atomic_compare_exchange_strong(&kill_switch->state->counted[i].time, &before, used))
            kill_switch->family->cpu_time += used - before;
    }
    return kill_switch->family->cpu_time;
}

/* For one that is dead. */
static void count_last(struct kill_switch *kill_switch, size_t index)
{
    if (kill_switch->state->counted[index].pid)
        switch_count_cpu(kill_switch);
    kill_switch->state->counted[index].pid = 0;
}

/* The marker goes on naming it until then, as one that is gone. */
void switch_release(struct kill_switch *kill_switch, size_t index)
{
    process_signal(kill_switch->held[index].process.pidfd, SIGKILL);
    wait_for(kill_switch->held[index].process.pidfd, POLLIN, -1);
    kill_switch->held[index].role = 0;
    count_last(kill_switch, index);
    process_end(&kill_switch->held[index].process);
}

bool switch_trip(struct kill_switch *kill_switch, enum trigger trigger, uint64_t time)
{
    enum trigger none = TRIGGER_NONE;
    bool first = atomic_compare_exchange_strong(&kill_switch->state->trigger, &none, trigger);
    if (first)
        kill_switch->state->time = time;
    kill_all(kill_switch);
    return first;
}

static uint64_t confirm_role(struct kill_switch *kill_switch, enum marker_role role)
{
    for (size_t i = 0; i < kill_switch->count; i++)
        if (kill_switch->held[i].role == role)
            wait_for(kill_switch->held[i].process.pidfd, POLLIN, -1);
    uint64_t now = clock_now(), tripped = kill_switch->state->time;
    return tripped && tripped < now ? now - tripped : 0;
}

void switch_confirm(struct kill_switch *kill_switch)
{
    kill_all(kill_switch);
    kill_switch->doors_dead = confirm_role(kill_switch, MARKER_DOOR);
    kill_switch->vm_dead = confirm_role(kill_switch, MARKER_VM);
    /* The count falls first, so that a signal's handler never sees a descriptor that is closed. */
    while (kill_switch->count > 0) {
        count_last(kill_switch, --kill_switch->count);
        if (kill_switch->held[kill_switch->count].role)
            process_wait(&kill_switch->held[kill_switch->count].process);
    }
}

static void on_signal(int number)
{
    int saved = errno;
    struct kill_switch *kill_switch = signalled_switch;
    /* If the supervisor is stuck after a trip, as on a hung file system, a later signal ends it. */
    uint64_t tripped = kill_switch ? kill_switch->state->time : 0;
    if (tripped && clock_now() - tripped > SECOND) {
        signal(number, SIG_DFL);
        raise(number);
    }
    for (size_t i = 0; kill_switch && i < ARRAY_SIZE(signals); i++)
        if (signals[i].number == number)
            switch_trip(kill_switch, signals[i].trigger, clock_now());
    errno = saved;
}

void switch_catch_signals(struct kill_switch *kill_switch)
{
    struct sigaction action = {.sa_handler = kill_switch ? on_signal : SIG_DFL,
                               .sa_flags = SA_RESTART};
    if (kill_switch)
        signalled_switch = kill_switch;
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        struct sigaction before;
        sigaction(signals[i].number, NULL, &before);
        if (signals[i].number != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(signals[i].number, &action, NULL);
    }
    signalled_switch = kill_switch;
}
