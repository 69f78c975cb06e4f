/* Applies tar streams from strangers to a tree. It runs only in the jail. */
#pragma once

#include "base/digest.h"
#include "image/tree.h"

/* An input may expand to this much, plus so many times the bytes that were read of it. */
#define LAYER_EXPANSION_FREE GIB
#define LAYER_EXPANSION_RATIO 100

/* Keeps the contents of files, one after another, in a scratch file, and counts the expansion. */
struct spool {
    struct source source;
    int fd;
    uint64_t size;
    uint64_t consumed, expanded;
    bool told_of_absolute, told_of_symlink;
};

void spool_init(struct spool *spool, int fd);

struct layer {
    const struct node *blob; /* or NULL, to read `fd` to its end */
    int fd;
    bool is_nested;        /* it came out of an archive whose bytes have been counted */
    bool has_whiteouts;    /* it is a layer of an image, not a plain archive */
    struct digest *digest; /* set to that of the uncompressed stream, unless NULL */
};

int layer_apply(struct tree *tree, struct spool *spool, const struct layer *layer,
                struct error *err);
