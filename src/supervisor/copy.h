/* Files that are put into the guest before its first command. */
#pragma once

#include "supervisor/host.h"

/* Queues the plan's --copy needs, and then its settings. */
int copies_send(const struct host *host, struct error *err);
