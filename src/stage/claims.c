/* Which of the host's paths are the guest's business, and how one becomes the host's again. Each
 * step's records are in an order that leaves a journal cut anywhere with no change made up. */
#include "stage/node.h"

#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "stage/tracked.h"

struct claim *claim_find(struct stage *stage, const char *path)
{
    if (stage->claims.count == 0)
        return NULL;
    uint64_t hash = table_hash_bytes(stage->seed, path, strlen(path));
    for (struct table_link *link = NULL; (link = table_find(&stage->claims, hash, link));) {
        struct claim *claim = CONTAINER_OF(link, struct claim, link);
        if (strcmp(claim->path, path) == 0)
            return claim;
    }
    return NULL;
}

struct claim *claim_add(struct stage *stage, const char *path, struct host_state seen,
                        uint64_t base)
{
    size_t size = strlen(path);
    struct claim *claim = malloc(sizeof *claim + size + 1);
    /* Without it the host's name would come back, so no more changes can be recorded. */
    stage->unwritten.failed |= !claim;
    if (!claim)
        return NULL;
    *claim = (struct claim){.seen = seen, .base = base};
    memcpy(claim->path, path, size + 1);
    table_add(&stage->claims, &claim->link, table_hash_bytes(stage->seed, path, size));
    return claim;
}

void claim_node(struct stage *stage, struct node *node)
{
    char path[PATH_MAX];
    if (node_host_path(node, path) < 0)
        return;
    struct claim *claim = claim_find(stage, path);
    if (claim || (claim = claim_add(stage, path, node->seen, node->base)))
        claim->node = node->id;
}

bool claim_is_lent(struct stage *stage, const struct claim *claim, const struct entry *entry)
{
    const struct node *first = stage_node(stage, claim->node);
    return first && first != entry->node && !first->content && first->base == claim->base;
}

void claim_set(struct stage *stage, const char *path, struct host_state seen, uint64_t base)
{
    struct claim *claim = claim_find(stage, path);
    if (!claim && !seen.mode)
        return;
    stage_record(
        stage, &(struct journal_record){JOURNAL_BASE, .number = base, .state = seen, .text = path});
    if (!claim) {
        claim_add(stage, path, seen, base);
    } else if (seen.mode) {
        claim->seen = seen;
        claim->base = base;
    } else {
        table_remove(&stage->claims, &claim->link);
        free(claim);
    }
}

static void leave_journal(struct stage *stage, const struct entry *entry)
{
    char path[PATH_MAX];
    if (node_path_of_name(entry->folder, entry->name, path))
        claim_set(stage, path, (struct host_state){0}, 0);
    stage_record(stage, &(struct journal_record){JOURNAL_NAME_SET, .folder = entry->folder->id,
                                                 .text = entry->name});
}

void claim_vacate(struct stage *stage, struct entry *entry)
{
    struct node *node = entry->node;
    if (node->in_journal)
        leave_journal(stage, entry);
    entry->node = NULL;
    node->orphan = !node->in_journal;
    node->attributes.links = 0;
    if (node->folder) {
        node->folder->parent = NULL;
        node->folder->listed = true;
        folder_count_subfolder(entry->folder, -1);
        hear_unwatch(stage, node);
    }
    node_settle(stage, node);
}

void claim_release(struct stage *stage, struct entry *entry, const struct claim *claim)
{
    struct node *node = entry->node;
    bool was_new = !node->from_host, is_counted = was_new || node->content;
    uint64_t files = stage->files;
    if (node->attributes.links != 1 || node->copying || !node->in_journal ||
        !node_come_from(stage, node, entry->folder, entry->name))
        return;
    node->seen = node->shown = claim->seen;
    node->shares_base =
        claim_is_lent(stage, claim, entry) || (node->shares_base && node->base == claim->base);
    node->base = claim->base;
    leave_journal(stage, entry);
    stage_record(stage, &(struct journal_record){JOURNAL_DROP, .node = node->id});
    content_remove(stage, node);
    base_forget(stage, node);
    close_fd(&node->held);
    stage->files = files - is_counted;
    stage->memory -= node->target ? node->attributes.size : 0;
    free(take_pointer(&node->target));
    node->in_journal = node->stale = node->outdated = node->reads_base = node->remembered = false;
    node->kept = node->was_read = true;
}

void claim_adopt(struct stage *stage, struct entry *entry, const char *path,
                 struct host_state state)
{
    struct node *node = entry->node;
    const struct claim *claim = claim_find(stage, path);
    const struct node *former = claim ? stage_node(stage, claim->node) : NULL;
    bool is_elsewhere = former && former->folder && former->folder->parent;
    if (!node->folder || node->from_host || is_elsewhere ||
        !node_come_from(stage, node, entry->folder, entry->name))
        return;
    node->seen = node->shown = state;
    node->folder->listed = node->folder->due = stage->has_due = true;
    /* The host's folders are never freed, so the guest pays for each but the first at one path. */
    stage->files -= !former;
    claim_node(stage, node);
    stage_record(stage, &(struct journal_record){JOURNAL_HOST, node->id, entry->folder->id,
                                                 .state = state, .text = entry->name});
}

bool claim_is_unchanged(struct stage *stage, struct entry *entry, const struct claim *claim)
{
    struct node *node = entry->node;
    struct stat status;
    if (!S_ISREG(node->attributes.mode) || node->attributes.links != 1 || node->copying)
        return false;
    bool is_index = entry->folder->folder->repository && strcmp(entry->name, "index") == 0;
    if (!is_index && node->attributes.mode != claim->seen.mode)
        return false;
    if (!node->content)
        return node_is_at(node, entry->folder, entry->name);
    if (!claim->base)
        return false;
    AUTO_CLOSE int base =
        host_open_file(stage->setup.folder, journal_content_name(claim->base).text, &status);
    int own = content_open(stage, node);
    if (base < 0 || own < 0)
        return false;
    /* git rewrites its index even for `git status`. */
    if (is_index)
        return tracked_same_entries(base, own);
    return (uint64_t)status.st_size == node->attributes.size &&
           host_same_bytes(base, own, node->attributes.size);
}
