#include "stage/stored.h"

#include <errno.h>
#include <string.h>

#include "stage/table.h"

#define PACK(name) flags |= (uint64_t)from->name << bit++;

struct saving {
    struct buffer *out;
    struct stored_head head;
};

static void add_bytes(struct buffer *out, const void *data, uint64_t size)
{
    buffer_add(out, &size, sizeof size);
    buffer_add(out, data, size);
    buffer_add(out, "", 1);
}

static void add_text(struct buffer *out, const char *text)
{
    add_bytes(out, text ? text : "", text ? strlen(text) : 0);
}

static uint64_t id_of(const struct node *node)
{
    return node ? node->id : 0;
}

static void add_folder(struct buffer *out, const struct folder *from)
{
    uint64_t flags = 0, bit = 0;
    STORED_FOLDER_FLAGS(PACK)
    struct stored_folder stored = {flags, from->last_position, from->lost_name,
                                   id_of(from->repository), id_of(from->index_place)};
    buffer_add(out, &stored, sizeof stored);
}

static void add_node(struct saving *saving, struct node *from)
{
    static char names[STAGE_XATTR_BYTES_MAX];
    const struct stage_attributes *own = &from->attributes;
    const struct timespec times[] = {own->accessed, own->modified, own->changed};
    const char *end = names + stage_list_xattrs(from, names);
    uint64_t flags = 0, bit = 0;
    STORED_NODE_FLAGS(PACK)
    struct stored_node stored = {from->id,        id_of(from->origin), from->holds, flags,
                                 from->held >= 0, own->inode,          own->size,   own->bytes_used,
                                 {{0}},           own->mode,           own->user,   own->group,
                                 own->links,      own->device,         0,           from->content,
                                 from->charged,   from->base,          from->seen,  from->shown};
    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        stored.times[i][0] = (uint64_t)times[i].tv_sec;
        stored.times[i][1] = (uint64_t)times[i].tv_nsec;
    }
    for (const char *name = names; name < end; name += strlen(name) + 1)
        stored.xattr_count++;
    buffer_add(saving->out, &stored, sizeof stored);
    add_text(saving->out, from->from_host ? from->name : from->target);
    if (from->folder)
        add_folder(saving->out, from->folder);
    for (const char *name = names; name < end; name += strlen(name) + 1) {
        const void *value = NULL;
        ssize_t size = stage_get_xattr(from, name, &value);
        add_text(saving->out, name);
        add_bytes(saving->out, value, (uint64_t)size);
    }
    from->frozen = from->content != 0;
    saving->head.node_count++;
}

static void add_other_node(void *saving, struct table_link *link)
{
    struct node *node = CONTAINER_OF(link, struct node, link);
    if (!node->from_host || !node->folder)
        add_node(saving, node);
}

static void add_entries(struct saving *saving, struct node *top)
{
    AUTO_BUFFER struct buffer queue = {0};
    buffer_add(&queue, &top, sizeof(struct node *));
    for (size_t i = 0; i < queue.size / sizeof(struct node *); i++) {
        const struct folder *folder = ((struct node **)(void *)queue.data)[i]->folder;
        for (size_t slot = 0; slot < folder->slot_count; slot++) {
            const struct entry *from = folder->slots[slot].entry;
            uint64_t flags = 0, bit = 0;
            if (!from)
                continue;
            STORED_ENTRY_FLAGS(PACK)
            struct stored_entry stored = {from->folder->id, id_of(from->node), from->position,
                                          flags};
            buffer_add(saving->out, &stored, sizeof stored);
            add_text(saving->out, from->name);
            saving->head.entry_count++;
            if (from->node && from->node->folder)
                buffer_add(&queue, &from->node, sizeof(struct node *));
        }
    }
    saving->out->failed |= queue.failed;
}

static void add_claim(void *context, struct table_link *link)
{
    struct saving *saving = context;
    const struct claim *claim = CONTAINER_OF(link, struct claim, link);
    struct stored_claim stored = {claim->seen, claim->base, claim->node};
    buffer_add(saving->out, &stored, sizeof stored);
    add_text(saving->out, claim->path);
    saving->head.claim_count++;
}

int stage_save(struct stage *stage, struct buffer *out, uint64_t *journal_size, uint64_t *last_file)
{
    slow_finish_all(stage);
    if (stage_flush(stage) < 0)
        return -EIO;
    stage->is_pinned = true;
    stage->last_pinned = stage->last_file;
    for (size_t i = 0; i < OPEN_FILES_MAX; i++)
        if (stage->open_files[i].node)
            content_close(stage, stage->open_files[i].node);
    size_t start = out->size;
    struct saving saving = {out,
                            {STORED_VERSION, stage->setup.owner, stage->last_id,
                             *last_file = stage->last_file, stage->last_time, stage->taken,
                             *journal_size = stage->journal_size, stage->bytes, stage->files,
                             stage->base_bytes, stage->base_files}};
    buffer_add(out, &saving.head, sizeof saving.head);
    for (struct folder *folder = STAILQ_FIRST(&stage->folders); folder;
         folder = STAILQ_NEXT(folder, later))
        add_node(&saving, folder->node);
    table_visit(&stage->nodes, add_other_node, &saving);
    add_entries(&saving, stage_node(stage, STAGE_TOP));
    table_visit(&stage->claims, add_claim, &saving);
    if (out->failed)
        return -ENOMEM;
    memcpy(out->data + start, &saving.head, sizeof saving.head);
    return 0;
}
