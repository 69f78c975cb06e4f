/* SHA-256, as lower-case hexadecimal text. */
#pragma once

#include <nettle/sha2.h>
#include <nettle/version.h>
#include <stddef.h>

/* Ends one of Nettle's hashes into the array `raw`. Before version 4, these calls took a length. */
#if NETTLE_VERSION_MAJOR >= 4
#define DIGEST_RAW(call, context, raw) call(context, raw)
#else
#define DIGEST_RAW(call, context, raw) call(context, sizeof(raw), raw)
#endif

struct digest {
    char hex[2 * SHA256_DIGEST_SIZE + 1];
};

struct digest digest_finish(struct sha256_ctx *context);
struct digest digest_of(const void *data, size_t size);
