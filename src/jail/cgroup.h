/* The cgroup that bounds a run's jailed helpers, where the user has one to make it in. scant never
 * moves to another, nor makes one unasked outside what was delegated, so it escapes no limit. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define CGROUP_VARIABLE "SCANT_CGROUP"

/* Sets `path` to the one that the variable names, or else to the parent of this process's own if
 * that is marked as delegated, or else to "". Fails only for a named one that cannot be used. */
int cgroup_find(char path[PATH_MAX], struct error *err);

/* From now on, each helper of this process starts in a new cgroup with these bounds. Returns 1, or
 * 0 if there is none to make it in. */
int cgroup_open(uint64_t memory, uint64_t processes, uint64_t cpus, struct error *err);
/* These do nothing unless one is open. */
int cgroup_add_memory(uint64_t more, struct error *err);
int cgroup_join(pid_t child, struct error *err);
void cgroup_close(void);
