/* What happens to a run while it lives: deaths, and words from the VMM and from init. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/stage.h"
#include "supervisor/internal.h"
#include "switch/warden.h"

#define EVENTS_PER_TURN 256
#define CONSOLE_PIPE_SIZE 65536
#define LIBVIRT_PATIENCE_MS 10000

bool run_is_over(const struct run *run)
{
    return switch_trigger(&run->kill_switch) != TRIGGER_NONE;
}

void run_check_requests(struct run *run)
{
    struct marker_content content;
    struct error ignored;
    if (marker_read(&run->marker, &content, &ignored) == 0 && content.stop.time)
        switch_trip(&run->kill_switch, trigger_named(content.stop.reason, TRIGGER_KILL),
                    content.stop.time);
}

void run_stop(struct run *run, enum trigger trigger, const char *detail)
{
    /* A kill from outside shows here first as something else: a death, a failure, or an end. */
    if (trigger == TRIGGER_EXIT || trigger == TRIGGER_FAILURE || trigger == TRIGGER_HELPER)
        run_check_requests(run);
    if (switch_trip(&run->kill_switch, trigger, clock_now()) && detail)
        error_set(&run->detail, "%s", detail);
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
}

void run_show_console_line(const char *line)
{
    say("guest: %s", line);
}

static void hear_console(struct run *run)
{
    static char data[CONSOLE_PIPE_SIZE];
    ssize_t got = read(run->guest.console, data, sizeof data);
    if (got > 0)
        console_feed(&run->console, data, (size_t)got);
    else if (got == 0)
        loop_watch(&run->loop, &run->console_watch.watch, 0);
}

/* `why` is the VMM's word, or "" if the guest stopped of its own accord. */
static void guest_stopped(struct run *run, const char *why)
{
    struct error text;
    hear_console(run);
    const char *cause = run->console.cause;
    bool lacked_memory = !why[0] && strstr(cause, "memory");
    if (why[0])
        error_set(&text, "the guest stopped: %s. Try --engine qemu", why);
    else if (lacked_memory)
        error_set(&text,
                  "the guest ran out of memory and stopped (guest-reported: %s). Raise "
                  "--memory",
                  cause);
    else if (cause[0])
        error_set(&text, "the guest stopped (guest-reported: %s)", cause);
    else
        error_set(&text, "the guest shut itself down before the command ended");
    if (!run->agent.connected) {
        boot_fail(run, text.text);
        return;
    }
    if (!why[0] && !lacked_memory)
        error_append(&text, "--verbose shows its log");
    run_stop(run, TRIGGER_FAILURE, text.text);
}

static void adopt_qemu(struct run *run);

static void handle_event(struct run *run, const struct vmm_event *event)
{
    switch (event->type) {
    case VMM_FAILED:
        run_stop(run, TRIGGER_FAILURE, event->text);
        break;
    case VMM_STOPPED:
        guest_stopped(run, event->text);
        break;
    case VMM_NOTICE:
        if (strcmp(event->kind, STAGE_NOTICE_READ) == 0) {
            watching_note_read(run, event->text);
        } else if (run->has_workspace &&
                   workspace_notice(&run->workspace, run->plan, event->kind, event->text)) {
            struct error text;
            error_set(&text, "the stage: %s", event->text);
            run_stop(run, TRIGGER_STAGE, text.text);
        }
        break;
    case VMM_BAD_TEMPLATE:
        boot_lose_template(run, strcmp(event->kind, VMM_HOSTS_FAULT) == 0, event->text);
        break;
    case VMM_SAVED:
        run->disk_saved = true;
        break;
    case VMM_QEMU_STARTED:
        adopt_qemu(run);
        break;
    case VMM_DOMAIN_ENDED:
        run_stop(run, trigger_named(event->kind, TRIGGER_HELPER),
                 event->text[0] ? event->text : NULL);
        break;
    default:
        run_stop(run, strcmp(event->kind, "disk") == 0 ? TRIGGER_DISK : TRIGGER_DEVICE,
                 event->text);
    }
}

