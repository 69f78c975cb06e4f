/* Memory that processes share by a descriptor. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Maps `*fd`, or with -1 there a new file of zeros, which nobody can shrink under the mapping. */
void *shared_map(int *fd, size_t size, struct error *err);
