/* The guest's disk: a read-only image under a copy-on-write layer. A written block lies at its own
 * offset in a sparse file that has no name, encrypted with AES-XTS under a key that is made here
 * and never leaves this process. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "guest_protocol.h"
#include "virtio/span.h"

#define LAYER_BLOCK GUEST_BLOCK_SIZE
#define LAYER_BLOCKS (GUEST_MODULES_BLOCK + GUEST_MODULES_BLOCKS)

struct layer;

/* Takes neither descriptor. Only the first `limit` bytes of the disk can be written. */
struct layer *layer_open(int image, int file, uint64_t limit, struct error *err);
/* Without this, the disk has zeros in the place of the kernel's modules. Takes no descriptor. */
void layer_offer_modules(struct layer *layer, int modules);
void layer_close(struct layer *layer);

/* `data` is whole blocks that lie within LAYER_BLOCKS, and is used up. */
int layer_read(struct layer *layer, uint64_t block, struct span *data, struct error *err);
int layer_write(struct layer *layer, uint64_t block, struct span *data, struct error *err);
/* The first written block at or after `block`, or LAYER_BLOCKS. */
uint64_t layer_next_written(const struct layer *layer, uint64_t block);
/* Writes the first `limit` bytes of the disk, as the guest sees them, to an empty file. */
int layer_export(struct layer *layer, int to, struct error *err);
