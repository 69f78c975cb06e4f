/* What podman and Docker expect of a system: cgroup controllers, root, and a daemon behind Docker's
 * socket, which starts when it is first called. */
#pragma once

#include <stddef.h>

#include "base/loop.h"

/* `body` is that of the GUEST_CONTAINERS frame. */
int containers_setup(struct loop *loop, const char *body, size_t size, struct error *err);
