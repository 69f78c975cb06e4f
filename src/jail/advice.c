#include "jail/advice.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

static const struct {
    const char *setting, *forbidding, *remedy;
} causes[] = {
    {"user/max_user_namespaces", "0\n",
     "Allow them with: sudo sysctl -w user.max_user_namespaces=15000"},
    {"kernel/unprivileged_userns_clone", "0\n",
     "Allow them with: sudo sysctl -w kernel.unprivileged_userns_clone=1"},
    {"kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "AppArmor restricts them. Allow them with: sudo sysctl -w "
     "kernel.apparmor_restrict_unprivileged_userns=0 (docs/install.md has a profile that allows "
     "them for scant alone)"},
};

int jail_advise_from(const char *sysctl, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
        char path[PATH_MAX];
        struct error ignored;
        AUTO_BUFFER struct buffer value = {0};
        snprintf(path, sizeof path, "%s/%s", sysctl, causes[i].setting);
        if (file_read(AT_FDCWD, path, 64, &value, &ignored) == 0 &&
            strcmp(buffer_text(&value), causes[i].forbidding) == 0)
            return fail_advise(err, "%s. scant does not run without its jail", causes[i].remedy);
    }
    return fail_advise(err, "In a container, start it with --security-opt seccomp=unconfined "
                            "--security-opt apparmor=unconfined. scant does not run without its "
                            "jail");
}

int jail_advise(struct error *err)
{
    return jail_advise_from("/proc/sys", err);
}

int jail_advise_on_landlock(int code, struct error *err)
{
    if (code == EOPNOTSUPP)
        return fail(err, "Landlock, which scant's jail needs, is built into this kernel but not "
                         "enabled. Boot with lsm=landlock,LIST on the kernel's command line, where "
                         "LIST is what /sys/kernel/security/lsm holds now");
    if (code == ENOSYS)
        return fail(err, "this kernel was built without Landlock, which scant's jail needs, so no "
                         "boot option helps. Install Linux 5.13 or later with "
                         "CONFIG_SECURITY_LANDLOCK=y. In a container, an old seccomp profile may "
                         "hide it instead");
    return fail(err,
                "Landlock, which scant's jail needs, is refused here: %s. Allow the landlock_* "
                "calls in the seccomp profile of this container or service",
                strerror(code));
}
