/* Makes a live stage from a stored one. Its writer may have been taken over, so whatever the rest
 * of the stage counts on is checked here, or worked out again. */
#include "stage/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

#define ID_MAX (UINT64_C(1) << 48)
#define UNPACK(name) to->name = flags & 1, flags >>= 1;

struct loading {
    struct stage *stage;
    const char *at, *end;
    struct stored_head head;
    struct buffer nodes; /* of struct loaded */
};

struct loaded {
    struct node *node;
    struct stored_folder folder;
    bool is_held;
};

static bool take(struct loading *in, void *to, size_t size)
{
    if (size > (size_t)(in->end - in->at))
        return false;
    memcpy(to, in->at, size);
    in->at += size;
    return true;
}

static const char *take_bytes(struct loading *in, uint64_t *size)
{
    if (!take(in, size, sizeof *size) || *size >= (uint64_t)(in->end - in->at) || in->at[*size])
        return NULL;
    in->at += *size + 1;
    return in->at - *size - 1;
}

static const char *take_text(struct loading *in)
{
    uint64_t size;
    const char *text = take_bytes(in, &size);
    return text && size < PATH_MAX && strlen(text) == size ? text : NULL;
}

static struct node *host_folder(struct stage *stage, uint64_t id)
{
    struct node *node = stage_node(stage, id);
    return node && node->folder && node->from_host ? node : NULL;
}

static struct node *make(struct loading *in, const struct stored_node *stored, const char *text)
{
    struct stage *stage = in->stage;
    struct node *origin = host_folder(stage, stored->origin);
    char path[PATH_MAX];
    if (in->nodes.size == 0)
        return stored->id == STAGE_TOP && S_ISDIR(stored->mode) ? stage_node(stage, STAGE_TOP)
                                                                : NULL;
    if (stored->id == 0 || stored->id > in->head.last_id || stage_node(stage, stored->id) ||
        (stored->origin && (!origin || !host_name_is_valid(text, strlen(text)))))
        return NULL;
    stage->last_id = stored->id - 1;
    struct node *node = node_make(stage, stored->mode);
    if (node && origin)
        return node_come_from(stage, node, origin, text) &&
                       (!node->folder || node_host_path(node, path) == 0)
                   ? node
                   : NULL;
    if (!node || !S_ISLNK(stored->mode))
        return node;
    stage->memory += strlen(text);
    return (node->target = strdup(text)) ? node : NULL;
}

static bool take_xattrs(struct loading *in, struct node *node, uint32_t count)
{
    for (uint64_t size; count > 0; count--) {
        const char *name = take_text(in), *value = name ? take_bytes(in, &size) : NULL;
        if (!value || stage_set_xattr(in->stage, node, name, value, size, 0) < 0)
            return false;
    }
    return true;
}

static uint32_t owner_for(const struct loading *in, uint32_t stored)
{
    return stored == in->head.owner ? in->stage->setup.owner : stored;
}

static bool take_node(struct loading *in)
{
    struct stored_node stored;
    const char *text = take(in, &stored, sizeof stored) ? take_text(in) : NULL;
    struct node *to = text ? make(in, &stored, text) : NULL;
    struct loaded loaded = {to, .is_held = to && stored.is_held};
    if (!to || (to->folder && !take(in, &loaded.folder, sizeof loaded.folder)) ||
        !take_xattrs(in, to, stored.xattr_count))
        return false;
    struct timespec times[ARRAY_SIZE(stored.times)];
    for (size_t i = 0; i < ARRAY_SIZE(times); i++)
        times[i] =
            (struct timespec){(time_t)stored.times[i][0], (long)(stored.times[i][1] % SECOND)};
    to->attributes = (struct stage_attributes){stored.inode,
                                               to->target ? strlen(to->target) : stored.size,
                                               stored.bytes_used,
                                               times[0],
                                               times[1],
                                               times[2],
                                               stored.mode,
                                               owner_for(in, stored.user),
                                               owner_for(in, stored.group),
                                               to->folder ? (uint32_t)max_u64(stored.links, 1) : 0,
                                               stored.device};
    uint64_t flags = stored.flags;
    STORED_NODE_FLAGS(UNPACK)
    to->in_journal |= !to->origin;
    to->holds = in->stage->setup.is_cold ? 0 : stored.holds;
    to->content = to->folder ? 0 : stored.content;
    to->frozen = to->content != 0;
    to->charged = stored.charged;
    to->base = stored.base;
    to->seen = stored.seen;
    to->shown = stored.shown;
    if (to->folder && to->origin)
        to->folder->parent = NULL;
    buffer_add(&in->nodes, &loaded, sizeof loaded);
    return !in->nodes.failed;
}

/* A folder takes entries only once it has its own, so they make one tree. */
static bool take_entry(struct loading *in)
{
    struct stage *stage = in->stage;
    struct stored_entry stored;
    const char *name = take(in, &stored, sizeof stored) ? take_text(in) : NULL;
    if (!name || !host_name_is_valid(name, strlen(name)) || stored.position >= ID_MAX)
        return false;
    struct node *folder = stage_node(stage, stored.folder), *node = stage_node(stage, stored.node);
    if (!folder || !folder->folder || !folder->folder->parent || folder_find(stage, folder, name) ||
        stored.position <= folder->folder->last_position ||
        (node ? (node->folder && node->folder->parent) || node->orphan : !folder->from_host))
        return false;
    folder->folder->last_position = stored.position - 1;
    struct entry *to = folder_add(stage, folder, name);
    if (!to)
        return false;
    uint64_t flags = stored.flags;
    STORED_ENTRY_FLAGS(UNPACK)
    to->covers &= folder->from_host;
    to->node = node;
    if (node && node->folder)
        node->folder->parent = folder;
    else if (node)
        node->attributes.links++;
    return true;
}

