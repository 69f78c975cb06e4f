/* Watching: the body of a GUEST_WATCH frame, and the events that init sends back in GUEST_EVENTS
 * frames. Root in the guest can silence or forge every one of them. */
#pragma once

#include <stdint.h>

/* Followed by a path and a content, each with its NUL, for every decoy. */
struct guest_watch {
    uint32_t user;         /* who owns the decoys */
    uint32_t bars_modules; /* each is more of the kernel that a command could break into */
    /* Of an audit: for how long a command may idle before its sleep is cut short. Otherwise 0. */
    uint32_t patience_ms;
    char home[256];
};

#define GUEST_ARGUMENT_BYTES_MAX 8192 /* of one program's, as far as they are reported */
#define GUEST_EXCERPT_MAX 256
/* An empty file system at the end of each watched command's PATH. */
#define GUEST_MISSING_FOLDER "/run/missing"

/* A program is one successful exec. They are numbered from 1, and 0 stands for none that is known.
 * `texts` says what follows the event, each text with its NUL. */
enum guest_event_kind {
    GUEST_EVENT_PROGRAM = 1, /* number: its parent; texts: path, folder, then the arguments */
    GUEST_EVENT_EXIT,        /* number: the status, as a shell gives it */
    GUEST_EVENT_LOOKUP,      /* flags; texts: the name */
    GUEST_EVENT_CONNECT,     /* number: the port; texts: protocol, address, the door's name or "" */
    GUEST_EVENT_DECOY,       /* number: which of the frame's, from 0 */
    GUEST_EVENT_STARTUP,     /* texts: path, what kind of place it is, the end of its content */
    GUEST_EVENT_WRITE,       /* texts: a path within the workspace */
    GUEST_EVENT_DROPPED,     /* number: how many the kernel had no room for, at least */
    GUEST_EVENT_HOME,        /* texts: the path of a planted file; "read", "changed" or "removed" */
    GUEST_EVENT_MISSING,     /* texts: a program that was not found, or could not be run */
    GUEST_EVENT_SLEEP,       /* number: the seconds that were skipped */
    GUEST_EVENT_SURVIVOR,    /* it outlived its command; number: 1 if it is now being killed */
    GUEST_EVENT_KINDS,
};

enum {
    GUEST_EVENT_CUT = 1 << 0,      /* not all of the arguments are there */
    GUEST_EVENT_REPLACES = 1 << 1, /* the program took its parent's place in one process */
    GUEST_EVENT_DECLARED = 1 << 2, /* a door has this name */
    /* The program's paths may not be what they seem: it is in a user namespace, where it can mount
     * over them, or its first argument is an absolute path at which there is no file. */
    GUEST_EVENT_DOUBTFUL = 1 << 3,
};

struct guest_event {
    uint16_t kind, flags;
    uint32_t program, number;
    uint32_t size; /* of the texts */
};
