/* The cache of templates: which one fits a run, making it on first use, and keeping the cache
 * small. A template only saves time, so nothing here can fail a run: it boots cold instead.
 * A failure that would only come again leaves a note in the cache, which keeps it from being tried.
 */
#pragma once

#include "base/digest.h"
#include "plan/plan.h"

#define TEMPLATES_MAX 16
#define TEMPLATES_BYTES_MAX (UINT64_C(2) << 30)

struct cached_template {
    int fd; /* read-only, or -1 */
    char *folder;
    struct digest host, key;
    struct error why; /* there is none, if one was wanted */
    bool is_news;     /* this run wrote the note, and no later one will say it unasked */
};

void template_open(struct cached_template *cached, int kvm, const struct plan *plan, int image,
                   const struct digest *image_digest);
/* Throws away one that did not work. If that was the host's fault, no other is made for it. */
void template_reject(struct cached_template *cached, bool is_hosts_fault, const char *why);
void template_close(struct cached_template *cached);
