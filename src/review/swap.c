#include "review/swap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/glob.h"

/* The folders are opened afresh for each step, through no symlink. Either may be -1. */
struct site {
    const char *path, *name;
    int folder; /* holds the path */
    int nearby; /* holds the temporary names: the nearest folder that the apply leaves in place */
    int folder_errno;
    char fresh[64], old[64];
};

static void site_close(struct site *site)
{
    close_fd(&site->folder);
    close_fd(&site->nearby);
}
#define AUTO_SITE __attribute__((cleanup(site_close)))

static struct site site_open(struct swap swap)
{
    const char *path = swap.steps->items[swap.index].path;
    struct site site = {.path = path, .name = path_last_name(path)};
    struct short_id id = review_id(swap.review);
    snprintf(site.fresh, sizeof site.fresh, HOST_TEMPORARY_PREFIX "%s-%zu.new", id.text,
             swap.index);
    snprintf(site.old, sizeof site.old, HOST_TEMPORARY_PREFIX "%s-%zu.old", id.text, swap.index);
    char part[PATH_MAX], outermost[PATH_MAX];
    text_copy(part, sizeof part, path);
    text_copy(outermost, sizeof outermost, path);
    while (path_go_up(part))
        if (changes_find(swap.steps, part))
            outermost[strlen(part)] = '\0';
    site.folder = host_open_parent(swap.review->top, path);
    site.folder_errno = errno;
    site.nearby = host_open_parent(swap.review->top, outermost);
    return site;
}

static struct host_state state_at(int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct host_state){0};
    return host_state_of(&status);
}

/* A rename moves the change time, and nothing else. */
static bool is_still(struct host_state before, int folder, const char *name)
{
    struct host_state now = state_at(folder, name);
    before.changed = 0;
    return before.mode && before.inode == now.inode && host_state_same(&before, &now);
}

static int rename_new(int from_folder, const char *from, int to_folder, const char *to)
{
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL)
        return -1;
    /* Some network file systems take no flags. */
    if (!state_at(to_folder, to).mode)
        return renameat(from_folder, from, to_folder, to);
    errno = EEXIST;
    return -1;
}

static int remove_name(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR ? unlinkat(folder, name, AT_REMOVEDIR) : -1;
}

/* The host's own attributes of the file that is replaced, such as its access list. */
static void keep_xattrs(int from, int to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t total = flistxattr(from, names, sizeof names);
    for (const char *name = names; name < names + (total < 0 ? 0 : total);
         name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, value, sizeof value);
        if (size >= 0 && strcmp(name, "security.capability") != 0)
            fsetxattr(to, name, value, (size_t)size, 0);
    }
}

/* A file keeps its owner, and what root adds belongs to the folder's. Others may not be able to. */
static void keep_owner(const struct site *site, const struct item *item)
{
    struct stat model;
    bool replaces = item->now.mode && site->folder >= 0;
    if (replaces ? fstatat(site->folder, site->name, &model, AT_SYMLINK_NOFOLLOW) < 0
                 : geteuid() != 0 || fstat(site->nearby, &model) < 0)
        return;
    uid_t user = geteuid() == 0 ? model.st_uid : (uid_t)-1;
    int refused = fchownat(site->nearby, site->fresh, user, model.st_gid, AT_SYMLINK_NOFOLLOW);
    (void)refused;
}

static int prepare_file(const struct review *review, const struct site *site,
                        const struct item *item, bool flush, struct error *err)
{
    AUTO_CLOSE int content = -1;
    struct stat status, old_status;
    if (review_open_content(review, item->change, &content, &status, err) < 0)
        return -1;
    AUTO_CLOSE int fd = open_beneath(site->nearby, site->fresh, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 ||
        (item->outcome >= OUTCOME_MERGED ? write_full(fd, item->result.data, item->result.size)
                                         : host_copy(content, fd, (uint64_t)status.st_size)) < 0)
        return fail_errno(err, "write %s", site->path);
    AUTO_CLOSE int old =
        S_ISREG(item->now.mode) ? host_open_file(review->top, site->path, &old_status) : -1;
    if (old >= 0)
        keep_xattrs(old, fd);
    /* A file system with no modes refuses them. */
    if ((fchmod(fd, item->mode & ACCESSPERMS) < 0 && errno != EPERM && errno != EOPNOTSUPP) ||
        (flush && fsync(fd) < 0) || close(take_fd(&fd)) < 0)
        return fail_errno(err, "write %s", site->path);
    return 0;
}

int swap_prepare(struct swap swap, const struct item *item, bool flush, struct error *err)
{
    if (!item->mode)
        return 0;
    AUTO_SITE struct site site = site_open(swap);
    if (site.nearby < 0)
        return fail_errno(err, "open the folder of %s", site.path);
    if (S_ISREG(item->mode)) {
        if (prepare_file(swap.review, &site, item, flush, err) < 0)
            return -1;
    } else if ((S_ISDIR(item->mode) ? mkdirat(site.nearby, site.fresh, item->mode & ACCESSPERMS)
                                    : symlinkat(item->change->text, site.nearby, site.fresh)) < 0) {
        return fail_errno(err, "make %s", site.path);
    }
    keep_owner(&site, item);
    swap.steps->items[swap.index].before = state_at(site.nearby, site.fresh);
    return 0;
}

