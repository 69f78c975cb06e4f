/* The names in a folder. The host's are taken in when the guest first looks inside. From then
 * on a name exists only if it is here, byte for byte, so that a host file system that ignores case
 * offers no second spelling of a hidden file. */
#include "stage/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "stage/glob.h"

#define POSITION_SELF 1
#define POSITION_PARENT 2

static uint64_t hash_of(const struct stage *stage, const struct node *folder, const char *name)
{
    return table_hash_bytes(stage->seed + folder->id, name, strlen(name));
}

struct entry *folder_find(struct stage *stage, const struct node *folder, const char *name)
{
    uint64_t hash = hash_of(stage, folder, name);
    for (struct table_link *link = NULL; (link = table_find(&stage->entries, hash, link));) {
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        if (entry->folder == folder && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

static bool make_room(struct folder *folder)
{
    if (folder->slot_count < folder->capacity)
        return true;
    size_t kept = 0;
    for (size_t i = 0; i < folder->slot_count; i++)
        if (folder->slots[i].entry)
            folder->slots[kept++] = folder->slots[i];
    folder->slot_count = kept;
    size_t capacity = max_u64(4, 2 * kept);
    struct slot *slots = reallocarray(folder->slots, capacity, sizeof *slots);
    if (!slots)
        return false;
    folder->slots = slots;
    folder->capacity = capacity;
    return true;
}

struct entry *folder_add(struct stage *stage, struct node *folder, const char *name)
{
    struct folder *own = folder->folder;
    size_t size = strlen(name) + 1;
    struct entry *entry = make_room(own) ? malloc(sizeof *entry + size) : NULL;
    if (!entry)
        return NULL;
    own->last_position = max_u64(own->last_position, POSITION_PARENT) + 1;
    *entry = (struct entry){.folder = folder, .position = own->last_position};
    memcpy(entry->name, name, size);
    own->slots[own->slot_count++] = (struct slot){entry->position, entry};
    own->entry_count++;
    table_add(&stage->entries, &entry->link, hash_of(stage, folder, name));
    return entry;
}

static size_t first_slot_after(const struct folder *folder, uint64_t position)
{
    size_t low = 0, high = folder->slot_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (folder->slots[middle].position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void folder_drop(struct stage *stage, struct entry *entry)
{
    struct folder *folder = entry->folder->folder;
    if (entry->covers && stage->setup.path)
        hear_later(entry->folder, entry->name, 0);
    folder->slots[first_slot_after(folder, entry->position - 1)].entry = NULL;
    folder->entry_count--;
    table_remove(&stage->entries, &entry->link);
    free(entry);
}

struct intake {
    struct stage *stage;
    struct node *folder;
    char path[PATH_MAX];
};

bool folder_admits(struct stage *stage, struct node *folder, const char *path, mode_t mode)
{
    if (!host_is_ordinary(mode) || (folder->folder->repository &&
                                    repository_is_transient(folder->folder, path_last_name(path))))
        return false;
    enum view_verdict verdict = view_judge(stage->setup.view, path, S_ISDIR(mode));
    if (verdict == VIEW_SECRET)
        stage_notice(stage, &stage->told_secret, STAGE_NOTICE_SECRET, path);
    folder->folder->has_hidden |= verdict != VIEW_SHOWN && !S_ISDIR(mode);
    return verdict == VIEW_SHOWN;
}

static int take_name(void *context, const char *name, mode_t type)
{
    struct intake *intake = context;
    struct stage *stage = intake->stage;
    char path[PATH_MAX];
    if (host_path_join(path, intake->path, name) < 0)
        return -1;
    if (!folder_admits(stage, intake->folder, path, type) ||
        folder_find(stage, intake->folder, name) || claim_find(stage, path))
        return 0;
    return folder_add(stage, intake->folder, name) ? 0 : -1;
}

int folder_take_in(struct stage *stage, struct node *folder)
{
    if (!folder->folder)
        return -ENOTDIR;
    if (folder->folder->listed || !folder->from_host)
        return 0;
    struct intake intake = {.stage = stage, .folder = folder};
    int result = node_host_path(folder, intake.path);
    if (result < 0)
        return result;
    AUTO_CLOSE int fd = host_open_folder(stage->setup.view->top, intake.path);
    if ((fd < 0 || host_list(fd, take_name, &intake) < 0) && !host_is_gone(errno))
        return -errno;
    folder->folder->listed = true;
    repository_detect(stage, folder);
    return 0;
}

int folder_fill(struct stage *stage, struct entry *entry, int *fd)
{
    if (entry->node)
        return 1;
    const struct view *view = stage->setup.view;
    char path[PATH_MAX];
    struct stat status;
    int result = node_host_path(entry->folder, path);
    if (result < 0)
        return result;
    if (*fd < 0)
        *fd = host_open_folder(view->top, path);
    if (*fd < 0 || fstatat(*fd, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (!host_is_gone(errno))
            return -errno;
        status.st_mode = 0;
    }
    /* Judged again, since a file may have become a folder or the reverse. */
    if (host_path_join(path, path, entry->name) < 0 ||
        !folder_admits(stage, entry->folder, path, status.st_mode)) {
        folder_drop(stage, entry);
        return 0;
    }
    if (!(entry->node = node_from_host(stage, entry->folder, entry->name, &status)))
        return -ENOMEM;
    repository_hold(stage, entry->node, *fd);
    return 1;
}

/* A folder with one link is on a file system that does not count subfolders. */
void folder_count_subfolder(struct node *folder, int change)
{
    if (folder->attributes.links >= (change > 0 ? 2u : 3u))
        folder->attributes.links += (uint32_t)change;
}

int folder_resolve(struct stage *stage, struct stage_place place, struct entry **out)
{
    AUTO_CLOSE int fd = -1;
    *out = NULL;
    int result = folder_take_in(stage, place.folder);
    struct entry *entry = result < 0 ? NULL : folder_find(stage, place.folder, place.name);
    if (entry && (result = folder_fill(stage, entry, &fd)) > 0)
        *out = entry;
    return result < 0 ? result : 0;
}

int stage_list(struct stage *stage, struct node *folder, uint64_t after,
               bool (*visit)(void *context, const char *name, struct node *node, uint64_t position),
               void *context)
{
    int result = folder_take_in(stage, folder);
    if (result < 0)
        return result;
    struct folder *own = folder->folder;
    own->shown = true;
    if (!own->parent || (after < POSITION_SELF && !visit(context, ".", folder, POSITION_SELF)) ||
        (after < POSITION_PARENT && !visit(context, "..", own->parent, POSITION_PARENT)))
        return 0;
    AUTO_CLOSE int fd = -1;
    for (size_t i = first_slot_after(own, after); i < own->slot_count; i++) {
        struct entry *entry = own->slots[i].entry;
        if (entry)
            follow_settle(stage, entry);
        if (!entry || (result = folder_fill(stage, entry, &fd)) == 0)
            continue;
        if (result < 0)
            return result;
        if (!visit(context, entry->name, entry->node, entry->position))
            break;
    }
    return 0;
}
