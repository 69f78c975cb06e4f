#include "shares.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "builtin.h"
#include "lister.h"

#define HALL "/dev/pts" /* only until the shares have their places */
#define MOUNT_FLAGS (MS_NOSUID | MS_NODEV | MS_NOATIME)
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define READ_AHEAD_KIB "2048"

static int top = -1;      /* of the mount */
static int mount_failure; /* an errno, which matters only if there are shares */
static bool has_workspace;
static char same_path[PATH_MAX];

/* Linux reads a FUSE file 128 KiB at a time unless told otherwise. The fstat waits for the server's
 * greeting, which would put the setting back. */
static int widen_read_ahead(struct error *err)
{
    struct stat status;
    char path[64];
    if (fstat(top, &status) < 0)
        return fail_errno(err, "read the workspace");
    snprintf(path, sizeof path, "/sys/class/bdi/0:%u/read_ahead_kb", minor(status.st_dev));
    AUTO_CLOSE int setting = open(path, O_WRONLY | O_CLOEXEC);
    if (setting < 0 || write_full(setting, READ_AHEAD_KIB, strlen(READ_AHEAD_KIB)) < 0)
        return fail_errno(err, "set the workspace's read-ahead");
    return 0;
}

/* This clock is behind the host's by as long as the setup took to arrive. Files that were stamped
 * by the host's would lie in the future, and make warns of that. */
int shares_tell_time(struct error *err)
{
    uint64_t now = clock_read(CLOCK_REALTIME);
    if (top >= 0 && fsetxattr(top, GUEST_FS_CLOCK_XATTR, &now, sizeof now, 0) < 0 && errno != EROFS)
        return fail_errno(err, "set the workspace's clock");
    return 0;
}

/* The way may lead through a folder of root's, such as /root itself. */
static int make_way(char *path, uid_t owner, struct error *err)
{
    struct stat status;
    if (builtin_make_parents(path, owner, err) < 0)
        return -1;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (stat(path, &status) == 0 && status.st_uid != owner && !(status.st_mode & S_IXOTH))
            chmod(path, (status.st_mode & ALLPERMS) | S_IXOTH);
        *slash = '/';
    }
    if (stat(path, &status) < 0 && (mkdir(path, 0755) < 0 || chown(path, owner, owner) < 0))
        return fail_errno(err, "make %s", path);
    return 0;
}

static int make_read_only(const char *path)
{
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MOUNT_FLAGS, NULL);
}

static int place_share(char kind, unsigned number, char *path, uid_t owner, struct error *err)
{
    char source[32] = GUEST_WORKSPACE;
    if (kind == GUEST_PLACE_WORKSPACE)
        text_copy(same_path, sizeof same_path, path);
    else
        snprintf(source, sizeof source, HALL "/%u", number);
    if (make_way(path, owner, err) < 0)
        return -1;
    if (mount(source, path, NULL, MS_BIND | MS_REC, NULL) < 0 ||
        (kind == GUEST_PLACE_READ_ONLY && make_read_only(path) < 0))
        return fail_errno(err, "mount %s", path);
    return 0;
}

void shares_open(void)
{
    mount_failure =
        mount(GUEST_FS_TAG, GUEST_WORKSPACE, "virtiofs", MOUNT_FLAGS, NULL) < 0 ? errno : 0;
}

int shares_mount(const struct guest_setup *setup, char *places, size_t size, struct error *err)
{
    bool has_hall = setup->flags & GUEST_HAS_HALL;
    bool is_read_only = setup->flags & GUEST_WORKSPACE_READ_ONLY;
    const char *place = has_hall ? HALL : GUEST_WORKSPACE;
    has_workspace = setup->flags & GUEST_HAS_WORKSPACE;
    if (!has_hall && !has_workspace)
        return 0;
    if ((errno = mount_failure) ||
        (has_hall && mount(GUEST_WORKSPACE, HALL, NULL, MS_MOVE, NULL) < 0) ||
        (!has_hall && is_read_only && make_read_only(GUEST_WORKSPACE) < 0) ||
        (top = open(place, FOLDER_FLAGS)) < 0)
        return fail_errno(err, "mount the workspace");
    if (shares_tell_time(err) < 0 ||
        (has_hall && has_workspace &&
         place_share(is_read_only ? GUEST_PLACE_READ_ONLY : GUEST_PLACE_WRITABLE, 0,
                     (char[]){GUEST_WORKSPACE}, 0, err) < 0))
        return -1;
    for (char *at = places; at < places + size; at += 2 + strlen(at + 2) + 1)
        if (place_share(at[0], (unsigned char)at[1], at + 2, setup->owner, err) < 0)
            return -1;
    if (has_hall && umount2(HALL, MNT_DETACH) < 0)
        return fail_errno(err, "put the shares in place");
    lister_start(has_hall && has_workspace ? open(GUEST_WORKSPACE, FOLDER_FLAGS) : top);
    return widen_read_ahead(err);
}

void shares_sync(void)
{
    if (top >= 0)
        syncfs(top);
}

bool shares_have_workspace(void)
{
    return has_workspace;
}

const char *shares_in_workspace(const char *path)
{
    const char *rest = path_below(path, GUEST_WORKSPACE);
    rest = rest || !*same_path ? rest : path_below(path, same_path);
    return rest && *rest ? rest + 1 : NULL;
}
