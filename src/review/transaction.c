#include "review/transaction.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "review/loosen.h"
#include "review/swap.h"
#include "stage/journal.h"

/* Lists in the record's folder. Which of the first three is there says how far an apply has got. */
#define PREPARING RECORD_APPLY_PREFIX "preparing"
#define SWAPPING RECORD_APPLY_PREFIX "swapping"
#define DONE RECORD_APPLY_PREFIX "done"
#define REMAINING RECORD_APPLY_PREFIX "remaining" /* becomes REVIEW_PENDING */
/* In its place while the guest runs; becomes REVIEW_APPLIED. */
#define WRITTEN RECORD_APPLY_PREFIX "written"

#define FLUSH_EACH_MAX 64
/* The longest that Linux goes on giving one modification time. */
#define TIMESTAMP_TICK (10 * MILLISECOND)

typedef int step_action(struct swap swap, struct error *err);

static bool has_list(const struct review *review, const char *name)
{
    return faccessat(review->record.dir, name, F_OK, 0) == 0;
}

static int load_list(const struct review *review, const char *name, struct changes *out,
                     struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = host_open_file(review->record.dir, name, &status);
    if (fd < 0)
        return fail_errno(err, "open %s/%s", review->record.path, name);
    return changes_load(out, fd, err) < 0 ? fail_within(err, "%s/%s", review->record.path, name)
                                          : 0;
}

static int each_step(const struct review *review, struct changes *steps, bool backwards,
                     step_action *action, struct error *err)
{
    for (size_t i = 0; i < steps->count; i++)
        if (action((struct swap){review, steps, backwards ? steps->count - 1 - i : i}, err) < 0)
            return -1;
    return 0;
}

static int flush_steps(const struct review *review, struct changes *steps, struct error *err)
{
    if (steps->count <= FLUSH_EACH_MAX)
        return each_step(review, steps, false, swap_flush, err);
    return syncfs(review->top) < 0 ? fail_errno(err, "write the workspace to its disk") : 0;
}

static int undo(struct review *review, struct changes *steps, struct error *err)
{
    int folder = review->record.dir;
    if (has_list(review, SWAPPING)) {
        if (each_step(review, steps, true, swap_undo_put_in, err) < 0 ||
            each_step(review, steps, false, swap_undo_take_out, err) < 0 ||
            flush_steps(review, steps, err) < 0)
            return -1;
        if (renameat(folder, SWAPPING, folder, PREPARING) < 0)
            return fail_errno(err, "note that the apply is undone");
    }
    if (each_step(review, steps, false, swap_clean, err) < 0 || loosen_undo(review, err) < 0 ||
        tree_remove(folder, REMAINING, err) < 0 || tree_remove(folder, WRITTEN, err) < 0)
        return -1;
    return tree_remove(folder, PREPARING, err);
}

static int finish(struct review *review, struct changes *steps, struct error *err)
{
    int folder = review->record.dir;
    if ((renameat(folder, REMAINING, folder, REVIEW_PENDING) < 0 && errno != ENOENT) ||
        (renameat(folder, WRITTEN, folder, REVIEW_APPLIED) < 0 && errno != ENOENT))
        return fail_errno(err, "note what is left to apply");
    if (each_step(review, steps, false, swap_clean, err) < 0 || loosen_undo(review, err) < 0 ||
        tree_remove(folder, PREPARING, err) < 0)
        return -1;
    return tree_remove(folder, DONE, err);
}

bool transaction_was_interrupted(const struct review *review)
{
    return review->stage >= 0 &&
           (has_list(review, PREPARING) || has_list(review, SWAPPING) || has_list(review, DONE));
}

int transaction_recover(struct review *review, struct error *err)
{
    if (!transaction_was_interrupted(review))
        return 0;
    bool done = has_list(review, DONE);
    const char *name = done ? DONE : has_list(review, SWAPPING) ? SWAPPING : PREPARING;
    AUTO_CHANGES struct changes steps = {0};
    if (review_open_workspace(review, err) < 0 || load_list(review, name, &steps, err) < 0 ||
        (done ? finish(review, &steps, err) : undo(review, &steps, err)) < 0)
        return fail_within(err, "settle an interrupted apply");
    say("an earlier apply was interrupted, and is now %s", done ? "finished" : "undone");
    return 0;
}

