/* The cache of templates: which one fits a run, making it on first use, and keeping the cache
 * small. A template only saves time, so nothing here can fail a run: it boots cold instead. */
#pragma once

#include "engine/engine.h"

#define TEMPLATES_MAX 16
#define TEMPLATES_BYTES_MAX (UINT64_C(2) << 30)

struct cached_template {
    int fd; /* read-only, or -1 */
    char *path;
};

/* `why` says why there is none, if one was wanted. */
void template_open(struct cached_template *cached, const struct engine *engine,
                   const struct plan *plan, int image, const struct digest *image_digest,
                   struct error *why);
/* Throws away one that did not work. */
void template_discard(const struct cached_template *cached);
void template_close(struct cached_template *cached);
