#include "decoy/scan.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"

#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define SLOT_BITS 14 /* about a third of the slots are used */
#define SIEVE_BITS 18

/* The hash of every window of every spelling. The sieve is small enough to stay in a cache. */
struct decoy_index {
    uint8_t folded[UCHAR_MAX + 1]; /* 0 for what is passed over */
    uint64_t oldest_weight;
    uint8_t sieve[(1 << SIEVE_BITS) / CHAR_BIT];
    struct slot {
        uint64_t hash; /* 0 if it is free */
        uint8_t decoy, encoding;
    } slots[1 << SLOT_BITS];
};

/* Where a value starts in its text is not known, so its first whole digit may start at any multiple
 * of `step` bits. */
static const struct alphabet {
    enum decoy_encoding encoding;
    const char *digits;
    unsigned bits, step;
} alphabets[] = {
    {DECOY_BASE64, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 6, 2},
    {DECOY_BASE32, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 5, 1},
    {DECOY_HEX, "0123456789abcdef", 4, 4},
};

const char *decoy_encoding_text(enum decoy_encoding encoding)
{
    static const char *const names[DECOY_ENCODINGS] = {"plain", "url", "base64", "base32", "hex"};
    return names[encoding];
}

static void roll(struct decoy_scan *scan, uint8_t folded)
{
    uint64_t leaving = scan->window[scan->oldest] * scan->index->oldest_weight;
    scan->hash = (scan->hash - leaving + folded) * MULTIPLIER;
    scan->window[scan->oldest] = folded;
    scan->oldest = scan->oldest == DECOY_WINDOW - 1 ? 0 : scan->oldest + 1;
}

/* The slot that has the hash, or else the one where it would go. */
static size_t find_slot(const struct decoy_index *index, uint64_t hash)
{
    size_t at = hash >> (64 - SLOT_BITS);
    while (index->slots[at].hash && index->slots[at].hash != hash)
        at = (at + 1) % ARRAY_SIZE(index->slots);
    return at;
}

static void add_spelling(struct decoy_index *index, const char *text, size_t decoy,
                         enum decoy_encoding encoding)
{
    struct decoy_scan scan = {index};
    for (size_t length = 0; *text; text++) {
        if (!index->folded[(uint8_t)*text])
            continue;
        roll(&scan, index->folded[(uint8_t)*text]);
        if (++length < DECOY_WINDOW)
            continue;
        size_t bit = scan.hash >> (64 - SIEVE_BITS);
        index->sieve[bit / CHAR_BIT] |= 1u << bit % CHAR_BIT;
        index->slots[find_slot(index, scan.hash)] = (struct slot){scan.hash, decoy, encoding};
    }
}

static void encode(char *out, const char *value, size_t first_bit, const struct alphabet *alphabet)
{
    for (size_t bit = first_bit; bit + alphabet->bits <= strlen(value) * CHAR_BIT;
         bit += alphabet->bits) {
        unsigned pair =
            (uint8_t)value[bit / CHAR_BIT] << CHAR_BIT | (uint8_t)value[bit / CHAR_BIT + 1];
        *out++ = alphabet->digits[pair >> (2 * CHAR_BIT - bit % CHAR_BIT - alphabet->bits) &
                                  ((1u << alphabet->bits) - 1)];
    }
    *out = '\0';
}

struct decoy_index *decoy_index_make(const struct decoys *decoys)
{
    struct decoy_index *index = calloc(1, sizeof *index);
    if (!index)
        return NULL;
    for (unsigned digit = '0'; digit <= '9'; digit++)
        index->folded[digit] = digit;
    for (unsigned letter = 'a'; letter <= 'z'; letter++)
        index->folded[letter] = index->folded[letter - 'a' + 'A'] = letter;
    index->oldest_weight = 1;
    for (size_t i = 0; i < DECOY_WINDOW; i++)
        index->oldest_weight *= MULTIPLIER;
    for (size_t decoy = 0; decoy < DECOY_COUNT; decoy++) {
        add_spelling(index, decoys->values[decoy], decoy, DECOY_PLAIN);
        for (const struct alphabet *to = alphabets; to < alphabets + ARRAY_SIZE(alphabets); to++) {
            for (size_t first_bit = 0; first_bit < to->bits; first_bit += to->step) {
                char text[2 * DECOY_VALUE_LENGTH + 1];
                encode(text, decoys->values[decoy], first_bit, to);
                add_spelling(index, text, decoy, to->encoding);
            }
        }
    }
    return index;
}

static inline void take(struct decoy_scan *scan, uint8_t byte, bool escaped)
{
    const struct decoy_index *index = scan->index;
    if (!index->folded[byte])
        return;
    roll(scan, index->folded[byte]);
    scan->escaped = scan->escaped << 1 | escaped;
    size_t bit = scan->hash >> (64 - SIEVE_BITS);
    if (!(index->sieve[bit / CHAR_BIT] >> bit % CHAR_BIT & 1))
        return;
    const struct slot *slot = &index->slots[find_slot(index, scan->hash)];
    if (!slot->hash || scan->found >> slot->decoy & 1)
        return;
    bool was_escaped = scan->escaped & ((1u << DECOY_WINDOW) - 1);
    scan->found |= 1u << slot->decoy;
    scan->encodings[slot->decoy] =
        slot->encoding == DECOY_PLAIN && was_escaped ? DECOY_URL : slot->encoding;
}

static int hex_value(uint8_t folded)
{
    return !folded || folded > 'f' ? -1 : folded <= '9' ? folded - '0' : folded - 'a' + 10;
}

/* Returns whether the byte belongs to the escape. */
static bool go_on_with_escape(struct decoy_scan *scan, uint8_t byte)
{
    const uint8_t *folded = scan->index->folded;
    int value = hex_value(folded[byte]);
    bool has_digit = scan->held == 2;
    scan->held = value >= 0 && !has_digit ? 2 : 0;
    if (has_digit && value >= 0)
        take(scan, hex_value(folded[scan->digit]) * 16 + value, true);
    else if (has_digit)
        take(scan, scan->digit, false);
    scan->digit = byte;
    return value >= 0;
}

uint32_t decoy_scan_feed(struct decoy_scan *scan, const void *data, size_t size)
{
    uint32_t before = scan->found;
    for (size_t i = 0; scan->index && i < size; i++) {
        uint8_t byte = ((const uint8_t *)data)[i];
        if (scan->held && go_on_with_escape(scan, byte))
            continue;
        scan->held = byte == '%';
        take(scan, byte, false);
    }
    return scan->found & ~before;
}
