/* What a guest's processes say, and what their deaths mean. None of it is trusted. */
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "engine/internal.h"

#define EVENTS_PER_TURN 256
#define LOG_PIPE_SIZE 65536

bool guest_stop(const struct guest *guest, enum trigger trigger, const char *detail)
{
    return guest->listener->stop(guest->listener->context, trigger, detail);
}

static void show_line(const char *line)
{
    say("guest: %s", line);
}

static void hear_log(struct guest *guest)
{
    static char data[LOG_PIPE_SIZE];
    ssize_t got = read(guest->log.fd, data, sizeof data);
    if (got > 0)
        console_feed(&guest->console, data, (size_t)got);
    else if (got == 0)
        loop_watch(guest->listener->loop, &guest->log, 0);
}

/* Once the guest is up, untrusted code may have run, and the VMM's word counts for nothing. */
static void lose_template(struct guest *guest, bool is_hosts_fault, const char *why)
{
    struct cached_template *cached = &guest->cached;
    if (guest->is_up || cached->fd < 0)
        return;
    saved_link_release(&guest->chain);
    template_reject(cached, is_hosts_fault, why);
    say("the template failed: %s", cached->why.text);
    guest->listener->lost_template(guest->listener->context, cached->why.text);
}

void guest_fail_boot(struct guest *guest, const char *why)
{
    struct error text;
    error_set(&text,
              "%s. `scant doctor --full` tries this host, and prints what a bug report needs", why);
    if (!guest_stop(guest, TRIGGER_FAILURE, text.text))
        return;
    if (!guest->console.show)
        console_recall(&guest->console, show_line);
    lose_template(guest, true, "the guest did not resume");
}

/* `why` is the VMM's word, or "" if the guest stopped of its own accord. */
static void stopped(struct guest *guest, const char *why)
{
    struct error text;
    hear_log(guest);
    const char *cause = guest->console.cause;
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
    if (!guest->is_up) {
        guest_fail_boot(guest, text.text);
        return;
    }
    if (!why[0] && !lacked_memory)
        error_append(&text, "--verbose shows its log");
    guest_stop(guest, TRIGGER_FAILURE, text.text);
}

static void handle(struct member *member, const struct vmm_event *event, struct message_fds *fds)
{
    struct guest *guest = member->guest;
    switch (event->type) {
    case VMM_FAILED:
        guest_stop(guest, TRIGGER_FAILURE, event->text);
        break;
    case VMM_FAULT:
        guest_stop(guest, TRIGGER_DEVICE, event->text);
        break;
    case VMM_DISK_FULL:
        guest_stop(guest, TRIGGER_DISK, event->text);
        break;
    case VMM_STOPPED:
        stopped(guest, event->text);
        break;
    case VMM_NOTICE:
        guest->listener->notice(guest->listener->context, event->kind, event->text);
        break;
    case VMM_RESUMED:
        guest->start = guest->start ? guest->start : GUEST_RESUMES;
        break;
    case VMM_BAD_TEMPLATE:
        if (!guest->start)
            error_set(&guest->why_cold, "%s", event->text);
        guest->start = guest->start ? guest->start : GUEST_BOOTS;
        lose_template(guest, strcmp(event->kind, VMM_HOSTS_FAULT) == 0, event->text);
        break;
    case VMM_SAVED:
    case VMM_NOT_SAVED:
        if (guest_is_saving(guest))
            chain_hear(guest, event, fds);
        else
            guest->disk_saved = true;
        break;
    default:
        /* A VMM that a guest has taken over must not name a process for the switch, nor its reason.
         */
        if (member != guest->members && guest->engine->ops->hear)
            guest->engine->ops->hear(guest, event, fds);
        else
            guest_stop(guest, TRIGGER_DEVICE, "the VMM sent a misshapen message");
    }
}

void guest_hear(struct guest *guest)
{
    for (struct member *member = guest->members; member < guest->members + guest->count; member++) {
        int more = member->control.fd >= 0;
        for (int turn = 0; (turn < EVENTS_PER_TURN || guest->ended) && more > 0; turn++) {
            AUTO_FDS struct message_fds fds = {0};
            struct vmm_event event;
            if ((more = vmm_next_event(member->control.fd, &event, &fds)) > 0)
                handle(member, &event, &fds);
        }
        if (more < 0)
            loop_watch(guest->listener->loop, &member->control, 0);
    }
}

void guest_on_events(struct watch *watch, uint32_t events)
{
    (void)events;
    guest_hear(CONTAINER_OF(watch, struct member, control)->guest);
}

void guest_on_death(struct watch *watch, uint32_t events)
{
    (void)events;
    const struct member *member = CONTAINER_OF(watch, struct member, death);
    struct guest *guest = member->guest;
    struct error how, text;
    loop_watch(guest->listener->loop, watch, 0);
    guest_hear(guest);
    int status = process_explain_death(watch->fd, member->name, &how);
    if (status < 0) {
        guest_stop(guest, TRIGGER_HELPER, how.text);
    } else if (status == 0 && member->is_machine) {
        stopped(guest, "");
    } else {
        hear_log(guest);
        const char *last = console_last(&guest->console);
        error_set(&text, "%s%s%s. `scant doctor` checks this host", how.text,
                  last[0] ? " after: " : "", last);
        guest_stop(guest, guest->is_up ? TRIGGER_HELPER : TRIGGER_FAILURE, text.text);
    }
}

static void on_log(struct watch *watch, uint32_t events)
{
    (void)events;
    struct guest *guest = CONTAINER_OF(watch, struct guest, log);
    hear_log(guest);
    if (guest->console.halted)
        stopped(guest, "");
}

int guest_listen_to_log(struct guest *guest, int fd, struct error *err)
{
    loop_drop(guest->listener->loop, &guest->log);
    guest->log = (struct watch){fd, on_log};
    guest->console.show = guest->plan->verbose ? show_line : NULL;
    if (set_nonblocking(fd) < 0 || loop_watch(guest->listener->loop, &guest->log, EPOLLIN) < 0)
        return fail_errno(err, "watch the guest's log");
    return 0;
}
