/* Which of the changes one command is about. */
#include "review/review.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "review/loosen.h"
#include "stage/glob.h"

/* A relative path starts at the current folder if that is in the workspace, and else at its top. */
static int locate(const struct review *review, const char *typed, char *out)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    char whole[PATH_MAX];
    const char *start =
        current && path_is_within(current, review->workspace) ? current : review->workspace;
    if (host_path_follow(whole, *typed == '/' ? "" : start + 1, typed + strspn(typed, "/")) < 0 ||
        !path_is_within(whole, review->workspace + 1))
        return -1;
    const char *inside = whole + strlen(review->workspace + 1);
    text_copy(out, PATH_MAX, inside + (*inside == '/'));
    return 0;
}

int review_locate(const struct review *review, const char *typed, char *out, struct error *err)
{
    if (!*typed || locate(review, typed, out) < 0)
        return fail(err, "'%s' is not in the workspace %s", typed, review->workspace);
    return 0;
}

/* Counts the changes at or under a path, and marks them if asked to. */
static size_t cover(const struct review *review, const char *path, bool mark)
{
    size_t found = 0;
    for (size_t i = changes_first_from(&review->changes, path);
         i < review->count && text_starts_with(review->items[i].change->path, path); i++) {
        if (path_is_within(review->items[i].change->path, path)) {
            review->items[i].named |= mark;
            found++;
        }
    }
    return found;
}

bool review_covers(const struct review *review, const char *path)
{
    return cover(review, path, false) > 0;
}

bool review_has_path(const struct review *review, const char *typed)
{
    char path[PATH_MAX];
    return review->count > 0 && locate(review, typed, path) == 0 && review_covers(review, path);
}

int review_name(struct review *review, char *const *paths, size_t count, struct error *err)
{
    for (size_t i = 0; count > 0 && i < review->count; i++)
        review->items[i].named = false;
    for (size_t i = 0; review->count > 0 && i < count; i++) {
        char path[PATH_MAX];
        if (review_locate(review, paths[i], path, err) < 0)
            return -1;
        if (cover(review, path, true) == 0)
            return fail(err,
                        "run %s has no change at '%s'. `scant diff --stat %s` lists its changes",
                        review_id(review).text, paths[i], review_id(review).text);
    }
    return 0;
}

void review_select(struct review *review)
{
    for (size_t i = 0; i < review->count; i++) {
        struct item *item = &review->items[i];
        item->selected = item->named && item->verdict == VERDICT_APPLY && !item->implied;
    }
}

void review_select_shown(struct review *review, bool ignored_too)
{
    for (size_t i = 0; i < review->count; i++) {
        struct item *item = &review->items[i];
        item->selected =
            item->named && !item->implied &&
            (item->verdict == VERDICT_APPLY || item->verdict == VERDICT_HELD ||
             item->verdict == VERDICT_LATER || (item->verdict == VERDICT_IGNORED && ignored_too));
    }
}

struct leftovers {
    const struct review *review;
    const char *folder;
};

static int refuse_leftover(void *context, const char *name, mode_t type)
{
    (void)type;
    const struct leftovers *leftovers = context;
    char path[PATH_MAX];
    if (host_path_join(path, leftovers->folder, name) < 0)
        return -1;
    const struct item *item = review_find(leftovers->review, path);
    return item && item->selected ? 0 : -1;
}

bool review_empties(const struct review *review, const char *folder)
{
    AUTO_CLOSE int fd = host_open_folder(review->top, folder);
    return fd >= 0 && host_list(fd, refuse_leftover, &(struct leftovers){review, folder}) == 0;
}

static bool will_have_folder(const struct review *review, const struct item *item)
{
    char folder[PATH_MAX];
    text_copy(folder, sizeof folder, item->change->path);
    path_go_up(folder);
    const struct item *above = review_find(review, folder);
    if (above && above->selected)
        return S_ISDIR(above->mode);
    AUTO_CLOSE int fd = host_open_parent(review->top, item->change->path);
    return fd >= 0;
}

/* Called for what a folder holds before the folder. */
static void settle_folders(struct review *review, struct item *item)
{
    const struct change *change = item->change;
    if (S_ISDIR(change->before.mode) && !change->mode) {
        bool wanted = item->implied ? item->named : item->selected;
        item->selected = wanted && (item->conflict || review_empties(review, change->path));
    } else if (S_ISDIR(change->before.mode) && item->selected && !item->conflict &&
               !review_empties(review, change->path)) {
        item->conflict = "the folder that it replaces still holds files";
    }
    struct item *above = item->selected && change->mode ? review_find_above(review, item) : NULL;
    if (above && S_ISDIR(above->mode) &&
        (!above->change->before.mode || above->verdict == VERDICT_APPLY))
        above->selected = true;
}

size_t review_settle(struct review *review)
{
    for (size_t i = 0; i < review->count; i++)
        review->items[i].selected &= !review->items[i].implied;
    for (size_t i = review->count; i-- > 0;)
        settle_folders(review, &review->items[i]);
    size_t conflicts = 0;
    for (size_t i = 0; i < review->count; i++) {
        struct item *item = &review->items[i];
        if (!item->selected)
            continue;
        const struct item *above = review_find_above(review, item);
        if (!item->conflict && item->mode &&
            ((above && above->selected && above->conflict) || !will_have_folder(review, item)))
            item->conflict = "the host has no such folder to put it in";
        if (!item->conflict && !loosen_is_possible(review, item))
            item->conflict = "the host does not let you write its folder";
        conflicts += item->conflict != NULL;
    }
    return conflicts;
}