int transaction_forget(const struct review *review, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (folder_list(review->record.dir, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], RECORD_APPLY_PREFIX) &&
            tree_remove(review->record.dir, names.items[i], err) < 0)
            return -1;
    return 0;
}

/* What is left of a change to which only some hunks were applied starts from those. */
static int start_from_result(const struct review *review, const struct item *item,
                             const struct changes *steps, struct change *change, struct error *err)
{
    change->before = changes_find(steps, change->path)->before;
    change->before.changed = 0;
    return review_store(review, -1, buffer_text(&item->result), item->result.size, &change->base,
                        err);
}

static int save_remaining(const struct review *review, const struct changes *steps,
                          struct error *err)
{
    AUTO_CHANGES struct changes remaining = {0};
    bool stored = false;
    for (size_t i = 0; i < review->count; i++) {
        const struct item *item = &review->items[i];
        if (item->selected && item->outcome != OUTCOME_PARTIAL)
            continue;
        struct change change = *item->change;
        const struct item *source =
            change_source(&change) ? review_find(review, change_source(&change)) : NULL;
        /* It must not depend on a host file that this apply replaces or removes. */
        bool loses_source = source && source->selected && !item->unreadable;
        stored |= loses_source;
        if ((loses_source && review_store_content(review, &change, err) < 0) ||
            (item->selected && start_from_result(review, item, steps, &change, err) < 0) ||
            changes_add(&remaining, &change, err) < 0)
            return -1;
    }
    if (stored && syncfs(review->stage) < 0)
        return fail_errno(err, "write the stage to its disk");
    return changes_save(&remaining, review->record.dir, REMAINING, err);
}

/* Undoing an apply renames files back, which moves their change times. So that those are not then
 * taken for the host's own edits, the list of changes stops relying on them. */
static int save_pending(struct review *review, struct error *err)
{
    for (size_t i = 0; i < review->count; i++)
        if (review->items[i].selected)
            review->items[i].change->before.changed = 0;
    return changes_save(&review->changes, review->record.dir, REVIEW_PENDING, err);
}

/* The guest's next change starts from its own version. If the host got a merge of that, it has
 * edits that the guest has not seen, so no state of the host's may pass for the guest's. */
static int describe_written(const struct review *review, const struct item *item,
                            const struct changes *steps, struct change *entry, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int content = -1;
    entry->base = 0;
    if (item->outcome == OUTCOME_PARTIAL)
        return start_from_result(review, item, steps, entry, err);
    entry->before = changes_find(steps, entry->path)->before;
    entry->content = item->fingerprint;
    if (item->outcome >= OUTCOME_MERGED ||
        (S_ISREG(item->mode) && item->mode != item->change->mode &&
         item->now.mode != item->change->before.mode))
        entry->before = (struct host_state){.mode = item->change->mode};
    if (!S_ISREG(item->mode))
        return 0;
    if (review_open_content(review, item->change, &content, &status, err) < 0)
        return -1;
    uint64_t size = (uint64_t)status.st_size;
    return size > CHANGES_BASE_MAX ? 0 : review_store(review, content, "", size, &entry->base, err);
}

/* Saves the list of applied paths as it will be once these steps are done, or else undone. */
static int save_applied(const struct review *review, const struct changes *steps, bool done,
                        struct error *err)
{
    AUTO_CHANGES struct changes list = {0};
    for (size_t i = 0; i < review->applied.count; i++)
        if (!changes_find(steps, review->applied.items[i].path) &&
            changes_add(&list, &review->applied.items[i], err) < 0)
            return -1;
    for (size_t i = 0; i < steps->count; i++) {
        const struct item *item = review_find(review, steps->items[i].path);
        const struct change *earlier = changes_find(&review->applied, item->change->path);
        struct host_state before = item->change->before;
        struct change entry = {item->change->path, before,
                               earlier                ? earlier->mode
                               : S_ISDIR(before.mode) ? before.mode
                                                      : 0,
                               .base = item->change->base,
                               .round = review->applied.round + 1 + done};
        if (done && describe_written(review, item, steps, &entry, err) < 0)
            return -1;
        entry.before.changed = 0;
        if (changes_add(&list, &entry, err) < 0)
            return -1;
    }
    changes_sort(&list);
    return changes_save(&list, review->record.dir, done ? WRITTEN : REVIEW_APPLIED, err);
}

