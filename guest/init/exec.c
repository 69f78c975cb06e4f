#include "exec.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "channel.h"
#include "events.h"
#include "late.h"
#include "launch.h"
#include "pump.h"
#include "shares.h"
#include "system.h"
#include "watch.h"
#include "watch_waits.h"

struct stream {
    struct pump pump;
    int connection; /* the host's, while it waits for the command */
    int spare;      /* the command's output again, for what comes after its end; or -1 */
    bool attached;
    struct exec *exec;
};

struct exec {
    struct exec *next;
    uint32_t id, flags, user;
    enum {
        AWAITED,
        RUNNING,
        LINGERING, /* it has ended with `outcome`, and an audit waits for what it has left */
        EXITED
    } state;
    bool is_orphan; /* the host that started it is not this one, and hears nothing of it */
    struct launched child;
    struct guest_exit outcome;
    struct waits waits;
    struct stream streams[3];
    char cgroup[48]; /* "" if it has none */
};

static struct loop *exec_loop;
static struct watch children;
static struct exec *execs;

static struct exec *find(uint32_t id)
{
    struct exec *exec = execs;
    while (exec && exec->id != id)
        exec = exec->next;
    return exec;
}

static struct exec *find_or_add(uint32_t id)
{
    struct exec *exec = find(id);
    if (exec || !(exec = calloc(1, sizeof *exec)))
        return exec;
    *exec = (struct exec){.next = execs, .id = id, .child = {-1, {-1, -1, -1}, -1, -1}};
    for (int i = 0; i < 3; i++)
        exec->streams[i] = (struct stream){.connection = -1, .spare = -1, .exec = exec};
    return execs = exec;
}

/* A cgroup can be removed only once all that the command left running has ended too. */
static bool is_finished(const struct exec *exec)
{
    for (int i = 0; i < 3; i++)
        if (!exec->streams[i].attached || pump_is_running(&exec->streams[i].pump))
            return false;
    return exec->state == EXITED && (!exec->cgroup[0] || rmdir(exec->cgroup) == 0);
}

static void forget_finished(void)
{
    for (struct exec **link = &execs; *link;) {
        struct exec *exec = *link;
        if (is_finished(exec)) {
            *link = exec->next;
            close_fd(&exec->child.terminal);
            free(exec);
        } else {
            link = &exec->next;
        }
    }
}

static void disown_all(void)
{
    for (struct exec *exec = execs; exec; exec = exec->next) {
        exec->is_orphan = true;
        exec->flags &= ~(uint32_t)GUEST_EXEC_LAST;
    }
}

/* Callers may still hold the command, so it is forgotten later, from the loop. */
static void on_pump_done(struct pump *pump)
{
    struct stream *stream = CONTAINER_OF(pump, struct stream, pump);
    const struct exec *exec = stream->exec;
    if (stream->spare >= 0 && channel_is_lost())
        disown_all();
    if (stream->spare >= 0 && (exec->is_orphan || exec->state == EXITED) &&
        !(exec->flags & GUEST_EXEC_LAST))
        late_adopt(exec_loop, take_fd(&stream->spare), exec->id, exec->user);
    close_fd(&stream->spare);
    raise(SIGCHLD);
}

/* Starts what can be started of a command's streams, and winds them up once it has exited. */
static void update_streams(struct exec *exec)
{
    for (int i = 0; i < 3 && exec->state != AWAITED; i++) {
        struct stream *stream = &exec->streams[i];
        if (stream->connection >= 0 && exec->child.ends[i] >= 0) {
            int outer = take_fd(&stream->connection), inner = take_fd(&exec->child.ends[i]);
            if (i != STDIN_FILENO)
                stream->spare = fcntl(inner, F_DUPFD_CLOEXEC, 0);
            if (pump_start(&stream->pump, exec_loop, i == STDIN_FILENO ? outer : inner,
                           i == STDIN_FILENO ? inner : outer, on_pump_done) < 0)
                close_fd(&stream->spare);
        }
        close_fd(&stream->connection);
        if (exec->state == EXITED && i == STDIN_FILENO)
            pump_stop(&stream->pump);
        else if (exec->state == EXITED)
            pump_drain(&stream->pump);
    }
}

/* What a process has written through a shared mapping is complete only once it is dead. */
static void end_everything(uint32_t flags)
{
    do
        kill(-1, SIGKILL);
    while (wait(NULL) > 0);
    shares_sync();
    if (flags & GUEST_EXEC_SYNC_DISK)
        sync();
}

static void report_exit(struct exec *exec, struct guest_exit outcome)
{
    exec->state = EXITED;
    close_fd(&exec->child.failure);
    if (outcome.status != 0 && !outcome.start_errno)
        outcome.flags |= system_shortages();
    if ((exec->flags & GUEST_EXEC_LAST) && channel_is_lost())
        disown_all();
    if (exec->flags & GUEST_EXEC_LAST)
        end_everything(exec->flags);
    watch_catch_up();
    update_streams(exec);
    if (!exec->is_orphan)
        channel_send(GUEST_EXITED, exec->id, &outcome, sizeof outcome);
}

static void on_children(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    while (read(watch->fd, &info, sizeof info) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct exec *exec = execs;
        while (exec && !(exec->state == RUNNING && exec->child.pid == pid))
            exec = exec->next;
        if (!exec)
            continue;
        struct guest_exit outcome;
        if (read(exec->child.failure, &outcome, sizeof outcome) != sizeof outcome)
            outcome = (struct guest_exit){WIFEXITED(status) ? WEXITSTATUS(status)
                                                            : EXIT_SIGNAL_BASE + WTERMSIG(status)};
        exec->outcome = outcome;
        exec->state = LINGERING;
        if (!waits_are_on() || !waits_linger(&exec->waits, exec->cgroup))
            report_exit(exec, outcome);
    }
    forget_finished();
}

