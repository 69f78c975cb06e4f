/* The bytes of a manifest, or of another file that a user names, as UTF-8, and places in them. */
#pragma once

#include "base/buffer.h"

struct manifest_text {
    const char *path;
    struct buffer text; /* with no byte order mark and no NUL */
};

void manifest_text_free(struct manifest_text *file);
#define AUTO_MANIFEST_TEXT __attribute__((cleanup(manifest_text_free)))

/* Reads UTF-8, UTF-16 or UTF-32, with or without a byte order mark. */
int manifest_text_read(struct manifest_text *file, const char *path, size_t limit,
                       struct error *err);
/* Puts "PATH:LINE:COLUMN" before the error, and returns -1. */
int manifest_text_blame(const struct manifest_text *file, const char *at, struct error *err);
