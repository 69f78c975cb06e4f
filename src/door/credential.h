/* A door's credential: the header that carries it, and the spellings to mask in replies. It never
 * changes once made, and threads share it by counting references. */
#pragma once

#include <stdatomic.h>

#include "plan/door_rules.h"

struct credential {
    atomic_size_t references;
    struct buffer header;     /* "Name: value" */
    struct strings spellings; /* the first `own` are this secret's; the rest, the one's before */
    size_t own;
};

/* `previous` may be NULL. Returns NULL if memory runs out. */
struct credential *credential_make(const struct door *door, const char *secret,
                                   const struct credential *previous);
/* These take NULL. */
struct credential *credential_hold(struct credential *credential);
void credential_release(struct credential *credential);
