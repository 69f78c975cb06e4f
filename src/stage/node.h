/* What the files of the live stage share with each other. */
#pragma once

#include <sys/queue.h>

#include "stage/errand.h"
#include "stage/host.h"
#include "stage/journal.h"
#include "stage/stage.h"
#include "stage/table.h"

#define OPEN_FILES_MAX 32
#define ERRANDS_MAX 16
#define WANTED_MAX 32

/* A name in a folder. With no node, it stands for the host's file of that name. */
struct entry {
    struct table_link link;
    struct node *folder, *node;
    uint64_t position;
    uint32_t listed_in; /* the last pass that found this spelling on the host, if it looked */
    /* The guest goes by its caches until it has heard the news, so these wait for it to ask. */
    bool unseen; /* the host has added it */
    bool doubt;  /* the host has removed or replaced it */
    bool covers; /* it is the guest's, and the host has made one of the same name */
    char name[];
};

struct slot {
    uint64_t position;
    struct entry *entry; /* NULL once removed */
};

struct folder {
    struct node *parent; /* NULL once removed; the top's is itself */
    struct slot *slots;  /* by rising position */
    size_t slot_count, capacity, entry_count;
    uint64_t last_position;
    uint64_t lookups; /* of the host's names, one by one */
    bool listed;      /* the host's names have been taken in */
    bool shown;       /* the guest has listed it, or has been told to */

    /* Of one of the host's: */
    struct stage *stage;
    struct node *node;
    STAILQ_ENTRY(folder) later; /* each comes after its origin */
    struct table_link watch_link;
    int watch;          /* inotify's number, or 0 */
    uint64_t pass;      /* the last that looked at it */
    uint64_t lost_name; /* a hash of the name that the host removed last */
    bool due;           /* the next pass looks at it, and at all under it */
    bool has_hidden;

    struct node *repository;  /* git's folder, if this is it or has its references or objects */
    struct node *index_place; /* of that folder: where the guest last wrote an index, or NULL */
    bool has_objects;
};

/* A host path that the guest has changed, and what it started from. The host's name stays out. */
struct claim {
    struct table_link link;
    struct host_state seen;
    uint64_t base;
    uint64_t node; /* the id of the last of the host's nodes to stand for it, or 0 */
    char path[];
};

struct xattr;
struct recollection;

struct node {
    struct table_link link;
    uint64_t id, holds;
    struct stage_attributes attributes;
    struct folder *folder;
    char *target;
    struct xattr *xattrs;
    uint64_t content; /* the number of its content file, or 0 */
    uint64_t charged; /* the bytes that this takes */

    /* Of a node that came from the host: */
    struct node *origin;     /* the folder that holds it there; NULL for the top */
    char *name;              /* there */
    struct host_state seen;  /* the version that the guest last read, or else was last shown */
    struct host_state shown; /* the version whose attributes the guest has */
    uint64_t base;           /* the number of a file with the bytes of `seen`, or 0 */
    struct recollection *recollection; /* those bytes in memory, or NULL */
    int held;                          /* a descriptor that keeps a file of git's alive, or -1 */
    bool from_host : 1;
    bool kept : 1;        /* read or changed, so `seen` must outlast the guest's caches */
    bool was_read : 1;    /* in any version */
    bool remembered : 1;  /* `seen` has had its chance to be recollected */
    bool stale : 1;       /* changed on the host since `shown` */
    bool outdated : 1;    /* `shown` is newer than `seen` */
    bool reads_base : 1;  /* the host no longer has `shown` */
    bool shares_base : 1; /* with a node that was moved away from here, and reads it */
    bool orphan : 1;      /* the host has taken its name, so the journal has no place for it */

    bool in_journal : 1;
    bool synced : 1;         /* the guest has asked for its content to be on the disk */
    bool frozen : 1;         /* a snapshot shares its content file, so a write makes another */
    bool copying : 1;        /* an errand is making its content file, and keeps it alive */
    unsigned char open_file; /* where it is in `open_files`, if it is */
};

struct open_file {
    struct node *node;
    int fd;
    uint64_t used;
};

struct stage {
    struct stage_setup setup;
    struct table nodes, entries, claims;
    uint64_t last_id, last_file, seed;
    dev_t device;
    uint64_t last_time, skew; /* nanoseconds; `skew` wraps if the guest's clock is behind */
    uint64_t bytes, files, memory;