void exec_tick(void)
{
    for (struct exec *exec = execs; exec && waits_are_on(); exec = exec->next) {
        if (exec->state == RUNNING || exec->state == LINGERING)
            waits_skip_sleep(&exec->waits, exec->cgroup);
        if (exec->state == LINGERING && !waits_linger(&exec->waits, exec->cgroup)) {
            exec_cancel(exec->id);
            report_exit(exec, exec->outcome);
        }
    }
}

int exec_open(struct loop *loop, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    exec_loop = loop;
    children = (struct watch){signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), on_children};
    if (children.fd < 0 || loop_watch(loop, &children, EPOLLIN) < 0)
        return fail_errno(err, "watch for children");
    return 0;
}

/* Points `launch` into the frame's body. Returns the array behind its two lists, to free. */
static char **parse_request(struct launch *launch, char *body, size_t size)
{
    if (size <= sizeof launch->request || body[size - 1] != '\0')
        return NULL;
    memcpy(&launch->request, body, sizeof launch->request);
    size_t arguments = launch->request.argument_count;
    size_t count = arguments + 1 + launch->request.variable_count;
    AUTO_FREE char **words = arguments > 0 ? calloc(count + 1, sizeof *words) : NULL;
    char *at = body + sizeof launch->request;
    launch->folder = at;
    for (size_t i = 0; words && i < count; i++) {
        if (i == arguments)
            continue;
        at += strlen(at) + 1;
        if (at >= body + size)
            return NULL;
        words[i] = at;
    }
    launch->arguments = words;
    launch->variables = words ? words + arguments + 1 : NULL;
    return take_pointer(&words);
}

static int open_cgroup(struct exec *exec)
{
    snprintf(exec->cgroup, sizeof exec->cgroup, SYSTEM_CGROUPS "/%u", exec->id);
    if (mkdir(exec->cgroup, 0755) == 0)
        return open(exec->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    exec->cgroup[0] = '\0';
    return -1;
}

static void extend_path(char **variables, struct buffer *search)
{
    while (*variables && !text_starts_with(*variables, "PATH="))
        variables++;
    if (*variables)
        buffer_printf(search, "%s:" GUEST_MISSING_FOLDER, *variables);
    if (search->data)
        *variables = search->data;
}

int exec_start(uint32_t id, char *body, size_t size, struct error *err)
{
    struct launch launch = {.cgroup = -1};
    AUTO_FREE char **words = parse_request(&launch, body, size);
    struct exec *exec = words ? find_or_add(id) : NULL;
    if (!exec)
        return fail(err, "a command could not be read or stored");
    AUTO_BUFFER struct buffer search = {0};
    if (events_are_on())
        extend_path(launch.variables, &search);
    exec->flags = launch.request.flags;
    exec->user = launch.request.user.id;
    /* The last command needs no cgroup: its end takes every process with it. */
    bool last = (exec->flags & GUEST_EXEC_LAST) && !waits_are_on();
    AUTO_CLOSE int cgroup = launch.cgroup = last ? -1 : open_cgroup(exec);
    if ((last || cgroup >= 0) && launch_command(&launch, &exec->child) == 0) {
        exec->state = RUNNING;
        update_streams(exec);
    } else {
        report_exit(exec, (struct guest_exit){EXIT_CANNOT_RUN, (uint32_t)errno});
    }
    return 0;
}

void exec_attach(uint32_t id, int stream, int connection)
{
    struct exec *exec = find_or_add(id);
    if (!exec || exec->streams[stream].attached) {
        close(connection);
        return;
    }
    exec->streams[stream].attached = true;
    exec->streams[stream].connection = connection;
    update_streams(exec);
    forget_finished();
}

void exec_orphan_all(void)
{
    disown_all();
    for (struct exec *exec = execs; exec; exec = exec->next) {
        exec->state = exec->state == AWAITED ? EXITED : exec->state;
        for (int i = 0; i < 3; i++) {
            struct stream *stream = &exec->streams[i];
            stream->attached = true;
            close_fd(&stream->connection);
            pump_stop(&stream->pump);
            if (i != STDIN_FILENO && exec->child.ends[i] >= 0)
                late_adopt(exec_loop, take_fd(&exec->child.ends[i]), exec->id, exec->user);
            close_fd(&exec->child.ends[i]);
        }
    }
}

void exec_resize(uint32_t id, const struct guest_window *window)
{
    const struct exec *exec = find(id);
    struct winsize size = {window->rows, window->columns};
    if (exec && exec->child.terminal >= 0)
        ioctl(exec->child.terminal, TIOCSWINSZ, &size);
}

void exec_signal(uint32_t id, int signal_number)
{
    const struct exec *exec = find(id);
    /* A child that has only just started has no process group of its own yet. */
    if (exec && exec->state == RUNNING && kill(-exec->child.pid, signal_number) < 0)
        kill(exec->child.pid, signal_number);
}

void exec_cancel(uint32_t id)
{
    const struct exec *exec = find(id);
    if (!exec)
        return;
    char path[sizeof exec->cgroup + 16];
    snprintf(path, sizeof path, "%s/cgroup.kill", exec->cgroup);
    AUTO_CLOSE int switch_file = exec->cgroup[0] ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    if (switch_file < 0 || write_full(switch_file, "1", 1) < 0)
        exec_signal(id, SIGKILL);
}
