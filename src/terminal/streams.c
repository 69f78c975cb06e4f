#include "terminal/streams.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/thread.h"
#include "switch/marker.h"
#include "terminal/filter.h"
#include "terminal/keys.h"
#include "terminal/notice.h"

#define CHUNK 65536
#define TYPED_AHEAD_MAX (16 * MIB)
#define LAST_OUTPUT_PATIENCE (200 * MILLISECOND)
#define BACKGROUND_POLL (100 * MILLISECOND)

struct output {
    int fd, connection;
    bool filtered;
    struct filter filter;
    atomic_bool done;
    atomic_int failure;
};

/* Static, because a thread that is blocked on its reader is left behind until the process exits. */
static struct {
    struct loop *loop;
    struct streams_handlers handlers;
    struct watch news, signals;
    int input, stopping;
    struct output outputs[2];
    bool interactive, raw;
    struct termios usual_modes;
    struct keys keys; /* the input thread's */
    _Atomic enum keys_order order;
    atomic_bool stopped;
} streams;

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static struct guest_window current_window(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct guest_window){size.ws_row, size.ws_col};
}

struct streams_terminal streams_describe(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || is_in_background())
        return (struct streams_terminal){0, {24, 80}, GUEST_TERMINAL_NAME};
    const char *term = getenv("TERM");
    return (struct streams_terminal){
        GUEST_EXEC_TERMINAL | (isatty(STDERR_FILENO) ? GUEST_EXEC_TERMINAL_STDERR : 0),
        current_window(), term && strcmp(term, "dumb") == 0 ? "dumb" : GUEST_TERMINAL_NAME};
}

static int show(struct output *output, const char *data, size_t size)
{
    if (!output->filtered)
        return write_full(output->fd, data, size);
    AUTO_BUFFER struct buffer shown = {0}, answers = {0};
    output->filter.rows = current_window().rows;
    filter_feed(&output->filter, data, size, &shown, &answers);
    if (answers.size > 0 && streams.interactive)
        send(streams.input, answers.data, answers.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return write_full(output->fd, shown.data, shown.size);
}

static void *copy_output(void *argument)
{
    struct output *output = argument;
    char data[CHUNK];
    for (ssize_t got;
         (got = read(output->connection, data, sizeof data)) > 0 && !streams.stopped;) {
        if (show(output, data, (size_t)got) < 0) {
            output->failure = errno == EPIPE ? 0 : errno;
            break;
        }
    }
    /* If the reader has gone, the command now gets SIGPIPE, as it would outside. */
    close_fd(&output->connection);
    output->done = true;
    eventfd_write(streams.news.fd, 1);
    return NULL;
}

/* Returns false if nothing more is for the command. */
static bool take_keys(const char *data, size_t size, struct buffer *pending)
{
    size_t before = pending->size;
    enum keys_order order = keys_feed(&streams.keys, data, size, pending);
    if (before >= TYPED_AHEAD_MAX)
        buffer_resize(pending, before);
    if (order) {
        streams.order = order;
        eventfd_write(streams.news.fd, 1);
    }
    return order != KEYS_ORDER_LEAVE;
}

/* Returns false at the end of the input. */
static bool read_input(struct buffer *pending)
{
    char data[CHUNK];
    /* Reading would suspend the whole run, though the command may want no input. */
    if (is_in_background()) {
        clock_sleep(BACKGROUND_POLL);
        return true;
    }
    ssize_t got = read(STDIN_FILENO, data, sizeof data);
    if (got > 0 && streams.interactive)
        return take_keys(data, (size_t)got, pending) && !pending->failed;
    if (got > 0)
        buffer_add(pending, data, (size_t)got);
    return !pending->failed && (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)));
}

/* A terminal is read even while the guest takes nothing, so that the kill keys are always seen. */
static void *copy_input(void *argument)
{
    (void)argument;
    AUTO_BUFFER struct buffer pending = {0};
    for (bool open = true; open || pending.size > 0;) {
        bool reads = open && (pending.size == 0 || streams.interactive);
        struct pollfd waited[] = {{streams.stopping, POLLIN},
                                  {reads ? STDIN_FILENO : -1, POLLIN},
                                  {pending.size > 0 ? streams.input : -1, POLLOUT}};
        int ready = poll(waited, ARRAY_SIZE(waited), streams.keys.held ? KEYS_HOLD_MS : -1);
        if (ready < 0 || waited[0].revents)
            break;
        if (ready == 0)
            keys_release(&streams.keys, &pending);
        if (waited[1].revents)
            open = read_input(&pending);
        ssize_t put = pending.size == 0 ? 0
                                        : send(streams.input, pending.data, pending.size,
                                               MSG_DONTWAIT | MSG_NOSIGNAL);
        if (put < 0 && errno != EAGAIN && !streams.interactive)
            break;
        buffer_drop_front(&pending, put >= 0 ? (size_t)put : errno == EAGAIN ? 0 : pending.size);
    }
    shutdown(streams.input, SHUT_WR);
    return NULL;
}