void run_hear_guest(struct run *run)
{
    for (size_t i = 0; i < run->guest.count; i++) {
        struct vmm_event event;
        int more = 1;
        for (int turn = 0; (turn < EVENTS_PER_TURN || run->ended) && more > 0; turn++)
            if ((more = guest_next_event(&run->guest, i, &event)) > 0)
                handle_event(run, &event);
        if (more < 0)
            loop_watch(&run->loop, &run->events[i].watch, 0);
    }
}

static struct run *run_of(struct watch *watch)
{
    return CONTAINER_OF(watch, struct run_watch, watch)->run;
}

static void on_events(struct watch *watch, uint32_t events)
{
    (void)events;
    run_hear_guest(run_of(watch));
}

static void on_console(struct watch *watch, uint32_t events)
{
    (void)events;
    struct run *run = run_of(watch);
    hear_console(run);
    if (run->console.halted)
        guest_stopped(run, "");
}

static void on_death(struct watch *watch, uint32_t events)
{
    (void)events;
    struct run *run = run_of(watch);
    loop_watch(&run->loop, watch, 0);
    run_hear_guest(run);
    siginfo_t death = {0};
    waitid(P_PIDFD, (id_t)watch->fd, &death, WEXITED | WNOWAIT | WNOHANG);
    bool is_qemu = !run->guest.managed && run->guest.count > GUEST_QEMU &&
                   death.si_pid == run->guest.processes[GUEST_QEMU].pid;
    const char *name = guest_process_name(&run->guest, death.si_pid);
    if (!name)
        name = death.si_pid == run->warden.pid ? "the warden" : "a door";
    struct error text;
    if (death.si_code != CLD_EXITED) {
        error_set(&text, "%s died of SIG%s", name, sigabbrev_np(death.si_status));
        run_stop(run, TRIGGER_HELPER, text.text);
    } else if (is_qemu && death.si_status == 0) {
        guest_stopped(run, "");
    } else {
        hear_console(run);
        const char *last = console_last(&run->console);
        error_set(&text, "%s exited with status %d%s%s. `scant doctor` checks this host", name,
                  death.si_status, last[0] ? " after: " : "", last);
        run_stop(run, run->agent.connected ? TRIGGER_HELPER : TRIGGER_FAILURE, text.text);
    }
}

/* Only libvirt knows how its child ended. Its client says so and exits, which trips the switch. The
 * guest is dead meanwhile, and any other trip ends the wait, since it kills that client. */
static void on_death_under_libvirt(struct watch *watch, uint32_t events)
{
    (void)events;
    struct run *run = run_of(watch);
    loop_watch(&run->loop, watch, 0);
    if (!run_is_over(run) &&
        !wait_for(run->guest.controls[GUEST_LIBVIRT], POLLIN, LIBVIRT_PATIENCE_MS))
        run_stop(run, TRIGGER_HELPER, "QEMU died, and libvirt did not say why");
    run_hear_guest(run);
}

static int watch(struct run *run, struct run_watch *slot, int fd,
                 void (*ready)(struct watch *, uint32_t), struct error *err)
{
    *slot = (struct run_watch){{fd, ready}, run};
    if (fd >= 0 && loop_watch(&run->loop, &slot->watch, EPOLLIN) < 0)
        return fail_errno(err, "watch a helper process");
    return 0;
}

int run_hold(struct run *run, enum marker_role role, struct process *process, struct error *err)
{
    size_t index = run->kill_switch.count;
    int pidfd = process->pidfd;
    bool is_child = process != &run->guest.qemu;
    if (switch_hold(&run->kill_switch, &run->marker, role, process, err) < 0)
        return -1;
    return watch(run, &run->deaths[index], pidfd, is_child ? on_death : on_death_under_libvirt,
                 err);
}

