/* Files that are put into the guest before its first command. These only queue frames. */
#pragma once

#include "supervisor/run.h"

#define COPY_BYTES_MAX                                                                             \
    (256u << 20) /* of all --copy needs together; each file counts 4 KiB more                      \
                  */

/* Those of the plan's --copy needs. */
int run_send_copies(struct run *run, struct error *err);
/* A small file of the run's user, unless one is there. `path` may start with ~. */
int run_send_setting(struct run *run, const char *path, const char *text, struct error *err);
