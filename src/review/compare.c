/* Sets each change against what the host has now. */
#include "review/review.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

static bool has_new_privilege(const struct change *change)
{
    return S_ISREG(change->mode) && (change->mode & ~change->before.mode & (S_ISUID | S_ISGID));
}

static bool is_already_so(const struct review *review, const struct item *item, int content)
{
    const struct change *change = item->change;
    if ((change->mode & S_IFMT) != (item->now.mode & S_IFMT) || item->host_hidden)
        return false;
    if (S_ISLNK(change->mode)) {
        char target[PATH_MAX];
        return host_read_link(review->top, change->path, target) == 0 &&
               strcmp(target, change->text) == 0;
    }
    if (!S_ISREG(change->mode))
        return !change->mode || S_ISDIR(change->mode);
    if (((item->mode ^ item->now.mode) & ACCESSPERMS) || item->size != item->now.size ||
        item->unreadable)
        return false;
    struct stat status;
    AUTO_CLOSE int host = item->size ? host_open_file(review->top, change->path, &status) : -1;
    return item->size == 0 || (host >= 0 && host_same_bytes(content, host, item->size));
}

/* `fd` has `size` bytes, or else `text` is the target of a symlink. */
static bool is_base(const struct review *review, const struct change *change, int fd, uint64_t size,
                    const char *text)
{
    struct stat status;
    char target[PATH_MAX] = "";
    AUTO_CLOSE int base = review_open_base(review, change, &status);
    if (base < 0)
        return false;
    if (text)
        return read_full(base, target, sizeof target - 1) > 0 && strcmp(target, text) == 0;
    return (uint64_t)status.st_size == size && host_same_bytes(base, fd, size);
}

/* Whether the host has only touched the file, or has changed it and changed it back. */
static bool host_has_base(const struct review *review, const struct item *item)
{
    const struct change *change = item->change;
    struct stat status;
    char target[PATH_MAX];
    if ((item->now.mode & S_IFMT) != (change->before.mode & S_IFMT))
        return false;
    if (S_ISLNK(item->now.mode))
        return host_read_link(review->top, change->path, target) == 0 &&
               is_base(review, change, -1, 0, target);
    AUTO_CLOSE int host = change->base ? host_open_file(review->top, change->path, &status) : -1;
    return host >= 0 && is_base(review, change, host, (uint64_t)status.st_size, NULL);
}

static bool guest_has_base(const struct review *review, const struct item *item, int content)
{
    const struct change *change = item->change;
    return change->mode && change->mode == change->before.mode && !item->unreadable &&
           is_base(review, change, content, item->size,
                   S_ISLNK(change->mode) ? change->text : NULL);
}

uint32_t review_merge_modes(const struct item *item)
{
    const struct change *change = item->change;
    if (!S_ISREG(item->mode) || !S_ISREG(item->now.mode) || !S_ISREG(change->before.mode))
        return item->mode;
    uint32_t hosts = (item->now.mode ^ change->before.mode) & ACCESSPERMS;
    return (item->mode & ~hosts) | (item->now.mode & hosts);
}

static const char *find_conflict(const struct review *review, const struct item *item)
{
    const struct host_state *before = &item->change->before;
    if (item->host_hidden)
        return "the host has a file there that is hidden from the guest";
    if (item->unreadable)
        return item->change->content
                   ? "its content did not reach the disk"
                   : "the host's file that it was made from can no longer be read";
    if (host_state_same(before, &item->now) || host_has_base(review, item))
        return NULL;
    return !before->mode     ? "the host has made one too"
           : !item->now.mode ? "the host has removed it"
                             : "the host has changed it since the guest saw it";
}

/* The guest can keep a permission that the file had, and add only what the user's umask lets by. */
static uint32_t mode_to_apply(const struct change *change, mode_t mask)
{
    uint32_t had = S_ISREG(change->before.mode) ? change->before.mode : 0;
    if (S_ISREG(change->mode))
        return S_IFREG | (change->mode & ACCESSPERMS & (had | ~mask));
    if (S_ISDIR(change->mode))
        return S_IFDIR | S_IRWXU | (change->mode & ACCESSPERMS & ~mask);
    return change->mode;
}

