/* The jail around every helper that faces a guest or other hostile input. It is made in two steps.
 * The parent starts the helper in new user, PID, mount, IPC and network namespaces; the helper,
 * once its libraries are loaded and before it reads anything untrusted, shuts itself in. */
#pragma once

#include "base/process.h"
#include "jail/role.h"

/* Starts a helper as PID 1 of its namespaces, in its own session, with an empty environment unless
 * the spec gives one. It dies with the calling thread. */
int jail_spawn(const struct process_spec *spec, bool shares_network, struct process *out,
               struct error *err);

enum jail_access {
    JAIL_READ,    /* read files and list folders */
    JAIL_EXECUTE, /* also run a file, or map the libraries in a folder */
    JAIL_WRITE,   /* read, and make, write, rename and remove regular files */
};

struct jail_mount {
    const char *source; /* a file or folder of the host */
    const char *target; /* an absolute path in the jail; NULL for the same as the source */
    enum jail_access access;
    bool optional; /* left out if the source does not exist */
    bool exact;    /* the source had no symlink in it when it was checked, and none is followed */
};

/* Shuts in a helper that jail_spawn started and that has only one thread so far: an empty root but
 * for `mounts`, Landlock, no capabilities, no core dumps, and the role's system calls. Descriptors
 * that are already open stay usable. */
int jail_enter(const struct jail_filter *filter, const struct jail_mount *mounts, size_t count,
               struct error *err);

/* The same in two steps, for a helper that needs other calls to set itself up. */
int jail_shut(const struct jail_mount *mounts, size_t count, struct error *err);
int jail_restrict_calls(const struct jail_filter *filter, struct error *err);

/* For a process that is in no jail: from now on it can write only under these folders, whatever
 * symlinks it meets. It does nothing before Linux 5.19, whose Landlock would also refuse every
 * rename between two folders. */
int jail_confine_writes(const int *folders, size_t count, struct error *err);
