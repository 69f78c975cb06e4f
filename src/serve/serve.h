/* `scant serve`: E2B's API. calls.h says how it is divided. */
#pragma once

#include "base/digest.h"
#include "plan/plan.h"

#define SERVE_LISTEN "127.0.0.1:49982"
#define SERVE_TEMPLATES_MAX 64
#define SERVE_KEYS_MAX 1024

extern const struct option_spec serve_options[];

struct template
{
    char name[PLAN_NAME_MAX + 1];
    const struct plan *plan;
};

struct serve_settings {
    struct template templates[SERVE_TEMPLATES_MAX];
    struct digest keys[SERVE_KEYS_MAX];
    size_t template_count, key_count;
    struct strings for_front; /* the certificate, the key, and the names of this host */
    struct digest
        identity; /* of the key file's path, by which a server finds its sandboxes again */
    uint64_t pool, sandboxes, memory, rate, drain;
    int listener;
    char url[128];
};

/* They last as long as the process. */
int serve_settings_read(struct serve_settings *settings, const struct arguments *arguments,
                        struct error *err);
/* Returns after SIGTERM or SIGINT. The sandboxes live on. */
int serve_run(const struct serve_settings *settings, struct error *err);
