#include "image/tree.h"

#include <limits.h>
#include <search.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Nodes are shared by hard links and dropped by whiteouts, so all memory is freed at the end. */
struct tree_block {
    struct tree_block *next;
    bool is_node;
    alignas(max_align_t) char data[];
};

static void keep_entry(void *entry)
{
    (void)entry;
}

void tree_free(struct tree *tree)
{
    while (tree->blocks) {
        struct tree_block *block = tree->blocks;
        tree->blocks = block->next;
        if (block->is_node)
            tree_empty((struct node *)(void *)block->data);
        free(block);
    }
    *tree = (struct tree){0};
}

void *tree_keep(struct tree *tree, const void *data, size_t size, struct error *err)
{
    tree->memory += sizeof(struct tree_block) + size;
    if (tree->memory > TREE_MEMORY_MAX) {
        error_set(err, "the image's names, links and attributes pass the limit of %s",
                  text_size(TREE_MEMORY_MAX).text);
        return NULL;
    }
    struct tree_block *block = calloc(1, sizeof *block + size + 1);
    if (!block) {
        error_set(err, "out of memory");
        return NULL;
    }
    block->next = tree->blocks;
    tree->blocks = block;
    return data ? memcpy(block->data, data, size) : block->data;
}

struct node *tree_node(struct tree *tree, uint32_t mode, struct error *err)
{
    struct node *node = tree_keep(tree, NULL, sizeof *node, err);
    if (node) {
        tree->blocks->is_node = true;
        node->mode = mode;
    }
    return node;
}

struct node *tree_text_node(struct tree *tree, uint32_t mode, const char *text, struct error *err)
{
    size_t size = strlen(text);
    if (S_ISLNK(mode) && (size == 0 || size > TREE_TARGET_MAX)) {
        error_set(err, "a symlink's target must have 1 to %d bytes", TREE_TARGET_MAX);
        return NULL;
    }
    struct node *node = tree_node(tree, mode, err);
    if (!node || !(node->text = tree_keep(tree, text, size, err)))
        return NULL;
    node->size = size;
    return node;
}

int tree_init(struct tree *tree, struct error *err)
{
    *tree = (struct tree){0};
    if (!(tree->root = tree_node(tree, S_IFDIR | 0755, err)))
        return -1;
    tree->root->parent = tree->root;
    return 0;
}

static bool attribute_is_portable(const char *name)
{
    if (strcmp(name, "security.selinux") == 0 || text_starts_with(name, "trusted.overlay."))
        return false;
    return text_starts_with(name, "user.") || text_starts_with(name, "security.") ||
           text_starts_with(name, "trusted.");
}

int tree_set_attribute(struct tree *tree, struct node *node, const char *name, const void *value,
                       size_t size, struct error *err)
{
    if (!attribute_is_portable(name))
        return 0;
    if (strlen(name) > XATTR_NAME_MAX)
        return fail(err, "an extended attribute's name is longer than %d bytes", XATTR_NAME_MAX);
    struct attribute *added = tree_keep(tree, NULL, sizeof *added, err);
    if (!added || !(added->name = tree_keep(tree, name, strlen(name), err)) ||
        !(added->value = tree_keep(tree, value, size, err)))
        return -1;
    added->size = size;
    added->next = node->attributes;
    node->attributes = added;
    return 0;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct tree_entry *)a)->name, ((const struct tree_entry *)b)->name);
}

struct tree_entry *tree_entry(const struct node *folder, const char *name)
{
    struct tree_entry **found =
        tfind(&(struct tree_entry){name}, &folder->entries, compare_entries);
    return found ? *found : NULL;
}

