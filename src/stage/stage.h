/* The live stage: a file system that starts as the host's folder and keeps every change to itself.
 * It serves one thread. It checks no permissions, since the guest does that, and expects names that
 * pass host_name_is_valid; it trusts no other argument. Functions that return a number return a
 * negated errno on failure. */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <time.h>

#include "base/memory.h"
#include "stage/news.h"
#include "stage/view.h"

#define STAGE_TOP 1
#define STAGE_LINKS_MAX 65000
#define STAGE_XATTR_BYTES_MAX (64 * KIB) /* names and values, of one file */
#define STAGE_MEMORY_MAX (256 * MIB)     /* all symlink targets and xattrs together */
#define STAGE_OVERDRAFT MIB              /* this far past the byte cap, every write is refused */
#define STAGE_JOURNAL_LEAST (16 * MIB)   /* the journal may be as large as this or the byte cap */

/* Kinds of notice. Each is given at most once. */
#define STAGE_NOTICE_SECRET "hidden" /* text: the path of a file that is hidden by default */
#define STAGE_NOTICE_FULL "full"     /* text: the cap that was met, "bytes" or "files", or "disk" */
#define STAGE_NOTICE_STALE "stale"   /* text: the path of a file that changed on the host */
#define STAGE_NOTICE_BROKEN "broken" /* text: why no more changes can be recorded */
#define STAGE_NOTICE_PERSISTED "persisted" /* the guest wants its changes on the disk */
#define STAGE_NOTICE_UNWATCHED "unwatched" /* text: the first folder that cannot be followed */
/* With `tells_reads`, once for each host file whose content is taken; text: its path there. */
#define STAGE_NOTICE_READ "read"
/* The guest has heard all that a sync had to tell; text: how many were asked for so far. */
#define STAGE_NOTICE_SYNCED "synced"

struct stage_setup {
    const struct view *view; /* outlives the stage */
    int folder;              /* empty or inherited, or -1 to refuse every change; not taken */
    uint32_t owner;          /* of all the host's files, as the guest sees them */
    uint64_t bytes_max, files_max;
    void (*notice)(void *context, const char *kind, const char *text);
    void *context;
    bool tells_reads;
    struct news *news;  /* outlives the stage */
    const char *path;   /* of the host's folder, if its changes are followed; outlives the stage */
    uint64_t id_bits;   /* what the guest's ids of these nodes have besides the nodes' own */
    int descriptors;    /* how many this process may have open */
    uint64_t last_file; /* its own files are numbered from the next */
    /* What stage_save wrote, or NULL. It is not trusted, and need not outlive stage_open. */
    const char *saved;
    size_t saved_size;
    bool is_cold; /* the guest has booted since, and holds no node */
};

struct stage_attributes {
    uint64_t inode, size, bytes_used;
    struct timespec accessed, modified, changed;
    uint32_t mode, user, group, links, device;
};

struct stage_usage {
    uint64_t bytes, bytes_max, files, files_max;
};

struct stage;
struct node;

struct stage *stage_open(const struct stage_setup *setup, struct error *err);
void stage_close(struct stage *stage);
/* Writes out the journal, after which every change so far outlives this process. */
int stage_flush(struct stage *stage);
/* After this the tree so far, and this node's content, outlive a power cut too. */
int stage_persist(struct stage *stage, struct node *node);
struct stage_usage stage_usage(const struct stage *stage);

/* Stamps files by a clock that reads this now, unless that is far from the host's. Stamps go back
 * only if the clock `was_set`, since new files would then lie in the future. */
void stage_follow_clock(struct stage *stage, struct timespec guest, bool was_set);

/* The host's changes */

/* Shows the host's folder as it is now, wherever the guest has not changed it. */
void stage_sync(struct stage *stage);
/* Does the same for what the host has reported since the last call, in every stage of the news. */
void stage_hear(struct news *news);
/* Takes note of a list of applied paths, so that they are the host's again. If they were applied
 * from a later state than this one, those that it has not changed are simply the host's. Does not
 * take `list`. */
int stage_take_applied(struct stage *stage, int list, bool is_from_later, struct error *err);

/* Snapshots */

/* Adds all that it holds in memory to `out`. Its folder, up to the two bounds, is the rest: those
 * files are never written again, and none is removed before stage_unpin. */
