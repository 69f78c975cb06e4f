/* A run whose lead is on this process's own streams. */
#include <unistd.h>

#include "base/fd.h"
#include "supervisor/seat.h"
#include "supervisor/server.h"
#include "supervisor/supervisor.h"
#include "terminal/stand_in.h"
#include "terminal/streams.h"

struct foreground {
    struct run *run;
    bool leaving;
};

static void tell(void *context, uint32_t type, const void *body, size_t size)
{
    struct run *run = ((struct foreground *)context)->run;
    if (type == GUEST_RESIZE && run->lead.seat)
        seat_resize(run->lead.seat, *(const struct guest_window *)body, false);
    else
        run_tell_command(run, &run->lead.command, type, body, size);
}

static void on_kill_keys(void *context)
{
    run_stop(((struct foreground *)context)->run, TRIGGER_KEYS, NULL);
}

static void on_leave_keys(void *context)
{
    ((struct foreground *)context)->leaving = true;
}

/* From here on it is a detached run like any other. */
static int leave(struct run *run, struct error *err)
{
    seat_leave(run->lead.seat);
    if (streams_stop(err) < 0 || run_log(run, "detach", NULL) < 0)
        return -1;
    say_hold(false);
    streams_say_left(run->record.id);
    say_hold(true);
    if (stand_in_release(err) < 0)
        return -1;
    server_offer_seat(run->server);
    run_unattended(run);
    return 0;
}

static void save_disk(struct run *run, int file)
{
    guest_save_disk(run->guest, file);
    while (!guest_disk_is_saved(run->guest) && !run_is_over(run))
        run_step(run, -1);
}

static int carry_out(struct foreground *foreground, int keep_disk, bool may_leave,
                     struct error *err)
{
    struct run *run = foreground->run;
    struct streams_terminal own = streams_describe();
    struct streams_handlers handlers = {foreground, tell, on_kill_keys,
                                        may_leave ? on_leave_keys : NULL};
    uint32_t flags = own.flags | (keep_disk >= 0 ? GUEST_EXEC_SYNC_DISK : 0);
    int connections[3] = {-1, -1, -1};
    if (may_leave ? seat_open(run, own.window, own.name, err) < 0 ||
                        seat_take(run->lead.seat, connections, err) < 0
                  : lead_start(run, flags, own.window, own.name, connections, err) < 0)
        return -1;
    if (streams_start(&run->loop, connections, flags, &handlers, err) < 0)
        return -1;
    while (!run_is_over(run) && !(run->lead.exited && streams_are_done())) {
        if (foreground->leaving)
            return leave(run, err);
        run_step(run, -1);
    }
    if (!run_is_over(run) && keep_disk >= 0 && run->status == 0)
        save_disk(run, keep_disk);
    return 0;
}

static bool is_all_terminal(void)
{
    return streams_describe().flags & GUEST_EXEC_TERMINAL_STDERR;
}

int supervisor_run(const struct plan *plan, const struct supervisor_options *options,
                   struct record *record, struct error *err)
{
    /* Nothing may be left going that would never end, or whose output would have nowhere to go. */
    bool may_leave = options->may_leave && (plan->timeout || plan->lease) && is_all_terminal();
    if (may_leave && stand_in_begin(err) < 0)
        return -1;
    struct foreground foreground = {run_open(plan, NULL, true, err)};
    struct run *run = foreground.run;
    if (!run)
        return -1;
    may_leave = may_leave && run->server && is_all_terminal();
    if (!run_is_over(run) && carry_out(&foreground, options->keep_disk, may_leave, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    run_end(run);
    if (streams_stop(err) < 0 && switch_trigger(&run->kill_switch) == TRIGGER_EXIT) {
        run->detail = *err;
        run->status = EXIT_REFUSED;
    }
    return run_close(run, record);
}
