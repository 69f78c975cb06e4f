/* The versions of one changed file, in memory: the base, the host's and the guest's. */
#pragma once

#include "base/memory.h"
#include "review/git.h"
#include "review/review.h"

/* The content of a larger file is not read. */
#define SIDE_SIZE_MAX (64 * MIB)

struct side {
    uint32_t mode; /* as git has it; 0 if there is no file */
    struct buffer data;
    bool too_large;
};

void side_free(struct side *side);
#define AUTO_SIDE __attribute__((cleanup(side_free)))

uint32_t side_mode(uint32_t mode);
/* Returns whether it is known. That there was no file counts as known. */
int side_of_base(const struct review *review, const struct item *item, struct side *out,
                 struct error *err);
/* A hidden file counts as none. */
int side_of_host(const struct review *review, const struct item *item, struct side *out,
                 struct error *err);
/* What apply would write. */
int side_of_guest(const struct review *review, const struct item *item, struct side *out,
                  struct error *err);

bool side_is_binary(const struct side *side);
bool sides_are_same(const struct side *one, const struct side *other);
int sides_compare(const struct side *old, const struct side *new, git_patch **out,
                  struct error *err);
