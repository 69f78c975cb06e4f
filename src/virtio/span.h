/* A run of bytes in several pieces, used up from the front. A driver may split a message anywhere.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

struct span {
    struct iovec *parts;
    size_t count;
    size_t size; /* of all parts together */
};

/* A span over bytes that are in one piece. It lasts as long as the block that it is made in. */
#define SPAN_OF(data, size) ((struct span){&(struct iovec){(data), (size)}, 1, (size)})

/* Each returns false, and uses nothing, if the span is shorter than `size`. */
bool span_read(struct span *span, void *to, size_t size);
bool span_write(struct span *span, const void *from, size_t size);
bool span_skip(struct span *span, size_t size);
/* Cuts off all but the first `size` bytes. */
void span_limit(struct span *span, size_t size);
/* Moves the first `size` bytes to `front`. `parts` has room for as many parts as that may take. */
bool span_split(struct span *span, size_t size, struct iovec *parts, struct span *front);
