/* Image layers. The input is a tar archive, plain or compressed. It is applied twice over a small
 * tree, so that its whiteouts and links also meet its own entries from a lower layer. */
#include "fuzz.h"

#include <limits.h>
#include <unistd.h>

#include "image/layer.h"
#include "image/progress.h"

#define EXPANSION_LEFT (4 * MIB)
#define VISITS_MAX 2000

static void check_folder(const struct node *folder, size_t *visits)
{
    struct error err;
    AUTO_FREE struct tree_entry **entries = tree_list(folder, NULL, &err);
    require(entries);
    for (struct tree_entry **at = entries; *at && ++*visits < VISITS_MAX; at++) {
        const char *name = (*at)->name;
        const struct node *node = (*at)->node;
        require(*name && !strchr(name, '/') && strlen(name) <= NAME_MAX);
        require(strcmp(name, ".") != 0 && strcmp(name, "..") != 0);
        char last;
        if (S_ISREG(node->mode) && node->size > 0)
            require(tree_read(node, node->size - 1, &last, 1, &err) == 0);
        if (S_ISLNK(node->mode))
            require(node->size > 0 && node->size <= TREE_TARGET_MAX);
        if (S_ISDIR(node->mode)) {
            require(node->parent == folder);
            check_folder(node, visits);
        }
    }
}

void fuzz_one(struct input *in)
{
    AUTO_TREE struct tree tree = {0};
    AUTO_CLOSE int archive = scratch_file(in->data, in->size), scratch = scratch_file("", 0);
    struct spool spool;
    struct digest digest;
    struct error err;
    progress_set_style("quiet");
    spool_init(&spool, scratch);
    /* As if earlier layers had used up most of the allowance, so that a bomb meets it soon. */
    spool.expanded = LAYER_EXPANSION_FREE - EXPANSION_LEFT;
    require(tree_init(&tree, &err) == 0);
    require(tree_put(&tree, "d/f", tree_text_node(&tree, S_IFREG | 0644, "f", &err), &err) == 0);
    require(tree_put(&tree, "l", tree_text_node(&tree, S_IFLNK | 0777, "../d", &err), &err) == 0);
    struct layer layer = {.fd = archive, .has_whiteouts = true, .digest = &digest};
    if (layer_apply(&tree, &spool, &layer, &err) == 0) {
        require(lseek(archive, 0, SEEK_SET) == 0);
        layer = (struct layer){.fd = archive, .has_whiteouts = in->size % 2 == 0};
        layer_apply(&tree, &spool, &layer, &err);
    }
    check_folder(tree.root, &(size_t){0});
}
