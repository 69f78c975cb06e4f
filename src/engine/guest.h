/* One guest, on any engine: its processes, what they say, and its kernel's log. Stopping one is the
 * same everywhere, and is the listener's job: kill the processes that it was given. */
#pragma once

#include "base/loop.h"
#include "base/process.h"
#include "engine/engine.h"
#include "protocol/vmm.h"
#include "switch/trigger.h"

#define GUEST_BOOT_SECONDS 300

struct guest_listener {
    struct loop *loop;
    void *context;
    /* Takes a process, even on failure. Its pidfd stays open until guest_end. */
    int (*hold)(void *context, struct process *process, struct error *err);
    /* Asked before anything may run, and again after a later `hold`. Returns 1, 0 if the run is
     * over already, or -1. */
    int (*may_run)(void *context, struct error *err);
    /* Returns whether this is what ended the run. `detail` may be NULL. */
    bool (*stop)(void *context, enum trigger trigger, const char *detail);
    /* From the workspace's server; both are untrusted. */
    void (*notice)(void *context, const char *kind, const char *text);
    void (*lost_template)(void *context, const char *why);
};

/* None of the descriptors is taken. */
struct guest_parts {
    const char *id;   /* the run's */
    int folder;       /* on the file system that is to hold the disk's layer */
    const int *ports; /* the VMM's end of each vsock port's channel */
    size_t port_count;
    const struct fuse_settings *fuse; /* NULL with no mount */
    const char *stage;                /* or NULL */
    int extra;                        /* or -1 */
};

/* A template, or a guest as far as it differs from the link below; see protocol/saved.h. Neither
 * file has a name, so both are gone with the last process that holds them. */
struct saved_link {
    struct saved_link *below;
    size_t holds, depth; /* the lowest has a depth of 1 */
    int state, disk;     /* read-only; a template has no disk */
};

/* Takes both descriptors, even on failure, and holds `below`, which may be NULL. */
struct saved_link *saved_link_add(struct saved_link *below, int state, int disk, struct error *err);
/* The same for two files that could still be written. It takes neither, and the link's cannot be.
 */
struct saved_link *saved_link_freeze(struct saved_link *below, int state, int disk,
                                     struct error *err);
struct saved_link *saved_link_hold(struct saved_link *link);
void saved_link_release(struct saved_link **link);

/* What a guest starts from, besides its image. */
struct guest_origin {
    struct saved_link *link; /* NULL for a template, or for nothing */
    bool resumes;            /* or else it boots on the link's disk and stages */
};

struct guest;

/* Finds or makes its template, and leaves no process. All that it is given must outlive it. */
struct guest *guest_open(const struct engine *engine, const struct plan *plan, int image,
                         const struct digest *image_digest, struct guest_origin origin,
                         const struct guest_listener *listener, struct error *err);
/* Whether it will resume from a template. `why_not` gets NULL unless one was wanted. */
bool guest_has_template(const struct guest *guest, const char **why_not);
/* Starts the processes, which wait, and then lets them go on. */
int guest_spawn(struct guest *guest, const struct guest_parts *parts, struct error *err);
int guest_release(struct guest *guest, struct error *err);
/* For one that starts from a snapshot. */
enum guest_start {
    GUEST_UNDECIDED,
    GUEST_RESUMES,
    GUEST_BOOTS,
};
/* `why` gets the VMM's reason if it was to resume and boots instead, or else "". */
enum guest_start guest_how_started(const struct guest *guest, const char **why);
/* init has connected. Untrusted code may run from now on, so the VMM's word counts for less. */
void guest_is_up(struct guest *guest);
/* Stops a run whose guest never came up, after showing its kernel's last lines. */
void guest_fail_boot(struct guest *guest, const char *why);
/* Handles all that its processes have said so far. */
void guest_hear(struct guest *guest);

/* Once this has returned true, nothing in the guest changes the stage until it goes on. */
bool guest_pause(struct guest *guest);
void guest_go_on(struct guest *guest);
/* Has it shown the host's files as they are now. `applied` is that list or -1, and is not taken. */
void guest_sync(struct guest *guest, int applied, bool is_from_later);
/* Has it saved as a new link. Its disk goes on in a file in `folder`. Once it is no longer saving,
 * guest_saved gives the link, which stays the guest's, or NULL. Its stages then keep their files
 * until guest_unpin, at which it also gives up writing to the link's disk. */
int guest_save(struct guest *guest, int folder, bool whole, struct error *err);
bool guest_is_saving(const struct guest *guest);
struct saved_link *guest_saved(const struct guest *guest, struct error *err);
void guest_unpin(struct guest *guest);
/* Has its disk written to an empty file, as a sparse raw image. */
void guest_save_disk(struct guest *guest, int file);
bool guest_disk_is_saved(const struct guest *guest);

/* Whether a death is under way that the listener has not been told of. */
bool guest_is_dying(const struct guest *guest);
/* Kills its processes, and hears no more of them. guest_close may follow at once. */
void guest_abandon(struct guest *guest);
/* Its processes are dead: handles their last words. */
void guest_end(struct guest *guest);
void guest_close(struct guest *guest);