int tree_link(struct tree *tree, struct node *folder, const char *name, struct node *node,
              struct error *err)
{
    size_t length = strlen(name);
    if (length > NAME_MAX)
        return fail(err, "a name is longer than %d bytes", NAME_MAX);
    if (length == 0 || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(err, "\"%s\" cannot be a file's name", name);
    if (++tree->entry_count > TREE_ENTRIES_MAX)
        return fail(err, "the image has more than the limit of %d entries", TREE_ENTRIES_MAX);
    struct tree_entry *entry = tree_entry(folder, name);
    if (!entry) {
        if (!(entry = tree_keep(tree, NULL, sizeof *entry + length, err)))
            return -1;
        entry->name = memcpy(entry + 1, name, length);
        if (!tsearch(entry, &folder->entries, compare_entries))
            return fail_memory(err);
    }
    entry->node = node;
    entry->layer = tree->layer;
    if (S_ISDIR(node->mode))
        node->parent = folder;
    return 0;
}

void tree_unlink(struct node *folder, const char *name)
{
    tdelete(&(struct tree_entry){name}, &folder->entries, compare_entries);
}

void tree_empty(struct node *folder)
{
    tdestroy(take_pointer(&folder->entries), keep_entry);
}

static void collect_entry(const void *slot, VISIT visit, void *list)
{
    if (visit == postorder || visit == leaf)
        buffer_add(list, slot, sizeof(struct tree_entry *));
}

struct tree_entry **tree_list(const struct node *folder, size_t *count, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    twalk_r(folder->entries, collect_entry, &list);
    if (count)
        *count = list.size / sizeof(struct tree_entry *);
    buffer_add(&list, &(struct tree_entry *){NULL}, sizeof(struct tree_entry *));
    if (!list.failed)
        return take_pointer(&list.data);
    error_set(err, "out of memory");
    return NULL;
}

struct walk {
    struct tree *tree;
    bool makes_folders;
    unsigned symlinks;
    struct error *err;
};

/* One component. A walk that makes folders is on its way to a change, so it marks its trail. */
static struct node *step(struct walk *walk, struct node *folder, const char *name)
{
    if (strcmp(name, ".") == 0)
        return folder;
    if (strcmp(name, "..") == 0)
        return folder->parent;
    struct tree_entry *entry = tree_entry(folder, name);
    if (entry && walk->makes_folders)
        entry->layer = walk->tree->layer;
    if (entry || !walk->makes_folders)
        return entry ? entry->node : NULL;
    struct node *made = tree_node(walk->tree, S_IFDIR | 0755, walk->err);
    return made && tree_link(walk->tree, folder, name, made, walk->err) == 0 ? made : NULL;
}

static struct node *resolve(struct walk *walk, struct node *at, const char *path, bool follow)
{
    if (*path == '/')
        at = walk->tree->root;
    while (at && *(path += strspn(path, "/"))) {
        char name[NAME_MAX + 2];
        size_t length = strcspn(path, "/");
        text_copy(name, min_u64(sizeof name, length + 1), path);
        path += length;
        if (!S_ISDIR(at->mode)) {
            error_set(walk->err, "the path leads through a file that is not a folder");
            return NULL;
        }
        struct node *folder = at;
        at = step(walk, folder, name);
        if (!at || !S_ISLNK(at->mode) || (!follow && !*path))
            continue;
        if (++walk->symlinks > TREE_SYMLINKS_MAX) {
            error_set(walk->err, "the path leads through more than %d symlinks", TREE_SYMLINKS_MAX);
            return NULL;
        }
        walk->tree->symlinks_followed++;
        at = resolve(walk, folder, at->text, true);
    }
    return at;
}

struct node *tree_find(struct tree *tree, const char *path, bool follow)
{
    struct error ignored;
    return resolve(&(struct walk){tree, .err = &ignored}, tree->root, path, follow);
}

struct node *tree_folder(struct tree *tree, const char *path, struct error *err)
{
    struct node *found = resolve(&(struct walk){tree, true, .err = err}, tree->root, path, true);
    if (!found || S_ISDIR(found->mode))
        return found;
    error_set(err, "%s is not a folder", path);
    return NULL;
}

struct node *tree_parent(struct tree *tree, const char *path, const char **name, struct error *err)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    AUTO_FREE char *folder = strndup(path, slash ? (size_t)(slash - path) : 0);
    if (folder)
        return tree_folder(tree, folder, err);
    error_set(err, "out of memory");
    return NULL;
}

int tree_put(struct tree *tree, const char *path, struct node *node, struct error *err)
{
    const char *name;
    struct node *folder = node ? tree_parent(tree, path, &name, err) : NULL;
    if (!folder || tree_link(tree, folder, name, node, err) < 0)
        return fail_within(err, "%s", path);
    return 0;
}

int tree_read(const struct node *file, uint64_t offset, void *data, size_t size, struct error *err)
{
    if (size == 0)
        return 0;
    if (file->source)
        return file->source->read(file->source, file, offset, data, size, err);
    memcpy(data, file->text + offset, size);
    return 0;
}

int tree_read_all(const struct node *file, size_t limit, struct buffer *out, struct error *err)
{
    if (!S_ISREG(file->mode))
        return fail(err, "not a regular file");
    if (file->size > limit)
        return fail(err, "larger than the limit of %s", text_size(limit).text);
    char *end = buffer_reserve(out, file->size + 1);
    if (!end)
        return fail_memory(err);
    if (tree_read(file, 0, end, file->size, err) < 0)
        return -1;
    buffer_resize(out, out->size + file->size);
    return 0;
}
