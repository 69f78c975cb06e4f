/* Has the guest's clients trust the run's CA: by their variables, by the system's store, and by
 * Java's. */
#pragma once

#include "supervisor/host.h"

/* `more` is a file of the host's with other CAs to trust, or NULL. */
int trust_send(const struct host *host, const char *authority, const char *more,
               struct strings *environment, struct error *err);
