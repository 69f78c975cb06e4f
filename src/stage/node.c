/* Nodes: their life and their attributes. */
#include "stage/node.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"

/* Inode numbers that are not the host's own have one of these bits. */
#define INODE_NEW (UINT64_C(1) << 61)
#define INODE_DERIVED (UINT64_C(1) << 62)

struct node *node_make(struct stage *stage, uint32_t mode)
{
    struct node *node = calloc(1, sizeof *node);
    if (!node || (S_ISDIR(mode) && !(node->folder = calloc(1, sizeof *node->folder)))) {
        free(node);
        return NULL;
    }
    node->held = -1;
    node->id = ++stage->last_id;
    node->attributes.inode = INODE_NEW | stage->setup.id_bits | node->id;
    node->attributes.mode = mode;
    table_add(&stage->nodes, &node->link, table_hash_number(node->id));
    return node;
}

static void take_content_status(struct node *node, const struct stat *status)
{
    node->attributes.size = (uint64_t)status->st_size;
    node->attributes.bytes_used = (uint64_t)status->st_blocks * S_BLKSIZE;
    node->attributes.accessed = status->st_atim;
    node->attributes.modified = status->st_mtim;
    node->attributes.changed = status->st_ctim;
    node->shown = host_state_of(status);
}

/* The host's number is kept where it can be, so that git's index stays valid. Each name of a file
 * that has several is a file of its own here, because finding the others would take a walk. */
static uint64_t inode_for(const struct stage *stage, const struct node *node,
                          const struct stat *status)
{
    bool alone = S_ISDIR(status->st_mode) || status->st_nlink == 1;
    if (!node->origin)
        return stage->setup.view->is_extra ? node->attributes.inode : status->st_ino;
    if (alone && !stage->setup.view->is_extra && status->st_dev == stage->device &&
        status->st_ino < INODE_NEW)
        return status->st_ino;
    uint64_t hash =
        table_hash_bytes(node->origin->attributes.inode, node->name, strlen(node->name));
    return INODE_DERIVED | hash >> 2;
}

bool node_come_from(struct stage *stage, struct node *node, struct node *origin, const char *name)
{
    char *copy = strdup(name);
    if (!copy)
        return false;
    free(node->name);
    node->name = copy;
    node->origin = origin;
    node->from_host = true;
    if (node->folder) {
        node->folder->stage = stage;
        node->folder->node = node;
        STAILQ_INSERT_TAIL(&stage->folders, node->folder, later);
        repository_place(node);
        hear_watch(stage, node);
    }
    return true;
}

struct node *node_from_host(struct stage *stage, struct node *origin, const char *name,
                            const struct stat *status)
{
    struct node *node = node_make(stage, status->st_mode);
    if (!node || !node_come_from(stage, node, origin, name))
        return NULL;
    node->seen = host_state_of(status);
    node->attributes.inode = inode_for(stage, node, status);
    node->attributes.user = node->attributes.group = stage->setup.owner;
    node->attributes.links = node->folder ? (uint32_t)max_u64(status->st_nlink, 1) : 1;
    take_content_status(node, status);
    if (node->folder)
        node->folder->parent = origin;
    return node;
}

void node_destroy(struct table_link *link)
{
    struct node *node = CONTAINER_OF(link, struct node, link);
    if (node->folder)
        free(node->folder->slots);
    xattrs_free(node);
    free(node->folder);
    free(node->target);
    free(node->name);
    free(node->recollection);
    close_fd(&node->held);
    free(node);
}

void node_settle(struct stage *stage, struct node *node)
{
    if (node->holds > 0 || node->copying)
        return;
    if (node->attributes.links == 0) {
        stage->memory -= xattrs_free(node);
        content_remove(stage, node);
        /* The host's folders are needed as origins, and there are only so many. */
        if (node->from_host && node->folder)
            return;
        if (!node->from_host) {
            stage_record(stage, &(struct journal_record){JOURNAL_DROP, .node = node->id});
            stage->memory -= node->target ? node->attributes.size : 0;
            stage->files--;
        }
    } else if (node->from_host && !node->kept && !node->folder) {
        content_close(stage, node);
        struct entry *entry = folder_find(stage, node->origin, node->name);
        entry->node = NULL;
        entry->doubt = false;
    } else {
        return;
    }
    base_drop(stage, node);
    table_remove(&stage->nodes, &node->link);
    node_destroy(&node->link);
}

struct node *stage_node(struct stage *stage, uint64_t id)
{
    struct table_link *link = table_find(&stage->nodes, table_hash_number(id), NULL);
    return link ? CONTAINER_OF(link, struct node, link) : NULL;
}

uint64_t stage_hold(struct node *node)
{
    node->holds++;
    return node->id;
}

void stage_release(struct stage *stage, struct node *node, uint64_t holds)
{
    node->holds -= min_u64(holds, node->holds);
    node_settle(stage, node);
}

