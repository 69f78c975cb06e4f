/* Starts one command: its pipes or terminal, its user, and the search along PATH. */
#pragma once

#include <sys/types.h>

#include "guest_protocol.h"

struct launch {
    struct guest_exec request;
    const char *folder;
    char **arguments, **variables;
    int cgroup; /* a folder to start in, or -1 */
};

struct launched {
    pid_t pid;
    int ends[3];  /* init's ends of the three streams; -1 for one that has none */
    int terminal; /* the master, or -1 */
    int failure;  /* gives a struct guest_exit if the command could not start */
};

/* Reports through errno. What it has opened is in `out` even if it fails. */
int launch_command(const struct launch *launch, struct launched *out);
