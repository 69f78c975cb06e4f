/* Lists of changes that the stage takes in: those of the run that it continues, and those that were
 * applied while it runs. */
#include "stage/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "stage/changes.h"

static int make(struct stage *stage, struct stage_place place, uint32_t mode, const char *target,
                struct node **out)
{
    struct entry *entry = folder_find(stage, place.folder, place.name);
    bool covers = entry && place.folder->from_host;
    /* The host has made one since, and the two are in conflict. */
    if (entry && entry->node && !entry->node->folder)
        claim_vacate(stage, entry);
    if (entry && !entry->node)
        folder_drop(stage, entry);
    uint32_t owner = stage->setup.owner;
    int result = stage_make(stage, place, &(struct stage_new){mode, owner, owner, 0, target}, out);
    if (result == 0)
        folder_find(stage, place.folder, place.name)->covers = covers;
    return result;
}

/* Finds the folder at a place, or makes it. */
static int enter(struct stage *stage, struct stage_place place, uint32_t mode, struct node **out)
{
    struct entry *entry;
    int result = folder_resolve(stage, place, &entry);
    if (!entry || !entry->node->folder)
        return result < 0 ? result : make(stage, place, mode, NULL, out);
    *out = entry->node;
    return 0;
}

static int take_content(struct stage *stage, struct node *node, uint64_t number)
{
    struct stat status;
    AUTO_CLOSE int fd =
        open_beneath(stage->setup.folder, journal_content_name(number).text, O_RDONLY, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    node->attributes.size = (uint64_t)status.st_size;
    node->attributes.modified = status.st_mtim;
    int result = content_adopt(stage, node, number, take_fd(&fd), 0);
    content_close(stage, node);
    node->frozen = !(status.st_mode & S_IWUSR);
    return result < 0 ? result : 0;
}

static int take_change(struct stage *stage, const struct change *change)
{
    char path[PATH_MAX];
    struct node *node = stage_node(stage, STAGE_TOP);
    char *name = path;
    int result = 0;
    text_copy(path, sizeof path, change->path);
    for (char *slash; result == 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        result = enter(stage, (struct stage_place){node, name}, S_IFDIR | 0755, &node);
    }
    struct stage_place place = {node, name};
    if (result < 0 || S_ISDIR(change->mode))
        return result < 0 ? result : enter(stage, place, change->mode, &node);
    if ((result = folder_take_in(stage, node)) < 0 ||
        (result = make(stage, place, change->mode, S_ISLNK(change->mode) ? change->text : NULL,
                       &node)) < 0)
        return result;
    return change->content ? take_content(stage, node, change->content) : 0;
}

static void reserve(struct stage *stage, uint64_t number)
{
    if (number < JOURNAL_OTHERS_FILES)
        stage->last_file = max_u64(stage->last_file, number);
}

int inherit_changes(struct stage *stage, struct error *err)
{
    struct stat status;
    AUTO_CHANGES struct changes changes = {0};
    AUTO_CLOSE int fd = stage->setup.folder < 0
                            ? -1
                            : host_open_file(stage->setup.folder, JOURNAL_INHERITED, &status);
    if (fd < 0)
        return stage->setup.folder < 0 || errno == ENOENT
                   ? 0
                   : fail_errno(err, "open the changes to continue");
    if (changes_load(&changes, fd, err) < 0)
        return fail_within(err, "read the changes to continue");
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *change = &changes.items[i];
        reserve(stage, change->content);
        reserve(stage, change->base);
        claim_set(stage, change->path, change->before, change->base);
    }
    for (size_t i = 0; i < changes.count; i++) {
        int result = changes.items[i].mode ? take_change(stage, &changes.items[i]) : 0;
        errno = -result;
        if (result == -ENOSPC)
            return fail(err,
                        "the changes to continue do not fit. Raise --stage-files, or --stage-size");
        if (result < 0)
            return fail_errno(err, "continue the change to %s", changes.items[i].path);
    }
    if (stage_flush(stage) < 0 || unlinkat(stage->setup.folder, JOURNAL_INHERITED, 0) < 0)
        return fail(err, "the changes to continue cannot be written to the new stage");
    return 0;
}

/* The entry at a path, if all the folders on the way are the host's at their own places. */
static struct entry *find_entry(struct stage *stage, const char *whole)
{
    char path[PATH_MAX];
    struct node *folder = stage_node(stage, STAGE_TOP);
    char *name = path;
    text_copy(path, sizeof path, whole);
    for (char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        const struct entry *entry = folder_find(stage, folder, name);
        const struct node *inner = entry ? entry->node : NULL;
        if (!inner || !inner->folder || !node_is_at(inner, folder, name))
            return NULL;
        folder = entry->node;
    }
    return folder_find(stage, folder, name);
}

/* As the list of changes that was applied had it. */
static uint64_t fingerprint(struct stage *stage, struct node *node)
{
    char source[PATH_MAX];
    struct stat status = {0};
    struct change change = {
        .mode = node->attributes.mode, .content = node->content, .text = node->target};
    if (node->from_host && !node->content && node_host_path(node, source) == 0) {
        change.text = source;
        change.content = node->outdated ? 0 : node->base;
    }
    if (change.content)
        host_status(stage->setup.folder, journal_content_name(change.content).text, &status);
    return change_fingerprint(&change, &status);
}

int stage_take_applied(struct stage *stage, int list, bool is_from_later, struct error *err)
{
    AUTO_CHANGES struct changes applied = {0};
    uint64_t taken = stage->taken;
    stage_allow_delay(stage, NULL);
    if (changes_load(&applied, list, err) < 0)
        return fail_within(err, "read what was applied");
    if (applied.round <= taken)
        return 0;
    stage->taken = applied.round;
    stage_record(stage, &(struct journal_record){JOURNAL_TAKEN, .number = stage->taken});
    for (size_t i = 0; i < applied.count; i++) {
        const struct change *written = &applied.items[i];
        if (written->round <= taken)
            continue;
        struct entry *entry = find_entry(stage, written->path);
        if (is_from_later && !claim_find(stage, written->path) &&
            !(entry && entry->node && entry->node->in_journal))
            continue;
        claim_set(stage, written->path, written->before, written->base);
        const struct claim *claim = claim_find(stage, written->path);
        /* The guest has removed its own since, and what apply wrote has been taken for the host's.
         */
        if (claim && entry && entry->unseen && !entry->node) {
            folder_drop(stage, entry);
            continue;
        }
        /* What the guest wrote to a hidden path stays its own, or the host's would show there. */
        if (!claim || !entry || !entry->node ||
            !view_shows(stage->setup.view, written->path, S_ISDIR(written->before.mode)))
            continue;
        if (S_ISDIR(written->before.mode))
            claim_adopt(stage, entry, written->path, written->before);
        else if (!entry->node->folder && fingerprint(stage, entry->node) == written->content)
            claim_release(stage, entry, claim);
    }
    return 0;
}
