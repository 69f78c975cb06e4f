#include "stage/changes.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/journal.h"
#include "stage/table.h"

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i].path);
        free(changes->items[i].text);
    }
    free(changes->items);
    *changes = (struct changes){0};
}

int changes_add(struct changes *changes, const struct change *change, struct error *err)
{
    if (S_ISLNK(change->mode) && !change->text)
        return fail(err, "a symlink has no target");
    changes->memory +=
        sizeof *change + strlen(change->path) + (change->text ? strlen(change->text) : 0);
    if (changes->memory > CHANGES_MEMORY_MAX)
        return fail(err, "its changes take more than %s to list",
                    text_size(CHANGES_MEMORY_MAX).text);
    if (changes->count == changes->capacity) {
        size_t capacity = max_u64(16, 2 * changes->capacity);
        struct change *items = reallocarray(changes->items, capacity, sizeof *items);
        if (!items)
            return fail_memory(err);
        changes->items = items;
        changes->capacity = capacity;
    }
    struct change *copy = &changes->items[changes->count++];
    *copy = *change;
    changes->round = max_u64(changes->round, change->round);
    copy->path = strdup(change->path);
    copy->text = change->text ? strdup(change->text) : NULL;
    return copy->path && (copy->text || !change->text) ? 0 : fail_memory(err);
}

/* By path. Of two halves of one change, the host's comes first. */
static int compare_changes(const void *a, const void *b)
{
    const struct change *one = a, *other = b;
    int order = strcmp(one->path, other->path);
    return order ? order : (one->mode != 0) - (other->mode != 0);
}

void changes_sort(struct changes *changes)
{
    if (changes->count > 1)
        qsort(changes->items, changes->count, sizeof *changes->items, compare_changes);
}

size_t changes_first_from(const struct changes *changes, const char *path)
{
    size_t low = 0, high = changes->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(changes->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct change *changes_find(const struct changes *changes, const char *path)
{
    size_t at = changes_first_from(changes, path);
    return at < changes->count && strcmp(changes->items[at].path, path) == 0 ? &changes->items[at]
                                                                             : NULL;
}

uint64_t change_fingerprint(const struct change *change, const struct stat *content)
{
    struct host_state state = change->content ? host_state_of(content) : (struct host_state){0};
    uint64_t facts[] = {change->mode, change->content, state.size, state.modified};
    uint64_t hash = table_hash_bytes(0, facts, sizeof facts);
    return table_hash_bytes(hash, change->text, change->text ? strlen(change->text) : 0) | 1;
}

struct loading {
    struct changes *changes;
    bool ended;
};

static int load_record(void *context, const struct journal_record *record, struct error *err)
{
    struct loading *loading = context;
    struct changes *changes = loading->changes;
    if (record->type == JOURNAL_END && !loading->ended && record->number == changes->count) {
        loading->ended = true;
        return 0;
    }
    struct change change = {(char *)record->text,
                            record->state,
                            (uint32_t)record->number,
                            record->node,
                            *record->other_text ? (char *)record->other_text : NULL,
                            record->folder,
                            record->other_node};
    const char *source = change_source(&change);
    if (record->type != JOURNAL_CHANGE || loading->ended || !host_path_is_valid(change.path) ||
        (source && !host_path_is_valid(source)) ||
        (changes->count && strcmp(changes->items[changes->count - 1].path, change.path) >= 0))
        return fail(err, "a change makes no sense");
    return changes_add(changes, &change, err);
}

int changes_load(struct changes *out, int fd, struct error *err)
{
    struct loading loading = {out, false};
    if (journal_read(fd, load_record, &loading, err) < 0)
        return -1;
    return loading.ended ? 0 : fail(err, "its list of changes is cut short");
}

int changes_save(const struct changes *changes, int folder, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer data = {0};
    journal_encode_start(&data);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        journal_encode(
            &data, &(struct journal_record){JOURNAL_CHANGE, change->content, change->base,
                                            change->mode, change->round, .state = change->before,
                                            .text = change->path, .other_text = change->text});
    }
    journal_encode(&data, &(struct journal_record){JOURNAL_END, .number = changes->count});
    if (data.failed)
        return fail_memory(err);
    char temporary[NAME_MAX];
    snprintf(temporary, sizeof temporary, "%s.part", name);
    AUTO_CLOSE int fd = open_beneath(folder, temporary, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd >= 0 && write_full(fd, data.data, data.size) == 0 && fsync(fd) == 0 &&
        renameat(folder, temporary, folder, name) == 0 && fsync(folder) == 0)
        return 0;
    error_set_errno(err, "write the list '%s' in the run's record", name);
    unlinkat(folder, temporary, 0);
    return -1;
}
