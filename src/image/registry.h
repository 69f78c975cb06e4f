/* The client's side of the OCI distribution protocol: references, logins and retries. */
#pragma once

#include "base/digest.h"
#include "image/credentials.h"
#include "image/http.h"
#include "image/store.h"

#define REGISTRY_ATTEMPTS 5
#define REGISTRY_WAIT_MAX 30 /* seconds between attempts */

/* [HOST[:PORT]/]REPOSITORY[:TAG][@DIGEST] */
struct reference {
    char host[STORE_NAME_MAX + 1], repository[STORE_NAME_MAX + 16], tag[STORE_NAME_MAX + 1];
    struct digest digest; /* "" if there is none */
};

int reference_parse(const char *text, struct reference *reference, struct error *err);

struct registry {
    struct reference reference;
    CURLSH *pool;
    const char *scheme;
    struct credentials credentials;
    bool has_looked_for_credentials;
    struct buffer authorization;
};

int registry_open(struct registry *registry, const char *reference, struct error *err);
void registry_close(struct registry *registry);
#define AUTO_REGISTRY __attribute__((cleanup(registry_close)))

/* Gets "manifests/..." or "blobs/..." of the repository. `take` is as in struct http_request; after
 * a broken transfer it may be given the same bytes again. */
int registry_get(struct registry *registry, const char *path, const char *accept,
                 int (*take)(void *, uint64_t, const char *, size_t, struct error *), void *context,
                 struct error *err);
/* A `take` that keeps a small document in a struct buffer. */
int registry_take_document(void *buffer, uint64_t offset, const char *data, size_t size,
                           struct error *err);
