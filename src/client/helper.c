/* Starting helpers from a program whose threads, signals and children are not scant's to manage. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "client/client.h"

static int redirect(posix_spawn_file_actions_t *actions, int from, int to)
{
    return from < 0 ? posix_spawn_file_actions_addopen(actions, to, "/dev/null", O_RDWR, 0)
                    : posix_spawn_file_actions_adddup2(actions, from, to);
}

int client_spawn(char *const *argv, int output, int errors, int extra, pid_t *child,
                 struct error *err)
{
    AUTO_FREE char *path = client_find_helper(argv[0], err);
    if (!path)
        return -1;
    /* Moved clear of the three, in case the caller has closed its own. */
    AUTO_CLOSE int raised = errors < 0 ? -1 : fcntl(errors, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int cause = ENOMEM;
    if (redirect(&actions, output, STDOUT_FILENO) == 0 &&
        redirect(&actions, raised, STDERR_FILENO) == 0 &&
        (extra < 0 || redirect(&actions, extra, extra) == 0))
        cause = posix_spawn(child, path, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = cause;
    return cause ? fail_errno(err, "run %s", path) : 0;
}

int client_reap(pid_t child)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}