int run_watch_guest(struct run *run, struct error *err)
{
    run->console.show = run->plan->verbose ? run_show_console_line : NULL;
    for (size_t i = 0; i < run->guest.count; i++)
        if (watch(run, &run->events[i], run->guest.controls[i], on_events, err) < 0)
            return -1;
    if (watch(run, &run->deaths[MARKER_PROCESSES_MAX], run->warden.pidfd, on_death, err) < 0)
        return -1;
    return watch(run, &run->console_watch, run->guest.console, on_console, err);
}

/* A warden knows only the processes that the switch held when it was forked, so a new one takes
 * over. No guest code has run yet. */
static int hold_qemu(struct run *run, struct error *err)
{
    struct run_watch *wardens = &run->deaths[MARKER_PROCESSES_MAX];
    if (run_hold(run, MARKER_VM, &run->guest.qemu, err) < 0)
        return -1;
    loop_watch(&run->loop, &wardens->watch, 0);
    loop_watch(&run->loop, &run->console_watch.watch, 0);
    process_end(&run->warden);
    if (warden_start(&run->warden, run->plan, run->started, &run->kill_switch, &run->marker, err) <
            0 ||
        watch(run, wardens, run->warden.pidfd, on_death, err) < 0 ||
        watch(run, &run->console_watch, run->guest.console, on_console, err) < 0)
        return -1;
    run_check_requests(run);
    return run_is_over(run) ? 0 : guest_resume(&run->guest, err);
}

static void adopt_qemu(struct run *run)
{
    struct error err;
    if (run->ended) {
        process_signal(run->guest.qemu.pidfd, SIGKILL);
        wait_for(run->guest.qemu.pidfd, POLLIN, -1);
        close_fd(&run->guest.qemu.pidfd);
    } else if (hold_qemu(run, &err) < 0) {
        run_stop(run, TRIGGER_FAILURE, err.text);
    }
}

static void on_ready(struct agent *agent)
{
    struct run *run = CONTAINER_OF(agent, struct run, agent);
    struct guest_setup setup = {
        .time = clock_read(CLOCK_REALTIME),
        .flags = (run->has_workspace ? GUEST_HAS_WORKSPACE : 0) |
                 (run->plan->read_only ? GUEST_WORKSPACE_READ_ONLY : 0),
    };
    if (getrandom(setup.seed, sizeof setup.seed, 0) != sizeof setup.seed)
        run_stop(run, TRIGGER_FAILURE, "the host gave no random bytes for the guest");
    agent_send(agent, GUEST_SETUP, 0, &setup, sizeof setup);
}

static void on_frame(struct agent *agent, const struct guest_frame *frame, const char *body)
{
    struct run *run = CONTAINER_OF(agent, struct run, agent);
    size_t first_text = strlen(body);
    struct guest_exit how;
    struct error text;
    if (frame->type == GUEST_EXITED && frame->size == sizeof how) {
        memcpy(&how, body, sizeof how);
        run_command_exited(run, frame->id, &how);
    } else if (frame->type == GUEST_REPORT && first_text < frame->size) {
        doors_guest_report(run->doors, body, body + first_text + 1);
    } else if (frame->type == GUEST_EVENTS) {
        if (!watching_hear(run, body, frame->size))
            run_stop(run, TRIGGER_DEVICE, "the guest reported an event that cannot be");
    } else if (frame->type == GUEST_SYNCED) {
        if (run->synced)
            run->synced(run, frame->id);
    } else if (frame->type == GUEST_FAILED) {
        error_set(&text, "the guest could not be set up (guest-reported: %s)", body);
        run_stop(run, TRIGGER_FAILURE, text.text);
    } else {
        run_stop(run, TRIGGER_DEVICE, "the guest sent a misshapen frame on the agent channel");
    }
}

static void on_broken(struct agent *agent, const char *why)
{
    run_stop(CONTAINER_OF(agent, struct run, agent), TRIGGER_DEVICE, why);
}

const struct agent_handlers run_agent_handlers = {on_ready, on_frame, on_broken};
