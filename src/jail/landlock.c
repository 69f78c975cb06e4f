#include "jail/landlock.h"

#include <errno.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "jail/advice.h"

/* Rights that are newer than the oldest headers that scant builds with, by Landlock version. */
#define ACCESS_OF_VERSION_1 ((UINT64_C(1) << 13) - 1)
#define ACCESS_REFER (UINT64_C(1) << 13)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_IOCTL_DEV (UINT64_C(1) << 15)
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS UINT64_C(3)

static long landlock_version(void)
{
    return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

static uint64_t known_access(long version)
{
    return ACCESS_OF_VERSION_1 | (version >= 2 ? ACCESS_REFER : 0) |
           (version >= 3 ? ACCESS_TRUNCATE : 0) | (version >= 5 ? ACCESS_IOCTL_DEV : 0);
}

int landlock_open(struct error *err)
{
    long version = landlock_version();
    if (version < 1)
        return jail_advise_on_landlock(errno, err);
    struct {
        uint64_t files, network, scopes;
    } handled = {known_access(version), 0, version >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    return rules < 0 ? fail_errno(err, "create a Landlock rule set") : rules;
}

static int add_rule(int rules, int fd, uint64_t allowed, struct error *err)
{
    struct landlock_path_beneath_attr rule = {allowed, fd};
    if (syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return fail_errno(err, "add a Landlock rule");
    return 0;
}

int landlock_allow(int rules, int fd, bool is_folder, enum jail_access access, struct error *err)
{
    uint64_t allowed = LANDLOCK_ACCESS_FS_READ_FILE | (is_folder ? LANDLOCK_ACCESS_FS_READ_DIR : 0);
    /* Mapping a library needs no Landlock right, so programs in a folder cannot be started. */
    if (access == JAIL_EXECUTE && !is_folder)
        allowed |= LANDLOCK_ACCESS_FS_EXECUTE;
    if (access == JAIL_WRITE)
        allowed |= LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE;
    if (access == JAIL_WRITE && is_folder)
        allowed |= LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE;
    return add_rule(rules, fd, allowed & known_access(landlock_version()), err);
}

int landlock_enforce(int rules, struct error *err)
{
    if (syscall(SYS_landlock_restrict_self, rules, 0) < 0)
        return fail_errno(err, "enforce the Landlock rules");
    return 0;
}

int jail_confine_writes(const int *folders, size_t count, struct error *err)
{
    long version = landlock_version();
    if (version < 2)
        return 0;
    uint64_t writing =
        known_access(version) &
        ~(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE);
    AUTO_CLOSE int rules = (int)syscall(SYS_landlock_create_ruleset, &writing, sizeof writing, 0);
    if (rules < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(err, "create a Landlock rule set");
    for (size_t i = 0; i < count; i++)
        if (add_rule(rules, folders[i], writing, err) < 0)
            return -1;
    return landlock_enforce(rules, err);
}
