/* Making, linking, removing and renaming. Each checks all that can fail before it changes anything,
 * and none counts on the guest's kernel having checked first. */
#include "stage/node.h"

#include <errno.h>
#include <string.h>

#define NEW_FOLDER_SIZE 4096

int stage_lookup(struct stage *stage, struct stage_place place, struct node **out)
{
    struct entry *entry;
    int result = folder_resolve(stage, place, &entry);
    if (entry)
        follow_settle(stage, entry);
    if (entry && !entry->node)
        result = folder_resolve(stage, place, &entry);
    if (!entry)
        return result < 0 ? result : -ENOENT;
    *out = entry->node;
    if (entry->node->origin == place.folder)
        ahead_note_lookup(stage, place.folder);
    return 0;
}

/* Finds what is at a place that is about to change. */
static int open_place(struct stage *stage, struct stage_place place, struct entry **out)
{
    int result = folder_resolve(stage, place, out);
    if (result < 0)
        return result;
    return place.folder->folder->parent ? stage_admit(stage, 0, 0) : -ENOENT;
}

/* The same for a name that is about to be given. One that the host has just added and the guest
 * cannot know of gives way, and the two will be in conflict. */
static int open_target(struct stage *stage, struct stage_place place, struct entry **out)
{
    struct entry *entry = folder_find(stage, place.folder, place.name);
    if (entry && entry->unseen && !entry->node && stage_admit(stage, 0, 1) == 0) {
        entry->covers = true;
        folder_drop(stage, entry);
    }
    return open_place(stage, place, out);
}

static int check_free(struct stage *stage, struct stage_place place)
{
    struct entry *entry;
    int result = open_target(stage, place, &entry);
    return result == 0 && entry ? -EEXIST : result;
}

static void attach(struct stage *stage, struct entry *entry, struct node *node)
{
    struct node *repository = entry->folder->folder->repository;
    if (repository && strcmp(entry->name, "index") == 0)
        repository->folder->index_place = entry->folder;
    entry->node = node;
    entry->unseen = entry->doubt = false;
    if (node->folder) {
        node->folder->parent = entry->folder;
        folder_count_subfolder(entry->folder, 1);
    } else if (node->attributes.links++ > 0) {
        stage->files++;
    }
    node_touch(stage, node, false);
    node_touch(stage, entry->folder, true);
}

static struct node *detach(struct stage *stage, struct entry *entry)
{
    struct node *node = take_pointer(&entry->node);
    if (node->folder) {
        node->folder->parent = NULL;
        folder_count_subfolder(entry->folder, -1);
    } else if (--node->attributes.links > 0) {
        stage->files--;
    }
    node_touch(stage, node, false);
    node_touch(stage, entry->folder, true);
    return node;
}

/* For a node that has lost a name and will not get another in its place. */
static void let_go(struct stage *stage, struct node *node)
{
    if (node->folder) {
        node->attributes.links = 0;
        hear_unwatch(stage, node);
    }
    node_settle(stage, node);
}

static void record_name(struct stage *stage, struct stage_place place, uint64_t id)
{
    uint64_t folder = node_journal_id(stage, place.folder);
    stage_record(stage, &(struct journal_record){JOURNAL_NAME_SET, id, folder, .text = place.name});
}

static int add_name(struct stage *stage, struct stage_place place, struct node *node)
{
    struct entry *entry = folder_add(stage, place.folder, place.name);
    if (!entry)
        return -ENOMEM;
    record_name(stage, place, node_journal_id(stage, node));
    attach(stage, entry, node);
    return 0;
}

static struct node *make_node(struct stage *stage, const struct node *folder,
                              const struct stage_new *what)
{
    bool inherits = folder->attributes.mode & S_ISGID;
    uint32_t mode = what->mode & (S_IFMT | ALLPERMS);
    mode |= inherits && S_ISDIR(mode) ? S_ISGID : 0;
    AUTO_FREE char *target = what->target ? strdup(what->target) : NULL;
    struct node *node = what->target && !target ? NULL : node_make(stage, mode);
    if (!node)
        return NULL;
    struct stage_attributes *own = &node->attributes;
    own->user = what->user;
    own->group = inherits ? folder->attributes.group : what->group;
    own->device = S_ISCHR(mode) || S_ISBLK(mode) ? what->device : 0;
    own->links = node->folder ? 2 : 0;
    own->size = target ? strlen(target) : node->folder ? NEW_FOLDER_SIZE : 0;
    node_touch(stage, node, true);
    own->accessed = own->modified;
    stage->memory += target ? own->size : 0;
    stage->files++;
    node->target = take_pointer(&target);
    node->in_journal = true;
    stage_record(stage, &(struct journal_record){JOURNAL_NEW, node->id, .number = mode,
                                                 .text = node->target});
    return node;
}

