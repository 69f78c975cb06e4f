#include "review/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "review/git.h"
#include "review/sides.h"
#include "stage/glob.h"

static git_merge_file_input input_of(const struct side *side)
{
    return (git_merge_file_input){GIT_MERGE_FILE_INPUT_VERSION, buffer_text(&side->data),
                                  side->data.size, "f", GIT_FILEMODE_BLOB};
}

static int merge_text(struct item *item, const struct side *base, const struct side *host,
                      const struct side *guest, bool markers, struct error *err)
{
    git_merge_file_input inputs[] = {input_of(base), input_of(host), input_of(guest)};
    git_merge_file_options options = {GIT_MERGE_FILE_OPTIONS_VERSION, "base", "host", "guest"};
    git_merge_file_result result = {0};
    git_start();
    if (git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], &options) < 0)
        return fail_git(err, "merge %s", item->change->path);
    if (result.automergeable || markers) {
        item->outcome = result.automergeable ? OUTCOME_MERGED : OUTCOME_MARKED;
        buffer_add(&item->result, result.ptr, result.len);
    } else {
        item->conflict = "the host's edits and the guest's overlap";
    }
    git_merge_file_result_free(&result);
    return 0;
}

static int merge(const struct review *review, struct item *item, bool markers, struct error *err)
{
    AUTO_SIDE struct side base = {0}, host = {0}, guest = {0};
    int has_base = side_of_base(review, item, &base, err);
    if (has_base < 0 || side_of_host(review, item, &host, err) < 0 ||
        side_of_guest(review, item, &guest, err) < 0)
        return -1;
    if (!has_base || host.too_large || guest.too_large) {
        item->conflict =
            has_base ? "both sides changed it, and it is too large to merge"
                     : "both sides changed it, and the stage does not have what they started from";
    } else if (item->change->before.mode && sides_are_same(&base, &guest)) {
        item->outcome = OUTCOME_MERGED;
        buffer_add(&item->result, host.data.data, host.data.size);
    } else if (side_is_binary(&base) || side_is_binary(&host) || side_is_binary(&guest)) {
        item->conflict = "both sides changed it, and it is not text";
    } else if (merge_text(item, &base, &host, &guest, markers, err) < 0) {
        return -1;
    }
    if (item->outcome < OUTCOME_MERGED)
        return 0;
    item->conflict = NULL;
    item->mode = review_merge_modes(item);
    item->size = item->result.size;
    return item->result.failed ? fail_memory(err) : 0;
}

int resolve_by_merging(struct review *review, bool markers, struct error *err)
{
    for (struct item *item = review->items; item < review->items + review->count; item++) {
        uint32_t before = item->change->before.mode;
        if (item->selected && item->conflict && !item->host_hidden && !item->host_closed &&
            !item->unreadable && S_ISREG(item->mode) && S_ISREG(item->now.mode) &&
            (!before || S_ISREG(before)) && merge(review, item, markers, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_overwritten(const struct review *review, const char *path)
{
    for (size_t i = 0; i < review->overwrites.count; i++)
        if (path_is_within(path, review->overwrites.items[i]))
            return true;
    return false;
}

int resolve_add_folders(struct review *review, struct error *err)
{
    AUTO_STRINGS struct strings missing = {0};
    struct changes *changes = &review->changes;
    for (size_t i = 0; review->overwrites.count > 0 && i < changes->count; i++) {
        char path[PATH_MAX];
        struct stat status;
        text_copy(path, sizeof path, changes->items[i].path);
        if (!changes->items[i].mode || !is_overwritten(review, path))
            continue;
        while (path_go_up(path) && host_status(review->top, path, &status) < 0 && errno == ENOENT)
            if (!changes_find(changes, path))
                strings_add(&missing, path);
    }
    strings_sort(&missing);
    for (size_t i = 0; i < missing.count; i++)
        if ((i == 0 || strcmp(missing.items[i - 1], missing.items[i]) != 0) &&
            changes_add(changes, &(struct change){missing.items[i], .mode = S_IFDIR | ACCESSPERMS},
                        err) < 0)
            return -1;
    if (missing.count > 0)
        changes_sort(changes);
    return missing.failed ? fail_memory(err) : 0;
}

/* What the guest was never shown goes only if it is named itself, and a folder never does. */
static bool can_overwrite(const struct review *review, const struct item *item)
{
    return !item->unreadable && !item->host_closed &&
           (!item->now.mode || S_ISREG(item->now.mode) || S_ISLNK(item->now.mode)) &&
           (item->host_hidden ? strings_has(&review->overwrites, item->change->path)
                              : is_overwritten(review, item->change->path));
}

int resolve_by_overwriting(struct review *review, struct error *err)
{
    for (size_t i = 0; i < review->overwrites.count; i++) {
        const char *path = review->overwrites.items[i];
        if (review->count > 0 && !review_covers(review, path))
            return fail(err,
                        "run %s has no change at '%s' to overwrite with. `scant diff --stat %s` "
                        "lists its changes",
                        review_id(review).text, path, review_id(review).text);
    }
    for (struct item *item = review->items; item < review->items + review->count; item++) {
        if (item->conflict && can_overwrite(review, item)) {
            item->conflict = NULL;
            item->outcome = OUTCOME_OVERWRITTEN;
        }
    }
    return 0;
}

static int keep_one(const struct review *review, const struct item *item, int kept,
                    struct error *err)
{
    char folder[PATH_MAX], target[PATH_MAX];
    struct stat status;
    const char *path = item->change->path, *name = path_last_name(path);
    text_copy(folder, sizeof folder, path);
    AUTO_CLOSE int place = folder_make(kept, path_go_up(folder) ? folder : ".", err);
    if (place < 0)
        return -1;
    if (S_ISLNK(item->now.mode))
        return host_read_link(review->top, path, target) < 0 || symlinkat(target, place, name) < 0
                   ? fail_errno(err, "keep %s", path)
                   : 0;
    AUTO_CLOSE int from = host_open_file(review->top, path, &status);
    AUTO_CLOSE int to = from < 0 ? -1
                                 : open_beneath(place, name, O_WRONLY | O_CREAT | O_EXCL,
                                                (status.st_mode & S_IRWXU) | S_IRUSR);
    if (to < 0 || host_copy(from, to, (uint64_t)status.st_size) < 0 || fsync(to) < 0)
        return fail_errno(err, "keep the host's %s", path);
    return 0;
}

static int make_keeping_folder(const struct review *review, struct buffer *where, struct error *err)
{
    char name[sizeof REVIEW_OVERWRITTEN + 16];
    unsigned number = 0;
    do
        snprintf(name, sizeof name, REVIEW_OVERWRITTEN "/%u", ++number);
    while (faccessat(review->record.dir, name, F_OK, 0) == 0);
    buffer_printf(where, "%s/%s", review->record.path, name);
    return folder_make(review->record.dir, name, err);
}

int resolve_keep_hosts(const struct review *review, struct buffer *where, struct error *err)
{
    AUTO_CLOSE int kept = -1;
    for (const struct item *item = review->items; item < review->items + review->count; item++)
        if (item->selected && item->outcome == OUTCOME_OVERWRITTEN && item->now.mode &&
            ((kept < 0 && (kept = make_keeping_folder(review, where, err)) < 0) ||
             keep_one(review, item, kept, err) < 0))
            return fail_advise(err, "Nothing was applied");
    return 0;
}
