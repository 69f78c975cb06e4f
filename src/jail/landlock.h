/* Landlock: refuses every file access that the kernel can refuse, but for the jail's mounts. It
 * also covers paths reached from descriptors that were opened outside the jail. */
#pragma once

#include "jail/jail.h"

/* Returns an empty rule set. */
int landlock_open(struct error *err);
int landlock_allow(int rules, int fd, bool is_folder, enum jail_access access, struct error *err);
int landlock_enforce(int rules, struct error *err);
