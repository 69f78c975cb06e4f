#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/paths.h"

#define HELPER_OUTPUT_MAX (256 * MIB)

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_signal(int pidfd, int signal_number)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal_number, NULL, 0);
}

/* Moves every descriptor above the targets first, so that placing one cannot overwrite another. */
static int place_descriptors(const struct process_spec *spec, int *link)
{
    int count = (int)spec->fd_count, moved[PROCESS_FDS_MAX];
    int raised = fcntl(*link, F_DUPFD_CLOEXEC, count);
    if (raised < 0)
        return -1;
    *link = raised;
    for (int i = 0; i < count; i++) {
        int fd = spec->fds[i] >= 0 ? spec->fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (fd < 0 || (moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, count)) < 0)
            return -1;
    }
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return -1;
    return close_range((unsigned)count, ~0u, CLOSE_RANGE_CLOEXEC);
}

/* The parent may have threads, so this makes only system calls. */
static _Noreturn void become_child(const struct process_spec *spec, int link)
{
    /* Had the parent died before the death signal was set, the link would now be hung up. */
    char go;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || read(link, &go, 1) != 1 ||
        wait_for(link, POLLRDHUP, 0))
        _exit(EXIT_REFUSED);
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    if ((!spec->own_session || setsid() >= 0) && sigprocmask(SIG_SETMASK, &none, NULL) == 0 &&
        place_descriptors(spec, &link) == 0 && chdir("/") == 0)
        execve(spec->path, spec->argv, spec->environment ? spec->environment : environ);
    int cause = errno;
    (void)write_full(link, &cause, sizeof cause);
    _exit(EXIT_REFUSED);
}

static int release_child(const struct process_spec *spec, pid_t pid, int link, struct error *err)
{
    if (spec->prepare && spec->prepare(pid, err) < 0)
        return -1;
    if (send(link, "", 1, MSG_NOSIGNAL) != 1)
        return fail_errno(err, "start %s", spec->path);
    int cause;
    if (read_full(link, &cause, sizeof cause) != sizeof cause)
        return 0;
    errno = cause;
    return fail_errno(err, "run %s", spec->path);
}

int process_spawn(const struct process_spec *spec, struct process *out, struct error *err)
{
    *out = (struct process){.pidfd = -1};
    if (spec->fd_count > PROCESS_FDS_MAX)
        return fail(err, "start %s: more than %d descriptors", spec->path, PROCESS_FDS_MAX);
    AUTO_CLOSE int link = -1, child_link = -1;
    if (message_pair(&link, &child_link) < 0)
        return fail_errno(err, "start %s", spec->path);
    /* clone rather than clone3, which container runtimes refuse. Its third argument is the same on
     * every architecture that scant runs on. */
    int pidfd = -1;
    long pid = syscall(SYS_clone, spec->namespaces | CLONE_PIDFD | SIGCHLD, NULL, &pidfd, NULL, 0);
    if (pid < 0)
        return fail_errno(err, "start %s", spec->path);
    if (pid == 0) {
        close(link);
        become_child(spec, child_link);
    }
    close_fd(&child_link);
    *out = (struct process){(pid_t)pid, pidfd};
    if (release_child(spec, out->pid, link, err) == 0)
        return 0;
    process_end(out);
    return -1;
}

int process_wait(struct process *process)
{
    AUTO_CLOSE int pidfd = take_fd(&process->pidfd);
    siginfo_t info = {0};
    if (pidfd < 0)
        return -1;
    while (waitid(PROCESS_BY_PIDFD, (id_t)pidfd, &info, WEXITED) < 0)
        if (errno != EINTR)
            return -1;
    return info.si_code == CLD_EXITED ? info.si_status : EXIT_SIGNAL_BASE + info.si_status;
}

bool process_is_dying(int pidfd)
{
    return syscall(SYS_process_mrelease, pidfd, 0) == 0 || errno == ESRCH || errno == EAGAIN;
}