    bool is_pinned;        /* files stay until it is not; see stage_save */
    uint64_t last_pinned;  /* later ones are no part of the snapshot */
    struct buffer removed; /* the numbers of those that wait */

    int journal;
    struct buffer unwritten;
    uint64_t journal_size, synced_size;
    bool broken, told_secret, told_full, told_stale, told_unwatched, told_persisted;

    TAILQ_HEAD(, recollection) recollections; /* oldest first */
    uint64_t recollected, base_bytes, base_files;
    STAILQ_HEAD(, folder) folders; /* the host's, whose nodes last as long as the stage */
    uint64_t pass, taken;
    bool has_due;

    struct open_file open_files[OPEN_FILES_MAX];
    uint64_t uses;

    struct errand errands[ERRANDS_MAX];
    uint64_t last_ticket;
    uint64_t *ticket; /* see stage_allow_delay */
    bool cannot_tell; /* the host's file system does not say whether a read would wait */

    struct node *wanted[WANTED_MAX];
    size_t wanted_count;
};

/* stage.c */
struct timespec stage_now(struct stage *stage);
void stage_notice(struct stage *stage, bool *told, const char *kind, const char *text);
/* Whether changes can be made, and this much more fits under the caps. */
int stage_admit(struct stage *stage, uint64_t bytes, uint64_t files);
int stage_admit_memory(struct stage *stage, uint64_t bytes);
void stage_remove_file(struct stage *stage, uint64_t number);
void stage_record(struct stage *stage, const struct journal_record *record);

/* node.c */
struct node *node_make(struct stage *stage, uint32_t mode);
struct node *node_from_host(struct stage *stage, struct node *origin, const char *name,
                            const struct stat *status);
/* Makes a node stand for the host's file `name` in `origin`. */
bool node_come_from(struct stage *stage, struct node *node, struct node *origin, const char *name);
void node_destroy(struct table_link *link);
/* Lets go of whatever a node no longer needs, which may be the node itself. */
void node_settle(struct stage *stage, struct node *node);
/* Writes a host node's path to PATH_MAX bytes at `out`. */
int node_host_path(const struct node *node, char *out);
/* The same for a name in a host folder. Returns whether it fits. */
bool node_path_of_name(const struct node *folder, const char *name, char *out);
/* Whether it is the host's node for that very name. */
bool node_is_at(const struct node *node, const struct node *folder, const char *name);
/* Makes sure that the journal knows the node, and returns its id there: 0 for an orphan. */
uint64_t node_journal_id(struct stage *stage, struct node *node);
void node_touch(struct stage *stage, struct node *node, bool content_too);

/* folder.c */
struct entry *folder_find(struct stage *stage, const struct node *folder, const char *name);
struct entry *folder_add(struct stage *stage, struct node *folder, const char *name);
/* A file of the host's that the entry covered then appears, if the host is followed. */
void folder_drop(struct stage *stage, struct entry *entry);
/* Finds a name and its node. Sets `out` to NULL if there is none, which is no error. */
int folder_resolve(struct stage *stage, struct stage_place place, struct entry **out);
int folder_take_in(struct stage *stage, struct node *folder);
/* Whether the guest may be shown the host's `path`, which is in `folder`. */
bool folder_admits(struct stage *stage, struct node *folder, const char *path, mode_t mode);
/* Gives an entry its node, or drops it if the host no longer has what the guest may see. `fd` is
 * the host's folder, opened here if it is -1. Returns whether the entry is still there. */
int folder_fill(struct stage *stage, struct entry *entry, int *fd);
void folder_count_subfolder(struct node *folder, int change);

/* claims.c */
struct claim *claim_find(struct stage *stage, const char *path);
/* Records nothing. */
struct claim *claim_add(struct stage *stage, const char *path, struct host_state seen,
                        uint64_t base);
