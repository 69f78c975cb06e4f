#include "virtio/span.h"

#include <string.h>

#include "base/memory.h"

/* Takes the next piece of at most `size` bytes. No part is ever empty. */
static struct iovec take_piece(struct span *span, size_t size)
{
    struct iovec *first = span->parts;
    struct iovec piece = {first->iov_base, min_u64(size, first->iov_len)};
    first->iov_base = (char *)first->iov_base + piece.iov_len;
    first->iov_len -= piece.iov_len;
    span->size -= piece.iov_len;
    if (first->iov_len == 0) {
        span->parts++;
        span->count--;
    }
    return piece;
}

static bool consume(struct span *span, char *to, const char *from, size_t size)
{
    if (size > span->size)
        return false;
    for (size_t done = 0; done < size;) {
        struct iovec piece = take_piece(span, size - done);
        if (to)
            memcpy(to + done, piece.iov_base, piece.iov_len);
        if (from)
            memcpy(piece.iov_base, from + done, piece.iov_len);
        done += piece.iov_len;
    }
    return true;
}

bool span_read(struct span *span, void *to, size_t size)
{
    return consume(span, to, NULL, size);
}

bool span_write(struct span *span, const void *from, size_t size)
{
    return consume(span, NULL, from, size);
}

bool span_skip(struct span *span, size_t size)
{
    return consume(span, NULL, NULL, size);
}

void span_limit(struct span *span, size_t size)
{
    while (span->size > size) {
        struct iovec *last = &span->parts[span->count - 1];
        size_t cut = min_u64(span->size - size, last->iov_len);
        last->iov_len -= cut;
        span->size -= cut;
        if (last->iov_len == 0)
            span->count--;
    }
}

bool span_split(struct span *span, size_t size, struct iovec *parts, struct span *front)
{
    if (size > span->size)
        return false;
    *front = (struct span){.parts = parts};
    while (front->size < size) {
        parts[front->count] = take_piece(span, size - front->size);
        front->size += parts[front->count++].iov_len;
    }
    return true;
}
