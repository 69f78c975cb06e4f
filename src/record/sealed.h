/* Sparse files as one stream that is encrypted with AES-256-GCM; see docs/stage-format.md. */
#pragma once

#include <nettle/gcm.h>
#include <stdint.h>

#include "base/error.h"

#define SEALED_KEY_SIZE AES256_KEY_SIZE
#define SEALED_NAME_SIZE 40

struct sealed {
    struct gcm_aes256_ctx cipher;
    uint64_t pieces;
    int file;
};

void sealed_open(struct sealed *stream, const uint8_t key[SEALED_KEY_SIZE], int file);
/* Takes no descriptor. With `name` "" and no file, it ends the stream. */
int sealed_add(struct sealed *stream, const char *name, int file, struct error *err);
/* `create` gives an empty file for each name, which is closed once it is filled. */
int sealed_unpack(struct sealed *stream, int (*create)(void *context, const char *name),
                  void *context, struct error *err);
