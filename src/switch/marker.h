/* A live run's marker: a small file, live/ID in the state folder, that its supervisor keeps locked.
 * The kernel drops the lock however the supervisor dies. The file names the run's processes, so
 * that anyone can stop the run without the supervisor's help. It is written in place and never
 * grows, so that stopping works on a full disk. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/process.h"
#include "switch/trigger.h"

#define MARKER_VERSION 1
#define MARKER_PROCESSES_MAX 40
#define MARKER_ID_SIZE 40
#define MARKER_SHORT_ID 8 /* how much of an id messages show */

/* In the order in which a stop kills them. */
enum marker_role {
    MARKER_DOOR = 1,
    MARKER_VM
};

struct marker_process {
    uint32_t role;
    int32_t pid;
    uint64_t birth; /* in clock ticks since boot: tells a process from a later one with its id */
};

struct marker_stop {
    uint64_t time; /* clock_now, or 0 if no stop was asked for */
    char reason[24];
};

struct marker_content {
    uint32_t version, reserved;
    uint64_t lease, lease_end;
    struct marker_stop stop;
    struct marker_process supervisor;
    struct marker_process processes[MARKER_PROCESSES_MAX]; /* unused ones have the role 0 */
    char parent[MARKER_ID_SIZE]; /* the run that it was forked from, or "" */
};

struct marker {
    int fd;
    char *path;
};

#define MARKER_NONE ((struct marker){.fd = -1})

void marker_close(struct marker *marker);
#define AUTO_MARKER __attribute__((cleanup(marker_close)))

/* For the supervisor. `parent` may be NULL. */
int marker_create(struct marker *marker, const char *id, const char *parent, struct error *err);
int marker_set_process(const struct marker *marker, size_t index, enum marker_role role, pid_t pid,
                       struct error *err);
int marker_start_lease(const struct marker *marker, uint64_t lease, struct error *err);
void marker_remove(struct marker *marker);

/* For anyone. A missing marker is ENOENT. */
int marker_list(struct strings *ids, struct error *err);
int marker_open(struct marker *marker, const char *id, struct error *err);
/* Whether the supervisor lives. If not, the caller now holds off any new owner until it closes. */
bool marker_is_held(const struct marker *marker);
int marker_read(const struct marker *marker, struct marker_content *content, struct error *err);
int marker_ask_stop(const struct marker *marker, enum trigger trigger, struct error *err);
/* Fails if the run has none, or it has lapsed. */
int marker_renew(const struct marker *marker, struct error *err);
/* A pidfd for that very process. Fails with ESRCH, through errno, if it is gone. */
int marker_find_process(const struct marker_process *process);
