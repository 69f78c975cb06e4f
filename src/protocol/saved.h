/* The file of a saved guest: a template, or one link in a chain of snapshots. A table at its start
 * names its parts. Its writer may have been taken over by a guest, so a reader trusts nothing in
 * it. Numbers are little-endian. The parts that are marked as stored are in docs/stage-format.md;
 * the others are read only by the build that wrote them. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/memory.h"

#define SAVED_CHAIN_MAX 32 /* links; then one is saved whole, and starts a new chain */
#define SAVED_PART_MAX (2 * GIB)

enum saved_part {
    SAVED_DISK,    /* stored: a layer's key, and which of its blocks are written */
    SAVED_STAGES,  /* stored: the workspace's server */
    SAVED_BOUNDS,  /* stored: a struct saved_bound for each stage that has a folder */
    SAVED_MEMORY,  /* struct saved_extent, of what differs from the links below */
    SAVED_MACHINE, /* the vCPUs and the devices */
    SAVED_BLOCKS,  /* of a template: what its boot wrote to the disk */
    SAVED_HOT,     /* of a template: struct saved_extent, of what a start writes */
    SAVED_PARTS,
};

struct saved_extent {
    uint64_t start, size; /* in guest memory */
    uint64_t offset;      /* in the file */
};

/* How much of a stage's folder is of the instant that was saved. */
struct saved_bound {
    uint64_t kind; /* enum share_kind */
    uint64_t journal_size, last_file;
};

/* The offset past all that the file holds, rounded up to `unit`. */
uint64_t saved_end(int file, uint64_t unit);
int saved_put(int file, enum saved_part part, const struct buffer *data, struct error *err);
/* Leaves `data`, which starts empty, so if the file lacks that part. */
int saved_get(int file, enum saved_part part, struct buffer *data, struct error *err);