int node_host_path(const struct node *node, char *out)
{
    char *end = out + PATH_MAX - 1, *start = end;
    *end = '\0';
    for (; node->origin; node = node->origin) {
        size_t size = strlen(node->name), slash = start != end;
        if (size + slash > (size_t)(start - out))
            return -ENAMETOOLONG;
        if (slash)
            *--start = '/';
        start = memcpy(start - size, node->name, size);
    }
    memmove(out, start, (size_t)(end - start) + 1);
    return 0;
}

bool node_path_of_name(const struct node *folder, const char *name, char *out)
{
    return node_host_path(folder, out) == 0 && host_path_join(out, out, name) == 0;
}

bool node_is_at(const struct node *node, const struct node *folder, const char *name)
{
    return node->origin == folder && strcmp(node->name, name) == 0;
}

uint64_t node_journal_id(struct stage *stage, struct node *node)
{
    if (node->orphan)
        return 0;
    /* Outermost folder first. */
    while (!node->in_journal) {
        struct node *next = node;
        while (!next->origin->in_journal)
            next = next->origin;
        uint64_t base = base_keep(stage, next);
        next->in_journal = next->kept = true;
        claim_node(stage, next);
        stage_record(stage, &(struct journal_record){JOURNAL_HOST, next->id, next->origin->id, base,
                                                     next->outdated ? 0 : base, .state = next->seen,
                                                     .text = next->name});
    }
    return node->id;
}

void node_touch(struct stage *stage, struct node *node, bool content_too)
{
    node->kept = true;
    node->attributes.changed = stage_now(stage);
    if (content_too)
        node->attributes.modified = node->attributes.changed;
}

static void refresh(struct stage *stage, struct node *node)
{
    char path[PATH_MAX];
    struct stat status;
    node->stale = false;
    if (node_host_path(node, path) < 0 || host_status(stage->setup.view->top, path, &status) < 0 ||
        !S_ISREG(status.st_mode) || view_judge(stage->setup.view, path, false) != VIEW_SHOWN)
        return;
    struct host_state now = host_state_of(&status);
    bool same = now.size == node->attributes.size && now.modified == node->shown.modified;
    struct timespec modified = node->attributes.modified;
    content_close(stage, node);
    node->reads_base = false;
    take_content_status(node, &status);
    /* What the guest built from the older version must not seem newer than this one. */
    if (same)
        node->attributes.modified = modified;
    else if (node->was_read && now.modified < stage->last_time)
        node_touch(stage, node, true);
    if (!node->in_journal)
        node->seen.mode = node->attributes.mode = status.st_mode;
    /* The guest may have had nothing of the older file but its status. */
    if (!node->was_read && !node->in_journal)
        node->seen = now;
    else
        node->outdated = true;
}

const struct stage_attributes *stage_attributes(struct stage *stage, struct node *node)
{
    if (node->stale && !node->content && !node->orphan)
        refresh(stage, node);
    return &node->attributes;
}

static void set_mode(struct stage *stage, struct node *node, uint32_t bits)
{
    uint32_t mode = (node->attributes.mode & S_IFMT) | (bits & ALLPERMS);
    if (mode == node->attributes.mode)
        return;
    node->attributes.mode = mode;
    uint64_t id = node_journal_id(stage, node);
    stage_record(stage, &(struct journal_record){JOURNAL_MODE, id, .number = bits & ALLPERMS});
}

int stage_set_attributes(struct stage *stage, struct node *node, unsigned which,
                         const struct stage_attributes *to)
{
    struct stage_attributes *own = &node->attributes;
    int result = stage_admit(stage, 0, 0);
    if (result < 0)
        return result;
    if ((which & STAGE_SET_MODE) && S_ISLNK(own->mode))
        return -EOPNOTSUPP;
    if ((which & STAGE_SET_SIZE) && (result = content_resize(stage, node, to->size)) < 0)
        return result;
    node_touch(stage, node, which & STAGE_SET_SIZE);
    if (which & STAGE_SET_MODE)
        set_mode(stage, node, to->mode);
    if (which & STAGE_SET_USER)
        own->user = to->user;
    if (which & STAGE_SET_GROUP)
        own->group = to->group;
    if (which & STAGE_SET_ACCESSED)
        own->accessed = to->accessed.tv_nsec == UTIME_NOW ? own->changed : to->accessed;
    if (which & STAGE_SET_MODIFIED)
        own->modified = to->modified.tv_nsec == UTIME_NOW ? own->changed : to->modified;
    return 0;
}

int stage_drop_privileges(struct stage *stage, struct node *node)
{
    uint32_t mode = node->attributes.mode;
    int result = stage_admit(stage, 0, 0);
    if (result == 0 && !node->folder)
        set_mode(stage, node, mode & ~(uint32_t)(S_ISUID | (mode & S_IXGRP ? S_ISGID : 0)));
    return result;
}
