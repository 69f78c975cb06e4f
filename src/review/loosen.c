#include "review/loosen.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

/* Each path in this list stands for the folder that holds it, which may be the top. */
#define LOOSENED RECORD_APPLY_PREFIX "loosened"
#define ANY_NAME "x"

enum access {
    WRITABLE,
    CLOSED,
    FOREIGN
};

/* A folder that is not there yet will be the apply's own. */
static enum access judge_holder(const struct review *review, const char *path, struct stat *status)
{
    AUTO_CLOSE int folder = host_open_parent(review->top, path);
    if (folder < 0 || faccessat(folder, ".", W_OK | X_OK, 0) == 0)
        return WRITABLE;
    return errno == EACCES && fstat(folder, status) == 0 && status->st_uid == geteuid() &&
                   (status->st_mode & S_IXUSR)
               ? CLOSED
               : FOREIGN;
}

/* A folder that goes is moved aside first, which changes its entry "..". */
static int judge_item(const struct review *review, const struct item *item, struct changes *closed,
                      struct error *err)
{
    char inner[PATH_MAX];
    bool is_folder =
        S_ISDIR(item->now.mode) && host_path_join(inner, item->change->path, ANY_NAME) == 0;
    char *paths[] = {item->change->path, is_folder ? inner : NULL, NULL};
    for (char **path = paths; *path; path++) {
        struct stat status;
        enum access access = judge_holder(review, *path, &status);
        if (access == FOREIGN)
            return fail(err, "you may not write the folder of %s", item->change->path);
        if (access == CLOSED && closed &&
            changes_add(closed, &(struct change){*path, .mode = status.st_mode}, err) < 0)
            return -1;
    }
    return 0;
}

bool loosen_is_possible(const struct review *review, const struct item *item)
{
    struct error ignored;
    return judge_item(review, item, NULL, &ignored) == 0;
}

/* One whose mode is neither of the two has been changed by its owner, and stays so. */
static int set_modes(const struct review *review, const struct changes *closed, bool open,
                     struct error *err)
{
    for (size_t i = 0; i < closed->count; i++) {
        const struct change *entry = &closed->items[i];
        struct stat status;
        AUTO_CLOSE int folder = host_open_parent(review->top, entry->path);
        if (folder >= 0 && fstat(folder, &status) == 0 &&
            status.st_mode == (entry->mode | (open ? 0 : S_IWUSR)) &&
            fchmodat(folder, ".", (entry->mode | (open ? S_IWUSR : 0)) & ALLPERMS, 0) < 0)
            return fail_errno(err, "change the mode of the folder of %s", entry->path);
    }
    return 0;
}

int loosen_folders(const struct review *review, struct error *err)
{
    AUTO_CHANGES struct changes found = {0}, closed = {0};
    for (size_t i = 0; i < review->count; i++)
        if (review->items[i].selected && judge_item(review, &review->items[i], &found, err) < 0)
            return -1;
    if (found.count == 0)
        return 0;
    changes_sort(&found);
    for (size_t i = 0; i < found.count; i++)
        if (!changes_find(&closed, found.items[i].path) &&
            changes_add(&closed, &found.items[i], err) < 0)
            return -1;
    if (changes_save(&closed, review->record.dir, LOOSENED, err) < 0)
        return -1;
    return set_modes(review, &closed, true, err);
}

int loosen_undo(const struct review *review, struct error *err)
{
    struct stat status;
    AUTO_CHANGES struct changes closed = {0};
    AUTO_CLOSE int fd = host_open_file(review->record.dir, LOOSENED, &status);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(err, "open %s/" LOOSENED, review->record.path);
    if (changes_load(&closed, fd, err) < 0 || set_modes(review, &closed, false, err) < 0)
        return -1;
    return tree_remove(review->record.dir, LOOSENED, err);
}
