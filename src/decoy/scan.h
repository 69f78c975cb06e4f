/* Searches a stream of untrusted bytes for the decoys' values, in constant memory.
 *
 * Percent escapes are decoded, case is ignored, and all but letters and digits is passed over. So
 * line breaks, the dots of a host name and the variants of base64 make no difference. Any
 * DECOY_WINDOW characters in a row of an encoded value count, so one that is sent in parts is found
 * too. Nothing that is compressed, encrypted or encoded twice is. */
#pragma once

#include "decoy/decoy.h"

#define DECOY_WINDOW 20

enum decoy_encoding {
    DECOY_PLAIN,
    DECOY_URL,
    DECOY_BASE64,
    DECOY_BASE32,
    DECOY_HEX,
    DECOY_ENCODINGS
};

const char *decoy_encoding_text(enum decoy_encoding encoding);

/* Never changed once it is made, so threads can share it. */
struct decoy_index;
/* Returns one to free(), or NULL. */
struct decoy_index *decoy_index_make(const struct decoys *decoys);

/* Starts as {index}. With no index it finds nothing. */
struct decoy_scan {
    const struct decoy_index *index;
    uint32_t found;                 /* a bit for each decoy */
    uint8_t encodings[DECOY_COUNT]; /* in which each of those was first found */

    uint64_t hash;
    uint32_t escaped; /* which of the last characters came from percent escapes */
    uint8_t window[DECOY_WINDOW], oldest;
    uint8_t held, digit; /* how much of a percent escape has come, and its first digit */
};

/* Returns the bits that this part adds to `found`. */
uint32_t decoy_scan_feed(struct decoy_scan *scan, const void *data, size_t size);

/* Takes the first decoy out of a set of bits that is not empty. */
static inline size_t decoy_take_first(uint32_t *bits)
{
    size_t first = (size_t)__builtin_ctz(*bits);
    *bits &= *bits - 1;
    return first;
}