static bool is_sound(struct stage_place place, const struct stage_new *what)
{
    uint32_t mode = what->mode;
    if (S_ISLNK(mode) || what->target)
        return S_ISLNK(mode) && what->target && *what->target && place.name;
    bool special = S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
    return S_ISREG(mode) || (place.name && (S_ISDIR(mode) || special));
}

int stage_make(struct stage *stage, struct stage_place place, const struct stage_new *what,
               struct node **out)
{
    if (!is_sound(place, what))
        return -EINVAL;
    int result = place.name ? check_free(stage, place) : place.folder->folder ? 0 : -ENOTDIR;
    if (result < 0 || (result = stage_admit(stage, 0, 1)) < 0 ||
        (what->target && (result = stage_admit_memory(stage, strlen(what->target))) < 0))
        return result;
    struct node *node = make_node(stage, place.folder, what);
    if (!node)
        return -ENOMEM;
    if (place.name && (result = add_name(stage, place, node)) < 0) {
        let_go(stage, node);
        return result;
    }
    *out = node;
    return 0;
}

int stage_link(struct stage *stage, struct stage_place place, struct node *node)
{
    if (node->folder)
        return -EPERM;
    if (node->orphan)
        return -ENOENT;
    if (node->attributes.links >= STAGE_LINKS_MAX)
        return -EMLINK;
    int result = check_free(stage, place);
    if (result < 0 || (result = stage_admit(stage, 0, node->attributes.links > 0)) < 0)
        return result;
    return add_name(stage, place, node);
}

static int check_removable(struct stage *stage, struct node *node, bool as_folder)
{
    if (!node->folder)
        return as_folder ? -ENOTDIR : 0;
    int result = as_folder ? folder_take_in(stage, node) : -EISDIR;
    return result == 0 && node->folder->entry_count > 0 ? -ENOTEMPTY : result;
}

int stage_remove(struct stage *stage, struct stage_place place, bool is_folder)
{
    struct entry *entry;
    int result = open_place(stage, place, &entry);
    if (result < 0 || (result = entry ? check_removable(stage, entry->node, is_folder) : -ENOENT))
        return result;
    node_journal_id(stage, entry->node);
    record_name(stage, place, 0);
    struct node *node = detach(stage, entry);
    folder_drop(stage, entry);
    let_go(stage, node);
    return 0;
}

static bool holds_folder(const struct node *outer, const struct node *folder)
{
    if (!outer->folder)
        return false;
    while (folder != outer && folder->id != STAGE_TOP)
        folder = folder->folder->parent;
    return folder == outer;
}

static int check_rename(struct stage *stage, const struct entry *source, struct stage_place to,
                        const struct entry *target, unsigned flags)
{
    if (!source || (!target && flags == RENAME_EXCHANGE))
        return -ENOENT;
    if (target && flags == RENAME_NOREPLACE)
        return -EEXIST;
    if (holds_folder(source->node, to.folder))
        return -EINVAL;
    if (!target || target->node == source->node)
        return 0;
    if (holds_folder(target->node, source->folder))
        return flags == RENAME_EXCHANGE ? -EINVAL : -ENOTEMPTY;
    return flags == RENAME_EXCHANGE ? 0
                                    : check_removable(stage, target->node, source->node->folder);
}

int stage_rename(struct stage *stage, struct stage_place from, struct stage_place to,
                 unsigned flags)
{
    if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    struct entry *source, *target;
    int result = open_place(stage, from, &source);
    if (result < 0 || (result = open_target(stage, to, &target)) < 0 ||
        (result = check_rename(stage, source, to, target, flags)) < 0)
        return result;
    if (target && target->node == source->node)
        return 0;
    if (!target && !(target = folder_add(stage, to.folder, to.name)))
        return -ENOMEM;

    struct journal_record record = {JOURNAL_MOVE, .text = to.name, .other_text = from.name};
    record.node = node_journal_id(stage, source->node);
    record.folder = node_journal_id(stage, to.folder);
    record.other_folder = node_journal_id(stage, from.folder);
    uint64_t displaced_id = target->node ? node_journal_id(stage, target->node) : 0;
    record.other_node = flags == RENAME_EXCHANGE ? displaced_id : 0;
    stage_record(stage, &record);

    struct node *displaced = target->node ? detach(stage, target) : NULL;
    attach(stage, target, detach(stage, source));
    if (displaced && flags == RENAME_EXCHANGE) {
        attach(stage, source, displaced);
        return 0;
    }
    folder_drop(stage, source);
    if (displaced)
        let_go(stage, displaced);
    return 0;
}