static bool take_claim(struct loading *in)
{
    struct stored_claim stored;
    const char *path = take(in, &stored, sizeof stored) ? take_text(in) : NULL;
    struct claim *claim = path && host_path_is_valid(path) && !claim_find(in->stage, path)
                              ? claim_add(in->stage, path, stored.seen, stored.base)
                              : NULL;
    if (claim)
        claim->node = stored.node;
    return claim != NULL;
}

static void finish_folder(struct stage *stage, struct node *node,
                          const struct stored_folder *stored)
{
    struct folder *to = node->folder;
    uint64_t flags = stored->flags;
    STORED_FOLDER_FLAGS(UNPACK)
    to->last_position = max_u64(to->last_position, stored->last_position % ID_MAX);
    to->lost_name = stored->lost_name;
    to->repository = node->from_host ? host_folder(stage, stored->repository) : NULL;
    to->index_place = host_folder(stage, stored->index_place);
    if (to->parent)
        return;
    node->attributes.links = 0;
    to->listed = true;
    hear_unwatch(stage, node);
}

/* If git has since removed a file that was held, only the host's folder as it is now is whole. */
static void hold_again(struct stage *stage, struct node *node)
{
    char path[PATH_MAX];
    struct stat status;
    AUTO_CLOSE int fd =
        node_host_path(node, path) < 0 ? -1 : host_open_file(stage->setup.view->top, path, &status);
    if (fd >= 0 && status.st_ino == node->shown.inode)
        node->held = take_fd(&fd);
    else
        STAILQ_FIRST(&stage->folders)->due = stage->has_due = true;
}

static void finish_nodes(struct loading *in)
{
    struct stage *stage = in->stage;
    const struct loaded *first = (const void *)in->nodes.data, *end = first + in->head.node_count;
    for (const struct loaded *loaded = first; loaded < end; loaded++) {
        struct node *node = loaded->node;
        const struct entry *entry =
            node->origin ? folder_find(stage, node->origin, node->name) : NULL;
        node->kept |= !entry || entry->node != node || node->attributes.links != 1 || node->content;
        if (node->folder)
            finish_folder(stage, node, &loaded->folder);
        else if (loaded->is_held && node->origin && !node->content && !node->orphan)
            hold_again(stage, node);
    }
    for (const struct loaded *loaded = first; loaded < end; loaded++)
        node_settle(stage, loaded->node);
}

/* This run may hide more than the one that was saved. What is in its place and unchanged can be
 * taken away, but the rest would stay a window on what is hidden. An .env file is no reason to
 * refuse: it is hidden as soon as git stops tracking it, and the guest is shown no later version.
 */
static int check_hidden(const struct loading *in, struct error *err)
{
    const struct loaded *first = (const void *)in->nodes.data, *end = first + in->head.node_count;
    char path[PATH_MAX];
    for (const struct loaded *loaded = first; loaded < end; loaded++) {
        const struct node *node = loaded->node;
        bool has_name = node->folder ? node->folder->parent != NULL : node->attributes.links > 0;
        if (node->origin && node->in_journal && has_name && !node->orphan &&
            node_host_path(node, path) == 0 &&
            !view_shows(in->stage->setup.view, path, node->folder) &&
            view_judge(in->stage->setup.view, path, node->folder) != VIEW_SECRET)
            return fail(err, "the snapshot has changes to %s, which this run hides. Show it", path);
    }
    return 0;
}

static int open_journal(struct stage *stage, uint64_t size, struct error *err)
{
    if (size == 0 || stage->setup.folder < 0)
        return 0;
    stage->journal = open_beneath(stage->setup.folder, JOURNAL_NAME, O_WRONLY, 0);
    if (stage->journal < 0)
        return fail_errno(err, "open the snapshot's journal");
    stage->journal_size = size;
    return (uint64_t)lseek(stage->journal, 0, SEEK_END) == size
               ? 0
               : fail(err, "the snapshot's journal is damaged");
}

int load_stage(struct stage *stage, struct error *err)
{
    const struct stage_setup *setup = &stage->setup;
    struct loading in = {stage, setup->saved, setup->saved + setup->saved_size};
    const struct stored_head *head = &in.head;
    bool whole = take(&in, &in.head, sizeof in.head) && head->version == STORED_VERSION &&
                 head->last_id < ID_MAX && head->last_file < ID_MAX && head->node_count > 0;
    for (uint64_t i = 0; whole && i < head->node_count; i++)
        whole = take_node(&in);
    for (uint64_t i = 0; whole && i < head->entry_count; i++)
        whole = take_entry(&in);
    for (uint64_t i = 0; whole && i < head->claim_count; i++)
        whole = take_claim(&in);
    int result = !whole                       ? fail(err, "the snapshot's stage is damaged")
                 : check_hidden(&in, err) < 0 ? -1
                                              : open_journal(stage, head->journal_size, err);
    if (result == 0) {
        stage->last_id = max_u64(head->last_id, STAGE_TOP);
        stage->last_file = max_u64(stage->last_file, head->last_file);
        stage->last_time = min_u64(head->last_time, clock_read(CLOCK_REALTIME));
        stage->taken = head->taken;
        stage->bytes = head->bytes;
        stage->files = head->files;
        stage->base_bytes = head->base_bytes;
        stage->base_files = head->base_files;
        finish_nodes(&in);
        if (setup->is_cold)
            follow_hide(stage);
        follow_pass(stage);
        stage_flush(stage);
    }
    buffer_free(&in.nodes);
    return result;
}