static void on_news(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    if (streams.order == KEYS_ORDER_KILL)
        streams.handlers.kill_keys(streams.handlers.context);
    else if (streams.order == KEYS_ORDER_LEAVE)
        streams.handlers.leave_keys(streams.handlers.context);
}

static void enter_raw_mode(void)
{
    struct termios raw = streams.usual_modes;
    cfmakeraw(&raw);
    streams.raw = !is_in_background() && tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

static void leave_raw_mode(void)
{
    if (streams.raw && !is_in_background())
        tcsetattr(STDIN_FILENO, TCSANOW, &streams.usual_modes);
    streams.raw = false;
}

static void on_signals(struct watch *watch, uint32_t events)
{
    (void)events;
    for (struct signalfd_siginfo info; read(watch->fd, &info, sizeof info) == sizeof info;) {
        struct guest_window window = current_window();
        if (info.ssi_signo == SIGCONT && streams.interactive)
            enter_raw_mode();
        if (info.ssi_signo == SIGWINCH || info.ssi_signo == SIGCONT)
            streams.handlers.tell(streams.handlers.context, GUEST_RESIZE, &window, sizeof window);
        else
            streams.handlers.tell(streams.handlers.context, GUEST_SIGNAL, &info.ssi_signo,
                                  sizeof info.ssi_signo);
    }
}

static sigset_t forwarded_signals(void)
{
    static const int numbers[] = {SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGCONT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&set, numbers[i]);
    return set;
}

/* The threads take no signals, so that none of their calls is cut short. */
static int start_threads(struct error *err)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool started = thread_start(&thread, copy_output, &streams.outputs[0], err) == 0 &&
                   thread_start(&thread, copy_output, &streams.outputs[1], err) == 0 &&
                   thread_start(&thread, copy_input, NULL, err) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started ? 0 : -1;
}

int streams_start(struct loop *loop, int connections[3], uint32_t flags,
                  const struct streams_handlers *handlers, struct error *err)
{
    sigset_t forwarded = forwarded_signals();
    pthread_sigmask(SIG_BLOCK, &forwarded, NULL);
    streams.loop = loop;
    streams.handlers = *handlers;
    streams.input = take_fd(&connections[STDIN_FILENO]);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        streams.outputs[fd - 1] = (struct output){fd, take_fd(&connections[fd]), isatty(fd)};
    streams.keys = (struct keys){handlers->leave_keys != NULL};
    streams.news = (struct watch){eventfd(0, EFD_CLOEXEC), on_news};
    streams.signals =
        (struct watch){signalfd(-1, &forwarded, SFD_CLOEXEC | SFD_NONBLOCK), on_signals};
    streams.stopping = eventfd(0, EFD_CLOEXEC);
    if (streams.stopping < 0 || loop_watch(loop, &streams.news, EPOLLIN | EPOLLET) < 0 ||
        loop_watch(loop, &streams.signals, EPOLLIN) < 0)
        return fail_errno(err, "watch the command's streams");
    streams.interactive =
        (flags & GUEST_EXEC_TERMINAL) && tcgetattr(STDIN_FILENO, &streams.usual_modes) == 0;
    if (streams.interactive)
        enter_raw_mode();
    return start_threads(err);
}

bool streams_are_done(void)
{
    return streams.outputs[0].done && streams.outputs[1].done;
}

int streams_stop(struct error *err)
{
    if (!streams.loop)
        return 0;
    for (uint64_t end = clock_now() + LAST_OUTPUT_PATIENCE;
         !streams_are_done() && clock_now() < end;)
        clock_sleep(MILLISECOND);
    streams.stopped = true;
    notice_stop();
    eventfd_write(streams.stopping, 1);
    loop_watch(streams.loop, &streams.news, 0);
    loop_drop(streams.loop, &streams.signals);
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(streams.outputs); i++) {
        const struct output *output = &streams.outputs[i];
        AUTO_BUFFER struct buffer restoring = {0};
        filter_restore(&output->filter, &restoring);
        if (restoring.size > 0 && wait_for(output->fd, POLLOUT, 100))
            (void)write_full(output->fd, restoring.data, restoring.size);
        if ((errno = output->failure))
            result = fail_errno(err, "write the command's %s", i ? "stderr" : "stdout");
    }
    leave_raw_mode();
    streams.loop = NULL;
    return result;
}

void streams_say_left(const char *id)
{
    (void)write_full(STDERR_FILENO, "\n", 1);
    say("run %.*s goes on. To come back: scant attach %.*s", MARKER_SHORT_ID, id, MARKER_SHORT_ID,
        id);
}
