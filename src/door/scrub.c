#include "door/scrub.h"

#include <string.h>

#include "base/memory.h"

#define GRAM sizeof(uint32_t)
#define SAMPLED_MIN 4096

static bool mask_all(const struct strings *spellings, char *data, size_t size)
{
    bool masked = false;
    for (size_t i = 0; spellings && i < spellings->count; i++) {
        size_t length = strlen(spellings->items[i]);
        for (char *at = data, *end = data + size;
             (at = memmem(at, (size_t)(end - at), spellings->items[i], length)); at += length) {
            memset(at, SCRUB_MASK, length);
            masked = true;
        }
    }
    return masked;
}

static uint16_t hash_gram(const char *at)
{
    uint32_t gram;
    memcpy(&gram, at, GRAM);
    return (uint16_t)(gram * UINT32_C(2654435761) >> 16);
}

/* Long data is sampled, at such a stride that a whole sample falls into any spelling that is there.
 * It is searched only around samples that some spelling may hold. */
bool scrub_text(const struct strings *spellings, char *data, size_t size)
{
    if (!spellings || size < SAMPLED_MIN)
        return mask_all(spellings, data, size);
    uint8_t is_held[(UINT16_MAX + 1) / 8] = {0};
    size_t shortest = SIZE_MAX, longest = 0;
    for (size_t i = 0; i < spellings->count; i++) {
        size_t length = strlen(spellings->items[i]);
        shortest = min_u64(shortest, length);
        longest = max_u64(longest, length);
        if (length < 4 * GRAM || length > SAMPLED_MIN / 16)
            return mask_all(spellings, data, size);
        for (size_t at = 0; at + GRAM <= length; at++) {
            uint16_t hash = hash_gram(spellings->items[i] + at);
            is_held[hash / 8] |= (uint8_t)(1u << hash % 8);
        }
    }
    bool masked = false;
    for (size_t at = 0; longest > 0 && at + GRAM <= size; at += shortest - GRAM + 1) {
        uint16_t hash = hash_gram(data + at);
        if (!(is_held[hash / 8] & 1u << hash % 8))
            continue;
        size_t start = at - min_u64(at, longest);
        masked |= mask_all(spellings, data + start, min_u64(size, at + longest) - start);
    }
    return masked;
}

/* The length of the longest end of `data` that is the start of a spelling. */
static size_t open_tail(const struct strings *spellings, const char *data, size_t size)
{
    const char *end = data + size;
    size_t longest = 0;
    for (size_t i = 0; spellings && i < spellings->count; i++) {
        const char *spelling = spellings->items[i];
        const char *at = end - min_u64(size, strlen(spelling) - 1);
        while ((at = memchr(at, spelling[0], (size_t)(end - at))) &&
               memcmp(at, spelling, (size_t)(end - at)) != 0)
            at++;
        if (at)
            longest = max_u64(longest, (size_t)(end - at));
    }
    return longest;
}

void scrub_add(struct scrub *scrub, const char *data, size_t size)
{
    struct buffer *bytes = &scrub->bytes;
    size_t gone = min_u64(scrub->taken, bytes->size - scrub->open);
    if (gone >= bytes->size / 2) {
        buffer_drop_front(bytes, gone);
        scrub->taken -= gone;
        scrub->ready -= gone;
    }
    size_t start = bytes->size - scrub->open;
    buffer_add(bytes, data, size);
    if (bytes->failed)
        return;
    scrub_text(scrub->spellings, bytes->data + start, bytes->size - start);
    scrub->open = open_tail(scrub->spellings, bytes->data + start, bytes->size - start);
    scrub->ready =
        max_u64(scrub->ready, bytes->size - (scrub->open > SCRUB_EAGER ? scrub->open : 0));
}

void scrub_end(struct scrub *scrub)
{
    scrub->ready = scrub->bytes.size;
}

size_t scrub_peek(const struct scrub *scrub, const char **data)
{
    *data = buffer_text(&scrub->bytes) + scrub->taken;
    return scrub->ready - scrub->taken;
}

void scrub_take(struct scrub *scrub, size_t size)
{
    scrub->taken += size;
}
