/* The guest's disk: a read-only image under a copy-on-write layer. A written block lies at its own
 * offset in a sparse file that has no name, encrypted with AES-XTS under a key that is made here
 * and leaves this process only in a
 * snapshot. That freezes the file, and later writes go to a new one with a new key. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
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
/* Writes the first `limit` bytes of the disk, as the guest sees them, to an empty file. */
int layer_export(struct layer *layer, int to, struct error *err);

/* The rest are for a disk that is at rest. These two carry a template's few blocks, unencrypted. */
int layer_save_blocks(struct layer *layer, struct buffer *out, struct error *err);
int layer_restore_blocks(struct layer *layer, struct span *in, struct error *err);
/* Describes the file that is being written. If `whole`, that first gets all the frozen blocks. */
int layer_save(struct layer *layer, bool whole, struct buffer *out, struct error *err);
/* Goes on in `file`, and returns the one that was described. If `whole`, closes those before it. */
int layer_freeze(struct layer *layer, bool whole, int file, struct error *err);
/* Takes a read-only descriptor of that file, and closes its own. */
void layer_reopen_frozen(struct layer *layer, int file);
/* Puts a frozen file on top of those restored so far. */
int layer_restore(struct layer *layer, int file, struct span *in, struct error *err);
