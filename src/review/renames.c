#include "review/renames.h"

#include <git2/sys/hashsig.h>

#include "base/fd.h"
#include "review/sides.h"
#include "stage/table.h"

#define SIMILARITY_LEAST 50 /* as git has it */
/* Past these, only what the guest moved and did not write is paired. */
#define PAIRS_MAX 1000000
#define FILE_MAX MIB

struct candidate {
    struct item *item;
    uint64_t size, hash;
    git_hashsig *signature; /* NULL unless it is text */
};

static bool is_gone(const struct item *item)
{
    return item && item->selected && !item->mode && S_ISREG(item->now.mode) && !item->conflict &&
           !item->host_closed && !item->renamed;
}

/* Held files are shown in full, since the same content can mean more under a new name. */
static bool is_new(const struct item *item)
{
    return item->selected && S_ISREG(item->mode) && !item->now.mode && !item->conflict &&
           item->verdict == VERDICT_APPLY && !item->is_build_file && !item->renamed;
}

static void pair(struct item *gone, struct item *new, int similarity)
{
    gone->renamed = new;
    new->renamed = gone;
    gone->similarity = new->similarity = similarity;
}

static int describe(const struct review *review, struct candidate *candidate, struct error *err)
{
    AUTO_SIDE struct side side = {0};
    if ((candidate->item->mode ? side_of_guest : side_of_host)(review, candidate->item, &side,
                                                               err) < 0)
        return -1;
    candidate->size = side.data.size;
    candidate->hash = table_hash_bytes(0, buffer_text(&side.data), side.data.size);
    if (!side_is_binary(&side) &&
        git_hashsig_create(&candidate->signature, buffer_text(&side.data), side.data.size,
                           GIT_HASHSIG_ALLOW_SMALL_FILES) < 0)
        candidate->signature = NULL;
    return 0;
}

/* The hash is no defence, and a pair that is called the same shows no content. */
static bool is_same(const struct review *review, const struct candidate *gone,
                    const struct candidate *new)
{
    AUTO_SIDE struct side old = {0}, fresh = {0};
    struct error ignored;
    return gone->size == new->size &&
           gone->hash == new->hash &&side_of_host(review, gone->item, &old, &ignored) == 0 &&
           side_of_guest(review, new->item, &fresh, &ignored) == 0 && sides_are_same(&old, &fresh);
}

static int score(const struct review *review, const struct candidate *gone,
                 const struct candidate *new, int least)
{
    if (gone->size == 0 || !is_gone(gone->item))
        return 0;
    if (is_same(review, gone, new))
        return RENAME_SAME;
    int likeness = least < RENAME_SAME && gone->signature && new->signature
                       ? git_hashsig_compare(gone->signature, new->signature)
                       : 0;
    return likeness < RENAME_SAME ? likeness : RENAME_SAME - 1;
}

/* The files that are gone come first in `all`. */
static void pair_best(const struct review *review, struct candidate *all, size_t gone_count,
                      size_t count, int least)
{
    for (struct candidate *new = all + gone_count; new < all + count; new ++) {
        struct candidate *best = NULL;
        int best_score = least - 1;
        for (struct candidate *gone = all;
             gone < all + gone_count && is_new(new->item) && best_score < RENAME_SAME; gone++) {
            int likeness = score(review, gone, new, least);
            if (likeness > best_score) {
                best = gone;
                best_score = likeness;
            }
        }
        if (best)
            pair(best->item, new->item, best_score);
    }
}

static int pair_by_content(struct review *review, struct error *err)
{
    AUTO_FREE struct candidate *all = calloc(review->count + 1, sizeof *all);
    size_t count = 0;
    if (!all)
        return fail_memory(err);
    for (struct item *item = review->items; item < review->items + review->count; item++)
        if (is_gone(item) && item->now.size <= FILE_MAX)
            all[count++].item = item;
    size_t gone_count = count;
    for (struct item *item = review->items; item < review->items + review->count; item++)
        if (is_new(item) && item->size <= FILE_MAX)
            all[count++].item = item;
    size_t pairs = gone_count * (count - gone_count);
    if (pairs == 0 || pairs > PAIRS_MAX)
        return 0;
    git_start();
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = describe(review, &all[i], err);
    if (result == 0) {
        pair_best(review, all, gone_count, count, RENAME_SAME);
        pair_best(review, all, gone_count, count, SIMILARITY_LEAST);
    }
    for (size_t i = 0; i < count; i++)
        git_hashsig_free(all[i].signature);
    return result;
}

/* A content file is the VMM's word for what the host's file had. */
static bool is_unwritten(const struct review *review, const struct item *gone,
                         const struct item *new)
{
    struct stat status, own;
    AUTO_CLOSE int host = -1, content = -1;
    return !new->change->content ||
           ((host = host_open_file(review->top, gone->change->path, &status)) >= 0 &&
            review_open_content(review, new->change, &content, &own, &(struct error){0}) == 0 &&
            status.st_size == own.st_size && host_same_bytes(host, content, (uint64_t)own.st_size));
}

int renames_find(struct review *review, struct error *err)
{
    for (struct item *item = review->items; item < review->items + review->count; item++) {
        const char *source = is_new(item) ? change_source(item->change) : NULL;
        struct item *gone = source ? review_find(review, source) : NULL;
        if (is_gone(gone) && is_unwritten(review, gone, item))
            pair(gone, item, RENAME_SAME);
    }
    return pair_by_content(review, err);
}