int process_explain_death(int pidfd, const char *name, struct error *text)
{
    siginfo_t death = {0};
    waitid(PROCESS_BY_PIDFD, (id_t)pidfd, &death, WEXITED | WNOWAIT | WNOHANG);
    if (death.si_code == CLD_EXITED)
        error_set(text, "%s exited with status %d", name, death.si_status);
    else
        error_set(text, "%s died of SIG%s", name, sigabbrev_np(death.si_status));
    return death.si_code == CLD_EXITED ? death.si_status : -1;
}

void process_end(struct process *process)
{
    if (process->pidfd >= 0)
        process_signal(process->pidfd, SIGKILL);
    process_wait(process);
}

int process_describe(pid_t pid, struct process_facts *out, struct error *err)
{
    enum {
        NAME_FIELD = 2,
        STATE_FIELD = 3,
        PARENT_FIELD = 4,
        BIRTH_FIELD = 22
    };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    AUTO_BUFFER struct buffer line = {0};
    if (file_read(AT_FDCWD, path, 4096, &line, err) < 0)
        return -1;
    /* The name is in brackets, and may hold anything. */
    const char *name = strchr(buffer_text(&line), '('), *at = strrchr(buffer_text(&line), ')');
    if (name && at > name)
        snprintf(out->name, sizeof out->name, "%.*s", (int)(at - name - 1), name + 1);
    for (int field = NAME_FIELD + 1; name && at && (at = strchr(at + 1, ' ')); field++) {
        if (field == STATE_FIELD)
            out->is_suspended = at[1] == 'T';
        if (field == PARENT_FIELD)
            out->parent = (pid_t)strtol(at, NULL, 10);
        if (field == BIRTH_FIELD) {
            out->birth = strtoull(at, NULL, 10);
            return 0;
        }
    }
    return fail(err, "%s has no start time", path);
}

uint64_t process_cpu_time(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_read(clock) : 0;
}

static void collect(int fd, struct buffer *output)
{
    char chunk[16384];
    ssize_t got;
    while (!output->failed && (got = read_full(fd, chunk, sizeof chunk)) > 0) {
        buffer_add(output, chunk, (size_t)got);
        output->failed = output->failed || output->size > HELPER_OUTPUT_MAX;
    }
}

sigset_t process_put_off_stops(void)
{
    sigset_t stops;
    struct sigaction hang_up;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    return stops;
}

int process_run_helper(char *const *argv, struct buffer *output, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(argv[0], err);
    if (!path)
        return -1;
    int ends[2] = {-1, -1};
    if (output && pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "start %s", argv[0]);
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    int fds[] = {STDIN_FILENO, output ? writer : STDOUT_FILENO, STDERR_FILENO};
    struct process_spec spec = {.path = path, .argv = argv, .fds = fds, .fd_count = 3};
    struct process child;
    if (process_spawn(&spec, &child, err) < 0)
        return -1;
    close_fd(&writer);
    if (output)
        collect(reader, output);
    close_fd(&reader);
    int status = process_wait(&child);
    if (output && output->failed)
        return fail(err, "%s printed more than scant can hold", argv[0]);
    return status < 0 ? fail_errno(err, "wait for %s", argv[0]) : status;
}

int process_become_helper(char *const *argv, struct error *err)
{
    AUTO_FREE char *path = paths_libexec(argv[0], err);
    if (!path)
        return -1;
    execv(path, argv);
    return fail_errno(err, "run %s", path);
}

int process_spawn_shell(const char *line, const struct strings *variables, struct process *out,
                        struct error *err)
{
    AUTO_STRINGS struct strings environment = {0};
    for (char **variable = environ; *variable; variable++)
        strings_add(&environment, *variable);
    for (size_t i = 0; i < variables->count; i++)
        strings_set_variable(&environment, variables->items[i]);
    if (environment.failed || variables->failed)
        return fail_memory(err);
    struct process_spec spec = {.path = "/bin/sh",
                                .argv = (char *[]){"sh", "-c", (char *)line, NULL},
                                .environment = environment.items,
                                .fds = (int[]){-1, STDERR_FILENO, STDERR_FILENO},
                                .fd_count = 3};
    return process_spawn(&spec, out, err);
}
