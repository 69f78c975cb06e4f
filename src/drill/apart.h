/* Runs that try the host get a state folder of their own, so that their kills and halts reach no
 * real run. It lies inside the real one, so that their disks and stages are on its file system. */
#pragma once

#include "drill/trial.h"

/* Calls `play` with drill->folder set to that folder, which holds an empty "workspace", and with
 * XDG_STATE_HOME pointing to it. Removes it afterwards. */
int drill_apart(struct drill *drill, void (*play)(struct drill *drill, void *context),
                void *context, struct error *err);
