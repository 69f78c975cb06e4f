#include "review/takeover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "review/print.h"
#include "review/transaction.h"
#include "stage/journal.h"

/* A change holds what the file held, so it would carry that past the heir's patterns. */
static int check_hidden(const struct review *review, const struct record *heir, struct error *err)
{
    struct view view = {
        .top = review->top, .index = review->view.index, .prefix = review->view.prefix};
    const char *hidden = NULL;
    review_read_patterns(heir, &view);
    for (size_t i = 0; !hidden && i < review->count; i++) {
        const struct change *change = review->items[i].change;
        const char *path = change_source(change) ? change_source(change) : change->path;
        if (change->mode && !S_ISDIR(change->mode) &&
            (change->before.mode || change_source(change)) && !view_shows(&view, path, false))
            hidden = path;
    }
    bool failed = view.hide.failed || view.only.failed;
    strings_free(&view.hide);
    strings_free(&view.only);
    if (!hidden)
        return failed ? fail_memory(err) : 0;
    return fail(err, "run %s changed %s, which this run hides. Apply that file first, or show it",
                review_id(review).text, print_quote("", hidden));
}

/* Each file of the stage is marked when a change takes it. The rest are left over. */
struct files {
    struct strings names; /* sorted */
    bool *taken;
};

static bool take(const struct files *files, uint64_t number)
{
    size_t at = strings_find_sorted(&files->names, journal_content_name(number).text);
    if (!number || at == files->names.count || files->taken[at])
        return false;
    return files->taken[at] = true;
}

/* In the list, each change has content of its own: none reads the host, and none shares a file. */
static int make_list(const struct review *review, const struct files *files, struct changes *list,
                     struct error *err)
{
    for (size_t i = 0; i < review->count; i++) {
        struct change change = *review->items[i].change;
        if (review->items[i].unreadable) {
            say("%s is left out, since its content can no longer be read",
                print_quote("", change.path));
            /* It is no removal, but of a folder that it stood in the place of. */
            if (!S_ISDIR(change.before.mode))
                continue;
            change.mode = 0;
            change.content = 0;
            change.text = NULL;
        }
        if (!take(files, change.base))
            change.base = 0;
        if (((change_source(&change) || (change.content && !take(files, change.content))) &&
             review_store_content(review, &change, err) < 0) ||
            ((change.mode || change.before.mode) && changes_add(list, &change, err) < 0))
            return -1;
    }
    return 0;
}

/* After each step the stage has the same changes as before. */
static int flatten(struct review *review, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CHANGES struct changes list = {0};
    if (review->stage < 0 || review->count == 0)
        return review->stage < 0 ? 0 : review_remove_stage(review, err);
    if (folder_list(review->stage, &names, err) < 0)
        return -1;
    strings_sort(&names);
    AUTO_FREE bool *taken = calloc(names.count + 1, sizeof *taken);
    if (!taken)
        return fail_memory(err);
    if (make_list(review, &(struct files){names, taken}, &list, err) < 0 ||
        changes_save(&list, review->stage, JOURNAL_INHERITED, err) < 0 ||
        tree_remove(review->record.dir, REVIEW_PENDING, err) < 0 ||
        tree_remove(review->record.dir, REVIEW_APPLIED, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (!taken[i] && strcmp(names.items[i], JOURNAL_INHERITED) != 0 &&
            tree_remove(review->stage, names.items[i], err) < 0)
            return -1;
    return 0;
}

static int flatten_part(const struct review *whole, const char *folder, const char *top,
                        struct error *err)
{
    AUTO_REVIEW struct review part = REVIEW_NONE;
    if (review_load_part(&part, whole, folder, top, false, err) < 0)
        return -1;
    return flatten(&part, err);
}

static int hand_over(const struct record *earlier, const struct record *heir, struct error *err)
{
    static const char *const folders[] = {RECORD_STAGE, RECORD_REPOSITORY, RECORD_HISTORIES};
    AUTO_CLOSE int note =
        open_beneath(earlier->dir, RECORD_CONTINUED, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (note < 0 && errno == EEXIST)
        return fail(err, "another run has just continued run %.*s", RECORD_SHORT_ID, earlier->id);
    if (note < 0 || write_full(note, heir->id, strlen(heir->id)) < 0) {
        error_set_errno(err, "write to %s", earlier->path);
        unlinkat(earlier->dir, RECORD_CONTINUED, 0);
        return -1;
    }
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (renameat(earlier->dir, folders[i], heir->dir, folders[i]) < 0 && errno != ENOENT)
            return fail_errno(err, "move %s/%s", earlier->path, folders[i]);
    return 0;
}

int takeover_run(struct review *earlier, const struct record *heir, const char *history,
                 struct error *err)
{
    const char *repository = earlier->record.repository;
    if (review_lock(earlier, false, err) < 0 || transaction_recover(earlier, err) < 0 ||
        review_load(earlier, err) < 0 || check_hidden(earlier, heir, err) < 0 ||
        flatten(earlier, err) < 0 ||
        (repository && flatten_part(earlier, RECORD_REPOSITORY, repository, err) < 0) ||
        flatten_part(earlier, history, NULL, err) < 0)
        return -1;
    return hand_over(&earlier->record, heir, err);
}
