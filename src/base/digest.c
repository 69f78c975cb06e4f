#include "base/digest.h"

#include <nettle/base16.h>

struct digest digest_finish(struct sha256_ctx *context)
{
    uint8_t raw[SHA256_DIGEST_SIZE];
    struct digest digest = {0};
    DIGEST_RAW(sha256_digest, context, raw);
    base16_encode_update(digest.hex, sizeof raw, raw);
    return digest;
}

struct digest digest_of(const void *data, size_t size)
{
    struct sha256_ctx context;
    sha256_init(&context);
    sha256_update(&context, size, data);
    return digest_finish(&context);
}
