/* A file tree in memory. Every image is put together in one and then written in a single pass, so
 * names from a layer or a guest never meet a host path: here ".." stops at the root and a symlink
 * leads only to another node. File contents stay where they are until they are written. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/memory.h"

#define TREE_ENTRIES_MAX 2000000    /* names ever made, removed ones included */
#define TREE_MEMORY_MAX GIB         /* for names, link targets and extended attributes */
#define TREE_CONTENT_MAX (64 * GIB) /* the sum of the files' sizes */
#define TREE_SYMLINKS_MAX 40        /* followed in one path, as in Linux */
#define TREE_TARGET_MAX 4095        /* bytes in a symlink's target */

struct node;

/* Where regular files have their bytes. `read` gives exactly `size` of them, or fails. */
struct source {
    int (*read)(struct source *source, const struct node *node, uint64_t offset, void *data,
                size_t size, struct error *err);
};

struct attribute {
    struct attribute *next;
    const char *name;
    const void *value;
    size_t size;
};

struct node {
    uint32_t mode, uid, gid;
    uint32_t major, minor;
    struct timespec modified;
    uint64_t size;
    struct source *source; /* NULL if `text` is the content */
    uint64_t place;        /* for the source */
    const char *text;      /* a symlink's target, a small file's content, or for the source */
    struct attribute *attributes;
    struct node *parent;    /* of a folder */
    void *entries;          /* of a folder */
    unsigned cleared_in;    /* of a folder: the last layer that hid its lower entries */
    uint32_t number, links; /* for the writer */
};

struct tree_entry {
    const char *name;
    struct node *node;
    unsigned layer; /* the last that touched it or anything below it */
};

struct tree {
    struct node *root;
    unsigned layer; /* counts up as layers are applied */
    uint64_t entry_count, memory, symlinks_followed;
    struct tree_block *blocks;
};

int tree_init(struct tree *tree, struct error *err);
void tree_free(struct tree *tree);
#define AUTO_TREE __attribute__((cleanup(tree_free)))

/* A copy that lives as long as the tree, followed by a NUL. With `data` NULL, zeros. */
void *tree_keep(struct tree *tree, const void *data, size_t size, struct error *err);
/* A node of root's that has no name yet. */
struct node *tree_node(struct tree *tree, uint32_t mode, struct error *err);
/* A regular file or a symlink, by `mode`, that holds a copy of `text`. */
struct node *tree_text_node(struct tree *tree, uint32_t mode, const char *text, struct error *err);
/* Attributes that mean something only on the machine that set them are dropped. */
int tree_set_attribute(struct tree *tree, struct node *node, const char *name, const void *value,
                       size_t size, struct error *err);

struct tree_entry *tree_entry(const struct node *folder, const char *name);
/* Gives `node` a name in `folder`, in place of whatever had it. */
int tree_link(struct tree *tree, struct node *folder, const char *name, struct node *node,
              struct error *err);
void tree_unlink(struct node *folder, const char *name);
void tree_empty(struct node *folder);
/* A folder's entries in the order of their names, ending with NULL. The array is to be freed. */
struct tree_entry **tree_list(const struct node *folder, size_t *count, struct error *err);

/* The node at `path`, or NULL. `follow` is about a symlink in the last component. */
struct node *tree_find(struct tree *tree, const char *path, bool follow);
/* The folder at `path`, made with its parents if it is missing. */
struct node *tree_folder(struct tree *tree, const char *path, struct error *err);
/* Like tree_folder for the folder that `path` is in. Points `name` at the last component. */
struct node *tree_parent(struct tree *tree, const char *path, const char **name, struct error *err);
/* Puts `node` at `path`. It fails if `node` is NULL, so a call that makes one can stand there. */
int tree_put(struct tree *tree, const char *path, struct node *node, struct error *err);

int tree_read(const struct node *file, uint64_t offset, void *data, size_t size, struct error *err);
/* Adds a whole regular file to `out`. Fails if it is larger than `limit`. */
int tree_read_all(const struct node *file, size_t limit, struct buffer *out, struct error *err);
