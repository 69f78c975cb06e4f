#include "drill/apart.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/paths.h"

#define STATE_VARIABLE "XDG_STATE_HOME"

int drill_apart(struct drill *drill, void (*play)(struct drill *drill, void *context),
                void *context, struct error *err)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return fail_errno(err, "find scant's own program");
    AUTO_FREE char *drills = paths_state("drills", err), *scratch = paths_state("drills/now", err);
    AUTO_CLOSE int lock = drills && scratch ? folder_make(AT_FDCWD, drills, err) : -1;
    if (lock < 0)
        return -1;
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return fail(err, "another drill is running. Wait for it to end");
    AUTO_CLOSE int workspace =
        tree_remove(lock, "now", err) < 0 ? -1 : folder_make(lock, "now/workspace", err);
    if (workspace < 0)
        return -1;
    const char *usual = getenv(STATE_VARIABLE);
    AUTO_FREE char *kept = usual ? strdup(usual) : NULL;
    if ((usual && !kept) || setenv(STATE_VARIABLE, scratch, 1) < 0)
        return fail_memory(err);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_DFL); /* under nohup the runs would inherit it as ignored */
    drill->program = program;
    drill->folder = scratch;
    play(drill, context);
    drill->program = drill->folder = NULL;
    if (kept ? setenv(STATE_VARIABLE, kept, 1) : unsetenv(STATE_VARIABLE))
        return fail_memory(err);
    return tree_remove(lock, "now", err);
}
