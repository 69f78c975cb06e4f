#include "launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/memory.h"
#include "builtin.h"
#include "events.h"
#include "lister.h"
#include "watch_calls.h"

/* An ELF file's e_machine, or 0. It is at the same place in those of either class. */
static uint32_t machine_of(const char *path)
{
    Elf32_Ehdr header;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (read_full(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    return header.e_ident[EI_DATA] == ELFDATA2MSB ? be16toh(header.e_machine) : header.e_machine;
}

static void try_program(const char *path, const struct launch *launch, struct guest_exit *why)
{
    execve(path, launch->arguments, launch->variables);
    int cause = errno;
    bool exists = access(path, F_OK) == 0;
    if (!exists || why->status == EXIT_CANNOT_RUN)
        return;
    *why = (struct guest_exit){EXIT_CANNOT_RUN, (uint32_t)cause,
                               (cause == ENOENT ? GUEST_NO_INTERPRETER : 0) |
                                   machine_of(path) << GUEST_MACHINE_SHIFT};
}

/* Unlike execvp, this never hands a file to a shell. */
static struct guest_exit run_program(const struct launch *launch)
{
    struct guest_exit why = {EXIT_NOT_FOUND, ENOENT};
    const char *name = launch->arguments[0];
    if (strchr(name, '/')) {
        try_program(name, launch, &why);
        return why;
    }
    environ = launch->variables;
    const char *search = getenv("PATH");
    for (const char *at = search ? search : ""; *at && *name; at += strspn(at, ":")) {
        int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%.*s/%s", length, at, name) < (int)sizeof path)
            try_program(path, launch, &why);
        at += length;
    }
    return why;
}

static int become_user(const struct launch *launch, const int streams[3])
{
    const struct guest_user *user = &launch->request.user;
    sigset_t none;
    sigemptyset(&none);
    signal(SIGPIPE, SIG_DFL);
    umask(022);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0)
        return -1;
    /* The streams must be the user's, or opening /dev/stdout would fail. */
    for (int fd = 0; fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0 || fchown(fd, user->id, user->group) < 0)
            return -1;
    if ((launch->request.flags & GUEST_EXEC_TERMINAL) && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return -1;
    if ((launch->request.flags & GUEST_EXEC_NO_SET_ID) &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    /* libc's own would signal init's threads, which it believes this process to have. */
    if (syscall(SYS_setgroups, user->group_count, user->groups) < 0 ||
        syscall(SYS_setgid, user->group) < 0 || syscall(SYS_setuid, user->id) < 0)
        return -1;
    return 0;
}

static _Noreturn void become_command(const struct launch *launch, const int streams[3], int failure,
                                     int handover)
{
    struct guest_exit why;
    if ((handover >= 0 && calls_submit(handover) < 0) || become_user(launch, streams) < 0)
        why = (struct guest_exit){EXIT_CANNOT_RUN, (uint32_t)errno};
    else if (chdir(launch->folder) < 0)
        why = (struct guest_exit){EXIT_CANNOT_RUN, (uint32_t)errno, GUEST_NO_FOLDER};
    else if (launch->request.flags & GUEST_EXEC_BUILTIN)
        builtin_run(launch->arguments, launch->variables);
    else
        why = run_program(launch);
    (void)write_full(failure, &why, sizeof why);
    _exit((int)why.status);
}

static int open_pipe(int *reader, int *writer, int flags)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | flags) < 0)
        return -1;
    *reader = ends[0];
    *writer = ends[1];
    return 0;
}

static int open_terminal(const struct guest_exec *request, struct launched *out, int streams[3])
{
    struct winsize size = {request->window.rows, request->window.columns};
    out->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (out->terminal < 0 || unlockpt(out->terminal) < 0 ||
        ioctl(out->terminal, TIOCSWINSZ, &size) < 0)
        return -1;
    int count = request->flags & GUEST_EXEC_TERMINAL_STDERR ? 3 : 2;
    for (int fd = 0; fd < count; fd++) {
        streams[fd] = ioctl(out->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (streams[fd] < 0)
            return -1;
        if (fd != STDERR_FILENO && (out->ends[fd] = fcntl(out->terminal, F_DUPFD_CLOEXEC, 0)) < 0)
            return -1;
    }
    return 0;
}

static int open_streams(const struct guest_exec *request, struct launched *out, int streams[3])
{
    if (request->flags & GUEST_EXEC_TERMINAL) {
        if (open_terminal(request, out, streams) < 0)
            return -1;
    } else if (open_pipe(&streams[0], &out->ends[0], 0) < 0 ||
               open_pipe(&out->ends[1], &streams[1], 0) < 0) {
        return -1;
    }
    return streams[2] >= 0 ? 0 : open_pipe(&out->ends[2], &streams[2], 0);
}

int launch_command(const struct launch *launch, struct launched *out)
{
    *out = (struct launched){-1, {-1, -1, -1}, -1, -1};
    int streams[3] = {-1, -1, -1};
    AUTO_CLOSE int failure = -1, watcher = -1, handover = -1;
    /* A file tool is init's own code, and runs no program. */
    bool watched = events_are_on() && !(launch->request.flags & GUEST_EXEC_BUILTIN);
    struct clone_args how = {.exit_signal = SIGCHLD};
    if (launch->cgroup >= 0) {
        how.flags = CLONE_INTO_CGROUP;
        how.cgroup = (unsigned)launch->cgroup;
    }
    if (open_streams(&launch->request, out, streams) == 0 &&
        open_pipe(&out->failure, &failure, O_NONBLOCK) == 0 &&
        (!watched || open_pipe(&watcher, &handover, 0) == 0)) {
        lister_hold();
        out->pid = (pid_t)syscall(SYS_clone3, &how, sizeof how);
        lister_release();
    }
    if (out->pid == 0)
        become_command(launch, streams, failure, handover);
    close_fd(&handover);
    if (watched && out->pid > 0)
        calls_adopt(out->pid, watcher);
    for (int fd = 0; fd < 3; fd++)
        close_fd(&streams[fd]);
    return out->pid < 0 ? -1 : 0;
}
