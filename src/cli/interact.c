#include "cli/interact.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/process.h"
#include "record/record.h"
#include "switch/switch.h"
#include "terminal/notice.h"
#include "terminal/streams.h"

struct session {
    struct scant_vm *vm;
    struct scant_process *process;
    struct loop loop;
    struct watch end, signals;
    bool ended;
    struct interaction how;
};

static void tell(void *context, uint32_t type, const void *body, size_t size)
{
    (void)size;
    const struct session *session = context;
    const struct guest_window *window = body;
    if (type == GUEST_RESIZE)
        scant_resize(session->process, window->rows, window->columns);
    else
        scant_signal(session->process, (int)*(const uint32_t *)body);
}

static void on_kill_keys(void *context)
{
    struct session *session = context;
    struct error ignored;
    session->how.killed = true;
    switch_trip_run(scant_id(session->vm), TRIGGER_KEYS, &ignored);
}

static void on_leave_keys(void *context)
{
    ((struct session *)context)->how.left = true;
}

static void on_end(struct watch *watch, uint32_t events)
{
    (void)events;
    struct session *session = CONTAINER_OF(watch, struct session, end);
    session->ended = true;
    loop_watch(&session->loop, watch, 0);
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) == sizeof info)
        CONTAINER_OF(watch, struct session, signals)->how.signal_number = (int)info.ssi_signo;
}

/* They are caught only so that the terminal is put back. Any death of scant has the same effect on
 * the command. */
static int catch_signals(void)
{
    sigset_t set = process_put_off_stops();
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int relay(struct session *session, uint32_t flags, bool may_leave, struct error *err)
{
    int connections[3];
    for (int fd = 0; fd < 3; fd++)
        connections[fd] = scant_take_stream(session->process, fd);
    session->end = (struct watch){scant_process_fd(session->process), on_end};
    session->signals = (struct watch){catch_signals(), on_signal};
    if (loop_open(&session->loop, err) < 0)
        return -1;
    if (loop_watch(&session->loop, &session->end, EPOLLIN) < 0 ||
        loop_watch(&session->loop, &session->signals, EPOLLIN) < 0)
        return fail_errno(err, "watch the command");
    struct streams_handlers handlers = {session, tell, on_kill_keys,
                                        may_leave ? on_leave_keys : NULL};
    int result = streams_start(&session->loop, connections, flags, &handlers, err);
    AUTO_RECORD struct record record = RECORD_NONE;
    if (result == 0 && isatty(STDERR_FILENO) &&
        record_open(&record, scant_id(session->vm), err) == 0)
        notice_start(&record);
    while (result == 0 && !session->how.signal_number && !session->how.killed &&
           !session->how.left && !(session->ended && streams_are_done()))
        if (loop_step(&session->loop, -1) < 0)
            result = fail_errno(err, "wait for the command");
    if (session->how.signal_number || session->how.left)
        scant_cancel(session->process);
    return streams_stop(err) < 0 ? -1 : result;
}

int interact(struct scant_vm *vm, struct scant_process *process, uint32_t flags, bool may_leave,
             struct interaction *how, struct error *err)
{
    static struct session session; /* as the streams are, which point into it */
    session = (struct session){vm, process};
    int result = relay(&session, flags, may_leave, err);
    *how = session.how;
    return result;
}
