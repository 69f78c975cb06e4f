#include "stage/history.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "stage/changes.h"
#include "stage/journal.h"

static void release(struct table_link *link)
{
    free(link); /* the first member of all that a history holds */
}

void history_free(struct history *history)
{
    table_clear(&history->nodes, release);
    table_clear(&history->names, release);
    table_clear(&history->paths, release);
}

static void *allocate(struct history *history, size_t size, const char *text, struct error *err)
{
    size += strlen(text) + 1;
    void *memory = (history->memory += size) > CHANGES_MEMORY_MAX ? NULL : calloc(1, size);
    if (!memory)
        error_set(err, "it takes too much memory to read");
    return memory;
}

static void discard(struct history *history, struct table *table, struct table_link *link,
                    size_t size)
{
    history->memory -= size;
    table_remove(table, link);
    release(link);
}

static uint64_t hash_id(const struct history *history, uint64_t id)
{
    return table_hash_number(history->seed + id);
}

static struct past_node *find_node(struct history *history, uint64_t id)
{
    struct table_link *link = table_find(&history->nodes, hash_id(history, id), NULL);
    return link ? CONTAINER_OF(link, struct past_node, link) : NULL;
}

static struct past_node *add_node(struct history *history, uint64_t id, uint64_t mode,
                                  const char *text, struct error *err)
{
    if (id == 0 || find_node(history, id) || !(mode & S_IFMT) || mode > (S_IFMT | ALLPERMS)) {
        error_set(err, "a file is declared twice, or with no valid mode");
        return NULL;
    }
    struct past_node *node = allocate(history, sizeof *node, text, err);
    if (!node)
        return NULL;
    node->id = id;
    node->mode = (uint32_t)mode;
    memcpy(node->target, text, strlen(text) + 1);
    LIST_INSERT_HEAD(&history->all_nodes, node, others);
    table_add(&history->nodes, &node->link, hash_id(history, id));
    return node;
}

static uint64_t hash_name(const struct history *history, const struct past_node *folder,
                          const char *name)
{
    return table_hash_bytes(history->seed + folder->id, name, strlen(name));
}

struct past_name *history_find(struct history *history, const struct past_node *folder,
                               const char *name)
{
    uint64_t hash = hash_name(history, folder, name);
    for (struct table_link *link = NULL; (link = table_find(&history->names, hash, link));) {
        struct past_name *found = CONTAINER_OF(link, struct past_name, link);
        if (found->folder == folder && strcmp(found->text, name) == 0)
            return found;
    }
    return NULL;
}

static int set_name(struct history *history, uint64_t folder_id, const char *text, uint64_t id,
                    struct error *err)
{
    struct past_node *folder = find_node(history, folder_id), *node = find_node(history, id);
    if (!host_name_is_valid(text, strlen(text)))
        return fail(err, "'%.80s' is not a file's name", text);
    if (!folder || !S_ISDIR(folder->mode) || (id && !node))
        return fail(err, "a name refers to a file or folder that does not exist");
    struct past_name *name = history_find(history, folder, text);
    if (!name) {
        if (!(name = allocate(history, sizeof *name, text, err)))
            return -1;
        name->folder = folder;
        memcpy(name->text, text, strlen(text) + 1);
        LIST_INSERT_HEAD(&folder->names, name, siblings);
        table_add(&history->names, &name->link, hash_name(history, folder, text));
    }
    if (name->node)
        name->node->name_count--;
    if ((name->node = node))
        node->name_count++;
    if (!node) {
        LIST_REMOVE(name, siblings);
        discard(history, &history->names, &name->link, sizeof *name + strlen(text) + 1);
    }
    return 0;
}

struct past_host *history_find_host(struct history *history, const char *path)
{
    uint64_t hash = table_hash_bytes(history->seed, path, strlen(path));
    for (struct table_link *link = NULL; (link = table_find(&history->paths, hash, link));) {
        struct past_host *found = CONTAINER_OF(link, struct past_host, link);
        if (strcmp(found->path, path) == 0)
            return found;
    }
    return NULL;
}