int stage_save(struct stage *stage, struct buffer *out, uint64_t *journal_size,
               uint64_t *last_file);
void stage_unpin(struct stage *stage);

/* Slow requests */

#define STAGE_TICKET_WANTED UINT64_MAX /* waits for a folder to be wanted */
#define STAGE_SLOW_COPY MIB            /* the least that is worth a thread */

/* While `ticket` is set, a call that would wait for the host's disk or for a long copy may instead
 * start that work, change nothing, set `*ticket` and fail with EINPROGRESS. */
void stage_allow_delay(struct stage *stage, uint64_t *ticket);
/* Whether the ticket's work is over, so that the call can be made again. The bell of the news
 * rings whenever such work ends. */
bool stage_is_ready(struct stage *stage, uint64_t ticket);

/* A node stays valid while it is held. Otherwise it is valid until it is released or removed. */
struct node *stage_node(struct stage *stage, uint64_t id);
/* Returns the node's id, which is never used again for another. */
uint64_t stage_hold(struct node *node);
void stage_release(struct stage *stage, struct node *node, uint64_t holds);
const struct stage_attributes *stage_attributes(struct stage *stage, struct node *node);

enum {
    STAGE_SET_MODE = 1,
    STAGE_SET_USER = 2,
    STAGE_SET_GROUP = 4,
    STAGE_SET_SIZE = 8,
    STAGE_SET_ACCESSED = 16, /* the two times may be UTIME_NOW */
    STAGE_SET_MODIFIED = 32,
};
int stage_set_attributes(struct stage *stage, struct node *node, unsigned which,
                         const struct stage_attributes *to);
/* Clears the setuid and setgid bits as a write does. */
int stage_drop_privileges(struct stage *stage, struct node *node);

/* Names */

struct stage_place {
    struct node *folder;
    const char *name;
};

struct stage_new {
    uint32_t mode, user, group, device;
    const char *target; /* of a symlink */
};

int stage_lookup(struct stage *stage, struct stage_place place, struct node **out);
/* With no name, makes a file that can be linked later. */
int stage_make(struct stage *stage, struct stage_place place, const struct stage_new *what,
               struct node **out);
int stage_link(struct stage *stage, struct stage_place place, struct node *node);
int stage_remove(struct stage *stage, struct stage_place place, bool is_folder);
/* `flags` is 0, RENAME_NOREPLACE or RENAME_EXCHANGE. */
int stage_rename(struct stage *stage, struct stage_place from, struct stage_place to,
                 unsigned flags);
/* Visits the names after position `after`, which is 0 or one given earlier, "." and ".." first,
 * until `visit` returns false. A name keeps its position whatever else changes. */
int stage_list(struct stage *stage, struct node *folder, uint64_t after,
               bool (*visit)(void *context, const char *name, struct node *node, uint64_t position),
               void *context);
/* Writes the path of a folder that the guest should list to PATH_MAX bytes at `out`. If there is
 * news, that is "/". If there is neither, this is a slow request that waits for one, or else fails
 * with EAGAIN. */
int stage_wanted_folder(struct stage *stage, char *out);

/* Content */

/* Writes a symlink's target to PATH_MAX bytes at `out`. */
int stage_read_link(struct stage *stage, struct node *node, char *out);
/* These two take at most IOV_MAX parts. */
ssize_t stage_read(struct stage *stage, struct node *node, const struct iovec *parts, int count,
                   uint64_t offset);
ssize_t stage_write(struct stage *stage, struct node *node, const struct iovec *parts, int count,
                    uint64_t offset);
int stage_allocate(struct stage *stage, struct node *node, int mode, uint64_t offset,
                   uint64_t size);
/* `whence` is SEEK_DATA or SEEK_HOLE. */
off_t stage_seek(struct stage *stage, struct node *node, uint64_t offset, int whence);

/* Extended attributes. They last for the run, and the host's own are not shown. */

int stage_set_xattr(struct stage *stage, struct node *node, const char *name, const void *value,
                    size_t size, unsigned flags);
int stage_remove_xattr(struct stage *stage, struct node *node, const char *name);
/* Returns the size, and points `value` at it until the next change. */
ssize_t stage_get_xattr(const struct node *node, const char *name, const void **value);
/* Writes the names, each with its NUL, to STAGE_XATTR_BYTES_MAX bytes at `out`. */
size_t stage_list_xattrs(const struct node *node, char *out);