static int save_outcomes(struct review *review, const struct changes *steps, struct error *err)
{
    if (!review->live)
        return save_remaining(review, steps, err) < 0 ? -1 : save_pending(review, err);
    /* The guest's next write must change the fingerprint. */
    clock_sleep(TIMESTAMP_TICK);
    return save_applied(review, steps, true, err) < 0 ? -1
                                                      : save_applied(review, steps, false, err);
}

/* Hard links are applied as copies, so a small stage can ask for a great deal. */
static int check_room(const struct review *review, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(review->top, &disk) < 0 || disk.f_blocks == 0)
        return 0;
    uint64_t needed = 0, spare = (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
    for (size_t i = 0; i < review->count; i++) {
        const struct item *item = &review->items[i];
        struct stat status;
        if (item->selected && item->change->content &&
            host_status(review->stage, journal_content_name(item->change->content).text, &status) ==
                0)
            needed += min_u64(item->size, (uint64_t)status.st_blocks * S_BLKSIZE);
    }
    if (needed <= spare)
        return 0;
    return fail(err,
                "the changes take %s, and the workspace's disk has %s free. Nothing was "
                "applied; make room and try again",
                text_size(needed).text, text_size(spare).text);
}

static int prepare_all(struct review *review, struct changes *steps, struct error *err)
{
    bool few = steps->count <= FLUSH_EACH_MAX;
    if (changes_save(steps, review->record.dir, PREPARING, err) < 0 ||
        loosen_folders(review, err) < 0)
        return -1;
    for (size_t i = 0; i < steps->count; i++)
        if (swap_prepare((struct swap){review, steps, i}, review_find(review, steps->items[i].path),
                         few, err) < 0)
            return -1;
    if ((!few && flush_steps(review, steps, err) < 0) || save_outcomes(review, steps, err) < 0)
        return -1;
    return changes_save(steps, review->record.dir, SWAPPING, err);
}

static int swap_all(struct review *review, struct changes *steps, struct error *err)
{
    for (size_t i = steps->count; i-- > 0;)
        if (swap_take_out((struct swap){review, steps, i},
                          review_find(review, steps->items[i].path), err) < 0)
            return -1;
    for (size_t i = 0; i < steps->count; i++)
        if (swap_put_in((struct swap){review, steps, i}, review_find(review, steps->items[i].path),
                        err) < 0)
            return -1;
    if (flush_steps(review, steps, err) < 0)
        return -1;
    if (renameat(review->record.dir, SWAPPING, review->record.dir, DONE) < 0)
        return fail_errno(err, "note that the apply is done");
    return 0;
}

int transaction_run(struct review *review, struct error *err)
{
    AUTO_CHANGES struct changes steps = {0};
    for (size_t i = 0; i < review->count; i++)
        if (review->items[i].selected &&
            changes_add(&steps, &(struct change){review->items[i].change->path}, err) < 0)
            return -1;
    if (steps.count == 0 || check_room(review, err) < 0)
        return steps.count ? -1 : 0;
    if (record_check_workspace(&review->record, err) < 0)
        return -1;
    record_index(&review->record, RECORD_BY_APPLY, review->record.workspace);
    int result = prepare_all(review, &steps, err);
    /* From the first rename on, it is quicker to finish than to be interrupted. */
    process_put_off_stops();
    if (result < 0 || swap_all(review, &steps, err) < 0) {
        struct error second;
        if (undo(review, &steps, &second) == 0)
            return fail_advise(err, "Nothing was applied, and the changes are still staged");
        return fail_advise(err, "Undoing the apply failed too (%s). Run `scant apply %s` again",
                           second.text, review_id(review).text);
    }
    if ((fsync(review->record.dir) < 0 ? fail_errno(err, "note that the apply is done")
                                       : finish(review, &steps, err)) < 0)
        return fail_advise(err, "The changes are applied; run `scant apply %s` again to tidy up",
                           review_id(review).text);
    return 0;
}