static int fail_changed(const struct site *site, struct error *err)
{
    return fail(err, "the host changed %s during the apply", site->path);
}

static int check_site(const struct site *site, const struct item *item, struct error *err)
{
    if (site->folder < 0 || site->nearby < 0) {
        errno = site->folder < 0 ? site->folder_errno : errno;
        return host_is_gone(errno) ? fail_changed(site, err)
                                   : fail_errno(err, "open the folder of %s", site->path);
    }
    struct host_state now = state_at(site->folder, site->name);
    return !item || host_state_same(&item->now, &now) ? 0 : fail_changed(site, err);
}

static bool is_empty_folder(int folder, const char *name)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int fd = host_open_folder(folder, name);
    struct error ignored;
    return fd >= 0 && folder_list(fd, &names, &ignored) == 0 && names.count == 0;
}

/* It is checked again once it is out, when nothing can change it by its name. */
static int move_out(const struct site *site, const struct item *item, struct error *err)
{
    if (rename_new(site->folder, site->name, site->nearby, site->old) < 0)
        return fail_errno(err, "remove %s", site->path);
    if (!is_still(item->now, site->nearby, site->old) ||
        (S_ISDIR(item->now.mode) && !is_empty_folder(site->nearby, site->old)))
        return fail_changed(site, err);
    return 0;
}

/* One file takes another's place in a single step, so the name never goes missing. */
static bool is_exchanged(const struct item *item)
{
    return item->mode && item->now.mode && !S_ISDIR(item->mode) && !S_ISDIR(item->now.mode);
}

int swap_take_out(struct swap swap, const struct item *item, struct error *err)
{
    if (!item->now.mode || is_exchanged(item))
        return 0;
    AUTO_SITE struct site site = site_open(swap);
    if (check_site(&site, item, err) < 0)
        return -1;
    /* A folder stays for the sake of a socket or FIFO, which the guest was not shown. */
    if (S_ISDIR(item->now.mode) && !item->mode && !is_empty_folder(site.folder, site.name))
        return 0;
    return move_out(&site, item, err);
}

int swap_put_in(struct swap swap, const struct item *item, struct error *err)
{
    if (!item->mode)
        return 0;
    AUTO_SITE struct site site = site_open(swap);
    if (check_site(&site, is_exchanged(item) ? item : NULL, err) < 0)
        return -1;
    if (is_exchanged(item)) {
        if (renameat2(site.nearby, site.fresh, site.folder, site.name, RENAME_EXCHANGE) == 0)
            return is_still(item->now, site.nearby, site.fresh) ? 0 : fail_changed(&site, err);
        if (errno != EINVAL)
            return fail_errno(err, "replace %s", site.path);
        if (move_out(&site, item, err) < 0)
            return -1;
    }
    if (rename_new(site.nearby, site.fresh, site.folder, site.name) == 0)
        return 0;
    return errno == EEXIST ? fail_changed(&site, err) : fail_errno(err, "add %s", site.path);
}

/* Puts the user's file back. If they have since put something there, both are kept. */
static int restore(const struct site *site, const char *kept, struct error *err)
{
    if (site->folder >= 0 && rename_new(site->nearby, kept, site->folder, site->name) == 0)
        return 0;
    if (site->folder >= 0 && errno != EEXIST)
        return fail_errno(err, "put back %s", site->path);
    char name[sizeof site->old + 8];
    snprintf(name, sizeof name, "%s.kept", kept + 1);
    if (rename_new(site->nearby, kept, site->nearby, name) < 0)
        return fail_errno(err, "keep the earlier %s as %s", site->path, name);
    say("%s has changed since the apply began, and stays as it is. What it was before is kept "
        "near it as %s",
        site->path, name);
    return 0;
}

int swap_undo_put_in(struct swap swap, struct error *err)
{
    struct host_state prepared = swap.steps->items[swap.index].before;
    AUTO_SITE struct site site = site_open(swap);
    if (!prepared.mode || site.nearby < 0 || is_still(prepared, site.nearby, site.fresh))
        return 0;
    bool exchanged = state_at(site.nearby, site.fresh).mode;
    if (!is_still(prepared, site.folder, site.name))
        return exchanged ? restore(&site, site.fresh, err) : 0;
    /* A new folder stays if the user has put something in it. */
    if (exchanged ? renameat(site.nearby, site.fresh, site.folder, site.name) == 0
                  : remove_name(site.folder, site.name) == 0 || errno == ENOTEMPTY)
        return 0;
    return fail_errno(err, "take back %s", site.path);
}

int swap_undo_take_out(struct swap swap, struct error *err)
{
    AUTO_SITE struct site site = site_open(swap);
    return state_at(site.nearby, site.old).mode ? restore(&site, site.old, err) : 0;
}

int swap_clean(struct swap swap, struct error *err)
{
    AUTO_SITE struct site site = site_open(swap);
    const char *names[] = {site.fresh, site.old};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (state_at(site.nearby, names[i]).mode && remove_name(site.nearby, names[i]) < 0)
            return fail_errno(err, "remove %s, near %s", names[i], site.path);
    return 0;
}

int swap_flush(struct swap swap, struct error *err)
{
    AUTO_SITE struct site site = site_open(swap);
    AUTO_CLOSE int fd = host_open_folder(site.folder >= 0 ? site.folder : site.nearby, "");
    if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
        return fail_errno(err, "write the folder of %s", site.path);
    return 0;
}
