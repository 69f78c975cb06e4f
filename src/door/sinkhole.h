/* A request to the sinkhole, which is written down and goes nowhere. It does no input or output. */
#pragma once

#include "door/request.h"
#include "protocol/door.h"

/* Starts as {0}. */
struct sunk {
    struct buffer method, headers, body; /* each cut at DOOR_SUNK_MAX, with NULs as \x00 */
    uint64_t body_size;
};

void sunk_open(struct sunk *sunk, const struct request_head *head);
void sunk_add(struct sunk *sunk, const char *data, size_t size);
void sunk_free(struct sunk *sunk);
