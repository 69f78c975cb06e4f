/* The helper's half of a jail. Privilege goes in stages, and each needs what the next removes. */
#include "jail/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "jail/advice.h"
#include "jail/landlock.h"
#include "jail/mount_calls.h"

static int make_empty_root(struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        /* AppArmor lets the namespace be made, and then refuses all use of it. */
        error_set_errno(err, "this host does not let scant use the user namespace of its jail");
        return jail_advise(err);
    }
    AUTO_CLOSE int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    int root = -1;
    if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        root = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    /* It lies on top of the old root, but paths still start from the old one until the pivot. */
    if (root >= 0 && move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) == 0)
        return root;
    close_fd(&root);
    return fail_errno(err, "make the jail's root");
}

static int make_mount_point(int root, const char *name, bool is_folder, struct error *err)
{
    char folder[PATH_MAX];
    text_copy(folder, sizeof folder, name);
    char *slash = strrchr(folder, '/');
    if (!is_folder)
        *(slash ? slash : folder) = '\0';
    AUTO_CLOSE int made = folder_make(root, folder[0] ? folder : ".", err);
    if (made < 0)
        return -1;
    if (!is_folder && mknodat(root, name, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return fail_errno(err, "make a place for %s in the jail", name);
    return 0;
}

static int clone_source(const struct jail_mount *wanted)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = wanted->exact ? RESOLVE_NO_SYMLINKS : 0};
    AUTO_CLOSE int source = (int)syscall(SYS_openat2, AT_FDCWD, wanted->source, &how, sizeof how);
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH;
    return source < 0 ? -1 : open_tree(source, "", flags);
}

static int add_mount(int root, int rules, const struct jail_mount *wanted, struct error *err)
{
    AUTO_CLOSE int tree = clone_source(wanted);
    if (tree < 0 && errno == ELOOP && wanted->exact)
        return fail(err,
                    "%s became a symlink, or a folder above it did, while the run was starting. "
                    "Look at it, and start again",
                    wanted->source);
    if (tree < 0 && errno == ENOENT && wanted->optional)
        return 0;
    struct mount_attr limits = {
        .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                    (wanted->access == JAIL_WRITE ? 0 : MOUNT_ATTR_RDONLY) |
                    (wanted->access == JAIL_EXECUTE ? 0 : MOUNT_ATTR_NOEXEC),
    };
    struct stat status;
    if (tree < 0 || fstat(tree, &status) < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &limits, sizeof limits) < 0)
        return fail_errno(err, "bring %s into the jail", wanted->source);
    const char *name = (wanted->target ? wanted->target : wanted->source) + 1;
    if (make_mount_point(root, name, S_ISDIR(status.st_mode), err) < 0)
        return -1;
    if (move_mount(tree, "", root, name, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "mount %s in the jail", wanted->source);
    return landlock_allow(rules, tree, S_ISDIR(status.st_mode), wanted->access, err);
}

static int change_root(int root, struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(root, "", AT_EMPTY_PATH, &read_only, sizeof read_only) < 0 ||
        fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return fail_errno(err, "move into the jail's root");
    return 0;
}

/* The locked bits keep the namespace's root from getting capabilities back through exec. */
static int drop_privileges(struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit no_core = {0, 0};
    if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) < 0 ||
        syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &no_core) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(err, "drop privileges");
    return 0;
}

int jail_shut(const struct jail_mount *mounts, size_t count, struct error *err)
{
    if (getpid() != 1)
        return fail(err, "this helper is started by scant, not by hand");
    AUTO_CLOSE int rules = landlock_open(err);
    AUTO_CLOSE int root = rules < 0 ? -1 : make_empty_root(err);
    if (root < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (add_mount(root, rules, &mounts[i], err) < 0)
            return -1;
    if (change_root(root, err) < 0 || drop_privileges(err) < 0)
        return -1;
    return landlock_enforce(rules, err);
}

int jail_restrict_calls(const struct jail_filter *filter, struct error *err)
{
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        return fail_errno(err, "install the jail's seccomp filter");
    return 0;
}

int jail_enter(const struct jail_filter *filter, const struct jail_mount *mounts, size_t count,
               struct error *err)
{
    return jail_shut(mounts, count, err) < 0 ? -1 : jail_restrict_calls(filter, err);
}
