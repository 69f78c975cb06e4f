/* Masks a secret in what a server sends back. It is a backstop against echoes, and cannot stop a
 * server that means to reveal the secret. Masking keeps every length, so framing stays valid. */
#pragma once

#include "base/buffer.h"

#define SCRUB_MASK '*'
/* A stream whose last bytes could start the secret is held back, unless they are this few: holding
 * them would stall every message that happens to end in the secret's first letter. */
#define SCRUB_EAGER 3

/* A queue of bytes that starts as {0}, but for `spellings`. */
struct scrub {
    const struct strings *spellings; /* NULL to mask nothing */
    struct buffer bytes;
    size_t taken, ready; /* bytes before `taken` are gone; those from `ready` on are held back */
    size_t open;         /* how many of the last bytes could start a spelling */
};

/* Returns whether it masked anything. */
bool scrub_text(const struct strings *spellings, char *data, size_t size);

void scrub_add(struct scrub *scrub, const char *data, size_t size);
/* No more will be added, so nothing need be held back. */
void scrub_end(struct scrub *scrub);
/* The bytes that may be passed on now, and marking some of them as passed. */
size_t scrub_peek(const struct scrub *scrub, const char **data);
void scrub_take(struct scrub *scrub, size_t size);