/* Claims the path of a host node that is entering the journal. */
void claim_node(struct stage *stage, struct node *node);
/* Changes to the path start from this now. With a state of no file, the claim is given up. */
void claim_set(struct stage *stage, const char *path, struct host_state seen, uint64_t base);
/* Whether a node other than the entry's still reads the claim's base. */
bool claim_is_lent(struct stage *stage, const struct claim *claim, const struct entry *entry);
/* Takes an entry's node away, as if the guest had never changed it. A folder must be empty. */
void claim_vacate(struct stage *stage, struct entry *entry);
/* Makes the guest's file the host's again, without the guest noticing. */
void claim_release(struct stage *stage, struct entry *entry, const struct claim *claim);
/* Makes the guest's folder the host's folder at `path`, which has this state, if it can be. */
void claim_adopt(struct stage *stage, struct entry *entry, const char *path,
                 struct host_state state);
/* Whether the entry has what the claim started from. */
bool claim_is_unchanged(struct stage *stage, struct entry *entry, const struct claim *claim);

/* base.c */
/* `fd` is the host's file, from which the guest has just read. */
void base_remember(struct stage *stage, struct node *node, int fd);
void base_forget(struct stage *stage, struct node *node);
/* Makes the node's base file if it can, and returns its number or 0. */
uint64_t base_keep(struct stage *stage, struct node *node);
void base_remove(struct stage *stage, uint64_t number);
/* Lets go of the base, unless the journal needs it. */
void base_drop(struct stage *stage, struct node *node);
/* The guest's changes start from the version that it has been shown last. */
void base_catch_up(struct stage *stage, struct node *node);

/* follow.c */
/* Compares one name with the host's. `heard` has the inotify events that led here, if any. */
void follow_name(struct node *folder, const char *name, uint32_t heard);
/* Looks at the folders that are due. */
void follow_pass(struct stage *stage);
/* Takes away at once all that the view does not show. The guest must have nothing cached. */
void follow_hide(struct stage *stage);
/* Brings an entry in doubt in line with the host, now that the guest asks for it. */
void follow_settle(struct stage *stage, struct entry *entry);

/* hear.c */
void hear_watch(struct stage *stage, struct node *folder);
void hear_unwatch(struct stage *stage, struct node *folder);
/* Has follow_name called again in a moment, with HEARD_LATE added. */
void hear_later(struct node *folder, const char *name, uint32_t heard);
#define HEARD_LATE (1u << 28)

/* repository.c */
/* For a folder whose names have just been taken in. */
void repository_detect(struct stage *stage, struct node *folder);
/* For a node that has just come from the host. */
void repository_place(struct node *node);
void repository_hold(struct stage *stage, struct node *node, int folder);
/* Holds all that is at or under an entry. */
void repository_take(struct stage *stage, struct entry *entry);
bool repository_is_transient(const struct folder *folder, const char *name);
/* Whether the guest must go on seeing a name as it does, though the host has changed it. */
bool repository_freezes(struct stage *stage, struct node *folder, const char *name, bool is_gone);

/* inherit.c: starts from the list JOURNAL_INHERITED, if the stage's folder has one. */
int inherit_changes(struct stage *stage, struct error *err);

/* load.c: starts from what stage_save wrote, in a stage that has only its top. */
int load_stage(struct stage *stage, struct error *err);

/* ahead.c: the guest has looked up a name of the host's in this folder. */
void ahead_note_lookup(struct stage *stage, struct node *folder);

/* content.c */
int content_resize(struct stage *stage, struct node *node, uint64_t size);
void content_close(struct stage *stage, struct node *node);
void content_remove(struct stage *stage, struct node *node);
/* Returns a descriptor that stays the stage's own. */
int content_open(struct stage *stage, struct node *node);
/* Makes `fd`, the file `number`, the node's content file, or removes that file if `result` says
 * that copying failed. Takes `fd`. */
int content_adopt(struct stage *stage, struct node *node, uint64_t number, int fd, int result);

/* slow.c: these return -EINPROGRESS if the work has gone to an errand. */
ssize_t slow_read(struct stage *stage, int fd, const struct iovec *parts, int count,
                  uint64_t offset, uint64_t file_size);
/* Copies the start of a host file to its new content file. Takes neither descriptor. */
int slow_copy(struct stage *stage, struct node *node, uint64_t number, int from, int to,
              uint64_t size);
/* Returns 0 once no errand is copying the node. */
int slow_await_copy(struct stage *stage, const struct node *node);
void slow_finish_all(struct stage *stage);

/* xattr.c: frees them all, and returns the memory that they were counted as. */
uint64_t xattrs_free(struct node *node);
