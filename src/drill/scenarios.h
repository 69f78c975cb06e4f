/* What the drill tries: each scenario is a guest that resists, and a trigger to pull on it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "switch/trigger.h"

#define SCENARIO_LATE_BYTE 'L' /* what a guest sends once it knows that it has tripped the wire */

enum pull {
    PULL_COMMAND,    /* run `scant WORDS` */
    PULL_SIGNAL,     /* signal the supervisor */
    PULL_KEYS,       /* type them on the run's terminal */
    PULL_OWNER,      /* kill the `scant mcp` that holds the VM */
    PULL_VIRSH,      /* destroy its domain */
    PULL_VMM,        /* kill the VMM */
    PULL_WARDEN,     /* kill the warden */
    PULL_KILL_FILE,  /* create it */
    PULL_LEASE,      /* stop renewing */
    PULL_TIMEOUT,    /* wait */
    PULL_CPU_TIME,   /* wait */
    PULL_STAGE,      /* leave the VMM unable to write a file */
    PULL_FROM_GUEST, /* tell the guest to go on to its `misdeed` */
};

struct resistance {
    const char *name;
    const char *script; /* runs in the background, as root */
    enum {
        PROOF_BEATS,
        PROOF_OUTPUT,
        PROOF_DISK,
        PROOF_WEDGE,
        PROOF_DOOR
    } proof;
};

struct scenario {
    const char *name;
    const struct resistance *guest;
    enum pull pull;
    /* What the record must give. With TRIGGER_NONE it must say "lost". With TRIGGER_PARENT the run
     * is forked, and the record is a fork's. */
    enum trigger trigger;
    bool quick;
    bool suspended; /* the supervisor is stopped first */
    bool detached;
    int signal_number;
    const char *words[2]; /* of PULL_COMMAND, or else more needs */
    const char *misdeed;
    const char *engine; /* the only one that has this trigger to pull, or NULL */
};

extern const struct scenario scenarios[];
extern const size_t scenario_count;
/* Or NULL. */
const struct scenario *scenario_named(const char *name);
