#include "terminal/stand_in.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

#define RELEASE_SIGNAL SIGRTMIN

static pid_t stand_in;

static _Noreturn void stand_in_for(pid_t child, const sigset_t *awaited)
{
    for (;;) {
        siginfo_t info;
        int status, number = sigwaitinfo(awaited, &info);
        if (number == RELEASE_SIGNAL && info.si_pid == child)
            _exit(0);
        if (number == SIGCHLD && waitpid(child, &status, WNOHANG) == child)
            _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status));
        /* The terminal signals both of us, but tells only a session's leader that it has hung up.
         */
        if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP))
            kill(child, number);
    }
}

int stand_in_begin(struct error *err)
{
    sigset_t awaited, before;
    sigfillset(&awaited);
    /* These suspend the stand-in too, which is how the shell learns of it. */
    sigdelset(&awaited, SIGTSTP);
    sigdelset(&awaited, SIGTTIN);
    sigdelset(&awaited, SIGTTOU);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    stand_in = getpid();
    pid_t child = fork();
    if (child > 0)
        stand_in_for(child, &awaited);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (child < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(err, "start the supervisor");
    if (getppid() != stand_in)
        raise(SIGKILL);
    return 0;
}

int stand_in_release(struct error *err)
{
    if (setsid() < 0 || chdir("/") < 0 || prctl(PR_SET_PDEATHSIG, 0) < 0)
        return fail_errno(err, "leave the terminal");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        silence_fd(fd);
    if (getppid() == stand_in)
        kill(stand_in, RELEASE_SIGNAL);
    return 0;
}
