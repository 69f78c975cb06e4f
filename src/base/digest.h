/* SHA-256, as lower-case hexadecimal text. */
#pragma once

#include <nettle/sha2.h>
#include <stddef.h>

struct digest {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

struct digest digest_finish(struct sha256_ctx *context);
struct digest digest_of(const void *data, size_t size);
