/* The parent's half of a jail: the namespaces. */
#include "jail/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "jail/advice.h"
#include "jail/cgroup.h"

#define EVERY_ID "0 0 4294967295"

static int write_setting(pid_t child, const char *name, const char *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", child, name);
    return file_write_setting(AT_FDCWD, path, text);
}

/* Root maps every id, so that its helper can reach a workspace in another user's home while it
 * still has capabilities. Anyone else can map only their own. */
static int map_id(pid_t child, const char *name, unsigned own)
{
    char line[32];
    snprintf(line, sizeof line, "0 %u 1", own);
    if (geteuid() == 0 && write_setting(child, name, EVERY_ID) == 0)
        return 0;
    return write_setting(child, name, line);
}

/* The helper is root in its namespace so that it keeps, across exec, the capabilities that it needs
 * to build its root. jail_enter drops them. */
static int map_user(pid_t child, struct error *err)
{
    if (write_setting(child, "setgroups", "deny") < 0 || map_id(child, "uid_map", geteuid()) < 0 ||
        map_id(child, "gid_map", getegid()) < 0)
        return fail_errno(err, "map the user into a namespace");
    /* If the host runs out of memory, a helper goes before any of the user's own programs. */
    write_setting(child, "oom_score_adj", "1000");
    return cgroup_join(child, err);
}

int jail_spawn(const struct process_spec *spec, bool shares_network, struct process *out,
               struct error *err)
{
    static char *const no_variables[] = {NULL};
    struct process_spec jailed = *spec;
    jailed.namespaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS |
                        (shares_network ? 0 : CLONE_NEWNET);
    jailed.environment = spec->environment ? spec->environment : no_variables;
    jailed.own_session = true;
    jailed.prepare = map_user;
    if (process_spawn(&jailed, out, err) == 0)
        return 0;
    int cause = err->code;
    if (cause != EPERM && cause != EACCES && cause != ENOSPC && cause != EINVAL && cause != EUSERS)
        return -1;
    if (cause == EACCES && access(spec->path, X_OK) < 0)
        return -1;
    errno = cause;
    error_set_errno(err, "this host does not let scant create the user namespace of its jail");
    return jail_advise(err);
}
