/* Watches a run from outside, through /proc and the kernel's own notices. It takes the word of
 * neither the guest nor the supervisor. */
#pragma once

#include "base/loop.h"
#include "base/process.h"

#define OBSERVED_MAX 48

struct observed {
    struct watch watch; /* its pidfd */
    struct observer *observer;
    pid_t pid;
    char name[16];
    uint64_t died; /* clock_now, or 0 */
};

struct observer {
    struct loop *loop;
    struct observed processes[OBSERVED_MAX]; /* the supervisor, then the others */
    size_t count;
    struct watch disk; /* tells when the layer's last user has let go of it */
    uint64_t disk_released;
};

/* Finds the supervisor's descendants, any process that a daemon has started for one of the runs
 * `ids`, and the guest's disk among the VMM's files. */
int observer_open(struct observer *observer, struct loop *loop, pid_t supervisor,
                  const struct strings *ids, struct error *err);
/* Adds the processes that have come since. */
int observer_look_again(struct observer *observer, const struct strings *ids, struct error *err);
/* Kills whatever is left. */
void observer_close(struct observer *observer);
/* The first process whose name starts so, or NULL. */
const struct observed *observer_find(const struct observer *observer, const char *name);
/* When the last of those whose name starts so died, or 0 if one lives. */
uint64_t observer_all_dead(const struct observer *observer, const char *name);
uint64_t observer_vm_cpu_time(const struct observer *observer);
uint64_t observer_disk_bytes(const struct observer *observer);
/* A number that changes whenever a file in the folder does. */
uint64_t observe_folder(const char *path);
