/* Files that are put into the guest before its first command. These only queue frames. */
#pragma once

#include "run/run.h"

#define COPY_BYTES_MAX (256u << 20) /* of all --copy needs together; each file counts 4 KiB more   \
                                     */

/* Those of the plan's --copy needs. */
int run_send_copies(struct run *run, struct error *err);
/* One file, folder or symlink, as `mode` says, owned by the run's user. `path` may start with ~. */
int run_send_file(struct run *run, const char *path, uint32_t mode, const char *data, size_t size,
                  struct error *err);