static struct past_host *host_at(struct history *history, const char *path, struct error *err)
{
    struct past_host *host = history_find_host(history, path);
    if (host || !(host = allocate(history, sizeof *host, path, err)))
        return host;
    memcpy(host->path, path, strlen(path) + 1);
    LIST_INSERT_HEAD(&history->all_hosts, host, others);
    table_add(&history->paths, &host->link, table_hash_bytes(history->seed, path, strlen(path)));
    return host;
}

/* A folder that the guest made can become the host's folder of the same name. */
static int add_host(struct history *history, const struct journal_record *record, struct error *err)
{
    struct past_node *folder = find_node(history, record->folder);
    struct past_name *name = folder ? history_find(history, folder, record->text) : NULL;
    struct past_node *node = name ? name->node : NULL;
    uint32_t mode = record->state.mode;
    char path[PATH_MAX];
    if (!folder || !folder->host || !S_ISDIR(folder->mode) || !host_is_ordinary(mode) ||
        (node &&
         (node->id != record->node || node->host || !S_ISDIR(node->mode) || !S_ISDIR(mode))) ||
        host_path_join(path, folder->host->path, record->text) < 0)
        return fail(err, "it names a host file that the guest cannot have seen");
    if (!node && (!(node = add_node(history, record->node, mode, "", err)) ||
                  set_name(history, folder->id, record->text, node->id, err) < 0))
        return -1;
    struct past_host *host = host_at(history, path, err);
    if (!host)
        return -1;
    if (!host->seen.mode) {
        host->seen = record->state;
        host->base = record->number;
    }
    node->host = host;
    node->copy = record->other_node;
    return 0;
}

static int set_base(struct history *history, const struct journal_record *record, struct error *err)
{
    if (!host_path_is_valid(record->text) ||
        (record->state.mode && !host_is_ordinary(record->state.mode)))
        return fail(err, "it names a host file that the guest cannot have seen");
    struct past_host *host = host_at(history, record->text, err);
    if (!host)
        return -1;
    host->seen = record->state;
    host->base = record->number;
    return 0;
}

static bool alter_node(struct history *history, const struct journal_record *record)
{
    struct past_node *node = find_node(history, record->node);
    if (!node)
        return false;
    if (record->type == JOURNAL_MODE && record->number <= ALLPERMS) {
        node->mode = (node->mode & S_IFMT) | (uint32_t)record->number;
    } else if (record->type == JOURNAL_CONTENT && S_ISREG(node->mode)) {
        node->content = record->number ? record->number : node->id; /* as format 1 has it */
    } else if (record->type == JOURNAL_DROP && node != history->top && node->name_count == 0 &&
               LIST_EMPTY(&node->names)) {
        LIST_REMOVE(node, others);
        discard(history, &history->nodes, &node->link, sizeof *node + strlen(node->target) + 1);
    } else {
        return false;
    }
    return true;
}

static int play(void *context, const struct journal_record *record, struct error *err)
{
    struct history *history = context;
    switch (record->type) {
    case JOURNAL_HOST:
        return add_host(history, record, err);
    case JOURNAL_NEW:
        if (S_ISLNK(record->number) != (*record->text != '\0'))
            return fail(err, "only a symlink has a target, and each has one");
        return add_node(history, record->node, record->number, record->text, err) ? 0 : -1;
    case JOURNAL_NAME_SET:
        return set_name(history, record->folder, record->text, record->node, err);
    case JOURNAL_MOVE:
        if (set_name(history, record->folder, record->text, record->node, err) < 0)
            return -1;
        return set_name(history, record->other_folder, record->other_text, record->other_node, err);
    case JOURNAL_BASE:
        return set_base(history, record, err);
    case JOURNAL_TAKEN:
        history->taken = record->number;
        return 0;
    default:
        return alter_node(history, record) ? 0 : fail(err, "a record makes no sense");
    }
}

int history_read(struct history *history, int journal, struct error *err)
{
    *history = (struct history){.seed = table_seed()};
    if (!(history->top = add_node(history, JOURNAL_TOP_NODE, S_IFDIR, "", err)) ||
        !(history->top->host = host_at(history, "", err)))
        return -1;
    return journal_read(journal, play, history, err);
}
