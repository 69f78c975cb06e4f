/* git's own folder, which must stay whole for the guest whatever the host does to it. git replaces
 * and removes files and hardly ever rewrites one, so holding each open keeps it as it was. */
#include "stage/node.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"

#define DEPTH_MAX 16
/* Descriptors that are left for other uses, and those that loose objects leave for packs. */
#define SPARED 256
#define SPARED_BY_LOOSE 512
#define HEAD_PREFIX "ref: "

/* The folders that are held, besides the files at the top. */
static const char *const parts[] = {"refs", "reftable", "logs", "info", "worktrees", "objects"};

bool repository_is_transient(const struct folder *folder, const char *name)
{
    const char *dot = strrchr(name, '.');
    return (dot && strcmp(dot, ".lock") == 0) ||
           (folder->has_objects && text_starts_with(name, "tmp_")) ||
           text_starts_with(name, ".tmp") || strcmp(name, "gc.pid") == 0;
}

void repository_place(struct node *node)
{
    const struct folder *above = node->origin ? node->origin->folder : NULL;
    if (!above || !above->repository)
        return;
    bool is_part = above->repository != node->origin;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        is_part |= strcmp(node->name, parts[i]) == 0;
    node->folder->repository = is_part ? above->repository : NULL;
    node->folder->has_objects = above->has_objects || (above->repository == node->origin &&
                                                       strcmp(node->name, "objects") == 0);
}

void repository_hold(struct stage *stage, struct node *node, int folder)
{
    const struct folder *above = node->origin->folder;
    if (!above->repository || !S_ISREG(node->attributes.mode))
        return;
    struct stat status;
    bool is_loose = above->has_objects && strlen(node->origin->name) == 2;
    AUTO_CLOSE int fd = host_open_file(folder, node->name, &status);
    if (fd < 0 || fd > stage->setup.descriptors - (is_loose ? SPARED_BY_LOOSE : SPARED))
        return;
    node->seen = node->shown = host_state_of(&status);
    node->attributes.size = node->shown.size;
    node->held = take_fd(&fd);
    node->kept = true;
}

static void take_folder(struct stage *stage, struct node *folder, int depth);

static void take_entry(struct stage *stage, struct entry *entry, int *fd, int depth)
{
    if (entry && folder_fill(stage, entry, fd) > 0 && entry->node->folder &&
        entry->node->folder->repository)
        take_folder(stage, entry->node, depth + 1);
}

static void take_all_but(struct stage *stage, struct node *folder, const char *last, int depth)
{
    AUTO_CLOSE int fd = -1;
    for (size_t i = 0; i < folder->folder->slot_count; i++) {
        struct entry *entry = folder->folder->slots[i].entry;
        if (entry && !entry->node && strcmp(entry->name, last) != 0)
            take_entry(stage, entry, &fd, depth);
    }
    take_entry(stage, folder_find(stage, folder, last), &fd, depth);
}

static void take_folder(struct stage *stage, struct node *folder, int depth)
{
    if (depth <= DEPTH_MAX && folder_take_in(stage, folder) == 0)
        take_all_but(stage, folder, "pack", depth);
}

void repository_take(struct stage *stage, struct entry *entry)
{
    AUTO_CLOSE int fd = -1;
    take_entry(stage, entry, &fd, 0);
}

/* References come first and packs last. A loose reference or object is removed only once it is in a
 * pack, and an object is there before any reference to it. */
void repository_detect(struct stage *stage, struct node *folder)
{
    struct entry *references = folder_find(stage, folder, "refs");
    if (folder->folder->repository || !references || !folder_find(stage, folder, "objects"))
        return;
    /* In a continued run the guest may have a HEAD of its own, which is not yet in place. */
    char path[PATH_MAX];
    if (!folder_find(stage, folder, "HEAD") &&
        !(node_path_of_name(folder, "HEAD", path) && claim_find(stage, path)))
        return;
    folder->folder->repository = folder;
    repository_take(stage, references);
    take_all_but(stage, folder, "objects", 0);
}

/* Whether the guest has staged or committed something, rather than only refreshed its index. */
static bool has_own_index(struct stage *stage, struct node *place)
{
    char path[PATH_MAX];
    struct entry *entry = place ? folder_find(stage, place, "index") : NULL;
    if (!entry || !entry->node || !entry->node->in_journal ||
        !node_path_of_name(place, "index", path))
        return false;
    const struct claim *claim = claim_find(stage, path);
    return !claim || !claim_is_unchanged(stage, entry, claim);
}

static bool is_current_branch(struct stage *stage, struct node *place, const struct node *folder,
                              const char *name)
{
    char head[PATH_MAX] = "", branch[PATH_MAX], path[PATH_MAX];
    const struct entry *entry = folder_find(stage, place, "HEAD");
    if (!entry || !entry->node ||
        stage_read(stage, entry->node, &(struct iovec){head, sizeof head - 1}, 1, 0) < 0 ||
        !text_starts_with(head, HEAD_PREFIX))
        return false;
    head[strcspn(head, "\r\n")] = '\0';
    return node_path_of_name(folder->folder->repository, head + strlen(HEAD_PREFIX), branch) &&
           node_path_of_name(folder, name, path) && strcmp(branch, path) == 0;
}

/* Objects are only ever added. And if HEAD moved under an index of the guest's own, the guest's
 * next commit would undo the host's. */
bool repository_freezes(struct stage *stage, struct node *folder, const char *name, bool is_gone)
{
    const struct node *repository = folder->folder->repository;
    if (!repository)
        return false;
    if (folder->folder->has_objects)
        return folder_find(stage, folder, name) != NULL;
    struct node *place = repository->folder->index_place;
    if (!place || strcmp(name, "index") == 0)
        return false;
    bool moves_head = is_gone || (folder == place && strcmp(name, "HEAD") == 0) ||
                      (folder == repository && strcmp(name, "packed-refs") == 0) ||
                      strcmp(folder->name, "reftable") == 0 ||
                      is_current_branch(stage, place, folder, name);
    return moves_head && has_own_index(stage, place);
}
