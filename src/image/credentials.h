/* A registry's login, from Docker's configuration and its credential helpers. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define DOCKER_HUB "docker.io"

struct credentials {
    char *user, *secret; /* both NULL if there is no login */
    bool is_token;       /* `secret` is an OAuth 2 refresh token */
};

int credentials_find(const char *registry, struct credentials *found, struct error *err);
void credentials_free(struct credentials *credentials);
