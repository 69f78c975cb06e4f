/* The folders that the guest is served besides the workspace: the list for the server, and where in
 * the guest each goes. */
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "supervisor/workspace.h"

struct place {
    char kind;
    unsigned char number;
    const char *path;
};

struct listing {
    struct buffer shares;
    struct place places[FUSE_SHARES_MAX + 1];
    size_t count;
};

char *shares_make_stage(const struct record *record, const char *folder, struct error *err)
{
    char *path;
    if (asprintf(&path, "%s/%s%s" RECORD_STAGE, record->path, folder, *folder ? "/" : "") < 0) {
        error_set(err, "out of memory");
        return NULL;
    }
    AUTO_CLOSE int made = folder_make(record->dir, path + strlen(record->path) + 1, err);
    if (made < 0)
        free(take_pointer(&path));
    return path;
}

static void add(struct listing *listing, enum share_kind kind, const char *host, const char *stage,
                const char *detail, const char *path)
{
    buffer_printf(&listing->shares, "%c%s%c%s%c%s%c", kind, host, 0, stage ? stage : "", 0, detail,
                  0);
    listing->count++;
    listing->places[listing->count - 1] = (struct place){
        stage ? GUEST_PLACE_WRITABLE : GUEST_PLACE_READ_ONLY, (unsigned char)listing->count, path};
}

/* What is inside /workspace comes first, so that the workspace's second path has it too. Otherwise
 * a folder comes before what is inside it. */
static int compare_places(const void *a, const void *b)
{
    const struct place *one = a, *other = b;
    int order =
        path_is_within(other->path, GUEST_WORKSPACE) - path_is_within(one->path, GUEST_WORKSPACE);
    return order ? order : strcmp(one->path, other->path);
}

static int list_shares(struct listing *listing, const struct outside *outside,
                       const struct plan *plan, const struct record *record, struct error *err)
{
    AUTO_FREE char *git_stage = NULL, *history_stage = NULL;
    for (size_t i = 0; i < plan->mounts.count; i += 2)
        add(listing, SHARE_MOUNT, plan->mounts.items[i], NULL, "", plan->mounts.items[i + 1]);
    if (*outside->git_folder) {
        if (!plan->read_only && !(git_stage = shares_make_stage(record, RECORD_REPOSITORY, err)))
            return -1;
        add(listing, SHARE_GIT, outside->git_folder, git_stage, outside->index,
            outside->git_folder);
    }
    if (*outside->work_tree)
        add(listing, SHARE_WORK_TREE, outside->work_tree, NULL,
            plan->workspace + strlen(outside->work_tree) + 1, outside->work_tree);
    if (plan->history) {
        if (!(history_stage =
                  shares_make_stage(record, record_history_name(plan->history).text, err)))
            return -1;
        add(listing, SHARE_HISTORY, "", history_stage, "", plan->history);
    }
    return 0;
}

int shares_prepare(struct workspace *workspace, const struct plan *plan,
                   const struct record *record, struct error *err)
{
    struct listing listing = {0};
    int result = list_shares(&listing, &workspace->outside, plan, record, err);
    AUTO_BUFFER struct buffer shares = listing.shares;
    if (result < 0)
        return -1;
    if (shares.size >= sizeof workspace->settings.shares)
        return fail(err, "the paths of --mount take more than %d bytes together. Use shorter ones",
                    FUSE_SHARE_BYTES_MAX);
    memcpy(workspace->settings.shares, buffer_text(&shares), shares.size + 1);
    if (plan->same_path && strcmp(plan->workspace, GUEST_WORKSPACE) != 0)
        listing.places[listing.count++] = (struct place){GUEST_PLACE_WORKSPACE, 0, plan->workspace};
    qsort(listing.places, listing.count, sizeof *listing.places, compare_places);
    for (const struct place *place = listing.places; place < listing.places + listing.count;
         place++) {
        buffer_printf(&workspace->places, "%c%c", place->kind, place->number);
        if (path_is_within(plan->workspace ? plan->workspace : "", GUEST_HOME))
            buffer_add_text(&workspace->places, place->path);
        else
            account_add_path(&workspace->places, workspace->account, place->path);
        buffer_add(&workspace->places, "", 1);
    }
    return shares.failed || workspace->places.failed ? fail_memory(err) : 0;
}