/* Returns whether the change is one. */
static int examine(const struct review *review, struct item *item, struct error *err)
{
    const struct change *change = item->change;
    struct stat status;
    if (host_status(review->top, change->path, &status) == 0)
        item->now = host_state_of(&status);
    else if (!host_is_gone(errno))
        item->conflict = "the host does not let scant look at it";
    /* Two folders of one name are no obstacle, whatever is hidden in the host's. */
    item->host_hidden = item->now.mode && !(S_ISDIR(item->now.mode) && S_ISDIR(change->mode)) &&
                        !view_shows(&review->view, change->path, S_ISDIR(item->now.mode));
    item->host_closed =
        S_ISREG(item->now.mode) && faccessat(review->top, change->path, R_OK, 0) < 0;

    AUTO_CLOSE int content = -1;
    const char *source = change_source(change);
    if (source && !view_shows(&review->view, source, false)) {
        item->unreadable = true;
    } else if (S_ISREG(change->mode)) {
        item->unreadable = review_open_content(review, change, &content, &status, err) < 0;
        /* A power cut can keep the journal's record of a file, and lose the file. */
        if (item->unreadable && !source && review->record.state != RECORD_LOST)
            return -1;
        item->size = item->unreadable ? 0 : (uint64_t)status.st_size;
        /* A file that was only moved keeps its permissions, whatever the umask. */
        struct stat origin;
        if (source && host_status(review->top, source, &origin) == 0)
            item->mode |= change->mode & origin.st_mode & ACCESSPERMS;
    }
    /* What the host has done with an applied file since is no business of the guest's. */
    const struct change *applied = changes_find(&review->applied, change->path);
    item->fingerprint = change_fingerprint(change, &status);
    if (applied && applied->content == item->fingerprint)
        return false;
    if (item->conflict)
        return true;
    item->conflict = find_conflict(review, item);
    if (item->conflict && guest_has_base(review, item, content))
        return false;
    if (!item->conflict)
        item->mode = review_merge_modes(item);
    if (!is_already_so(review, item, content))
        return true;
    if (!has_new_privilege(change))
        return false;
    item->verdict = VERDICT_NEVER;
    item->reason = "only a setuid or setgid bit changed";
    item->conflict = NULL;
    return true;
}

/* For when `selected` marks the changes that are real. */
static void keep_selected(struct review *review)
{
    struct changes *changes = &review->changes;
    changes->count = 0;
    for (size_t i = 0; i < review->count; i++) {
        struct item item = review->items[i];
        if (!item.selected) {
            free(item.change->path);
            free(item.change->text);
            continue;
        }
        changes->items[changes->count] = *item.change;
        item.change = &changes->items[changes->count];
        item.selected = false;
        review->items[changes->count++] = item;
    }
    review->count = changes->count;
}

int review_compare(struct review *review, struct error *err)
{
    struct changes *changes = &review->changes;
    if (!(review->items = calloc(changes->count + 1, sizeof *review->items)))
        return fail_errno(err, "list the changes");
    review->count = changes->count;
    mode_t mask = umask(0);
    umask(mask);
    for (size_t i = review->count; i-- > 0;) {
        struct change *change = &changes->items[i];
        struct item *item = &review->items[i];
        *item = (struct item){change, .mode = mode_to_apply(change, mask), .named = true};
        int is_change = examine(review, item, err);
        if (is_change < 0)
            return -1;
        /* A folder that the guest removed stays for the sake of what the guest was not shown. */
        bool removes_folder = S_ISDIR(change->before.mode) && !change->mode && !item->conflict;
        item->selected = is_change && (!removes_folder || review_empties(review, change->path));
    }
    keep_selected(review);
    for (size_t i = 0; i < review->count; i++) {
        struct item *above = review_find_above(review, &review->items[i]);
        if (above && !(above->change->mode && above->change->before.mode))
            above->implied = true;
    }
    return 0;
}
