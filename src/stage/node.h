/* What the files of the live stage share with each other. */
#pragma once

#include "stage/errand.h"
#include "stage/host.h"
#include "stage/journal.h"
#include "stage/stage.h"
#include "stage/table.h"

#define OPEN_FILES_MAX 32
#define ERRANDS_MAX 16
#define WANTED_MAX 32
#define TICKET_WANTED UINT64_MAX /* waits for a folder to be wanted */

/* A name in a folder. With no node, it stands for the host's file of that name. */
struct entry {
    struct table_link link;
    struct node *folder, *node;
    uint64_t position;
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
};

struct xattr;

struct node {
    struct table_link link;
    uint64_t id, holds;
    struct stage_attributes attributes;
    struct folder *folder;
    char *target;
    struct xattr *xattrs;
    uint64_t charged; /* the bytes that its content file takes */

    /* Of a node that came from the host: */
    struct node *origin;    /* the folder that holds it there; NULL for the top */
    struct host_state seen; /* as the guest first saw it */
    uint64_t host_modified; /* as the guest last saw it */
    bool from_host : 1;
    bool kept : 1;  /* read or changed, so `seen` must outlast the guest's caches */
    bool stale : 1; /* changed on the host since the guest was given its size */

    bool in_journal : 1, has_content : 1, told_read : 1;
    bool copying : 1;        /* an errand is making its content file, and keeps it alive */
    unsigned char open_file; /* where it is in `open_files`, if it is */
    char name[];             /* on the host */
};

struct open_file {
    struct node *node;
    int fd;
    uint64_t used;
};

struct stage {
    struct stage_setup setup;
    struct table nodes, entries;
    uint64_t last_id, seed;
    dev_t device;
    uint64_t last_time, skew; /* nanoseconds; `skew` wraps if the guest's clock is behind */
    uint64_t bytes, files, memory;

    int journal;
    struct buffer unwritten;
    uint64_t journal_size;
    bool broken, told_secret, told_full, told_stale;

    struct open_file open_files[OPEN_FILES_MAX];
    uint64_t uses;

    struct errand errands[ERRANDS_MAX];
    int bell;
    uint64_t last_ticket;
    uint64_t *ticket; /* see stage_allow_delay */
    bool cannot_tell; /* the host's file system does not say whether a read would wait */

    struct node *wanted[WANTED_MAX]; /* the host's folders, whose nodes last as long as the stage */
    size_t wanted_count;
};

/* stage.c */
struct timespec stage_now(struct stage *stage);
void stage_notice(struct stage *stage, bool *told, const char *kind, const char *text);
/* Whether changes can be made, and this much more fits under the caps. */
int stage_admit(struct stage *stage, uint64_t bytes, uint64_t files);
int stage_admit_memory(struct stage *stage, uint64_t bytes);
void stage_record(struct stage *stage, const struct journal_record *record);

/* node.c */
struct node *node_make(struct stage *stage, uint32_t mode, const char *host_name);
struct node *node_from_host(struct stage *stage, struct node *origin, const char *name,
                            const struct stat *status);
void node_destroy(struct table_link *link);
/* Lets go of whatever a node no longer needs, which may be the node itself. */
void node_settle(struct stage *stage, struct node *node);
/* Writes a host node's path to PATH_MAX bytes at `out`. */
int node_host_path(const struct node *node, char *out);
/* Makes sure that the journal knows the node, and returns its id there. */
uint64_t node_journal_id(struct stage *stage, struct node *node);
void node_touch(struct stage *stage, struct node *node, bool content_too);

/* folder.c */
struct entry *folder_find(struct stage *stage, const struct node *folder, const char *name);
struct entry *folder_add(struct stage *stage, struct node *folder, const char *name);
void folder_drop(struct stage *stage, struct entry *entry);
/* Finds a name and its node. Sets `out` to NULL if there is none, which is no error. */
int folder_resolve(struct stage *stage, struct stage_place place, struct entry **out);
int folder_take_in(struct stage *stage, struct node *folder);

/* ahead.c: the guest has looked up a name of the host's in this folder. */
void ahead_note_lookup(struct stage *stage, struct node *folder);

/* content.c */
int content_resize(struct stage *stage, struct node *node, uint64_t size);
void content_close(struct stage *stage, struct node *node);
void content_remove(struct stage *stage, struct node *node);
/* Makes `fd` the node's content file, or removes that file if `result` says that copying failed.
 * Takes `fd`. */
int content_adopt(struct stage *stage, struct node *node, int fd, int result);

/* slow.c: these return -EINPROGRESS if the work has gone to an errand. */
ssize_t slow_read(struct stage *stage, int fd, const struct iovec *parts, int count,
                  uint64_t offset, uint64_t file_size);
/* Copies the start of a host file to its new content file. Takes neither descriptor. */
int slow_copy(struct stage *stage, struct node *node, int from, int to, uint64_t size);
/* Returns 0 once no errand is copying the node. */
int slow_await_copy(struct stage *stage, const struct node *node);
void slow_finish_all(struct stage *stage);

/* xattr.c: frees them all, and returns the memory that they were counted as. */
uint64_t xattrs_free(struct node *node);
