#include "door/scrub.h"

#include <string.h>

#include "base/memory.h"

bool scrub_text(const struct strings *spellings, char *data, size_t size)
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
