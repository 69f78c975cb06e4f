/* One request on its way through the server. By the time that an operation sees it, all of it but a
 * write's data has been copied out of guest memory, and its node and names have been checked. */
#pragma once

#include <limits.h>
#include <linux/fuse.h>

#include "fuse/fuse.h"
#include "stage/host.h"
#include "stage/stage.h"

#define FUSE_TRANSFER_MAX (1024 * 1024)
/* The largest request besides a write is a setxattr; the largest reply besides a read, a getxattr.
 */
#define FUSE_ARGUMENTS_MAX (STAGE_XATTR_BYTES_MAX + 1024)
#define FUSE_PARTS_MAX 1024

/* Newer than the oldest headers that scant builds with. */
#define OPCODE_SYNCFS 50
#define OPCODE_TMPFILE 51

/* With more than the workspace, node 1 is a hall that has each share as a folder, and the top bits
 * of an id or a ticket say whose it is. */
#define FUSE_SHARE_SHIFT 56
#define FUSE_OWN_BITS ((UINT64_C(1) << FUSE_SHARE_SHIFT) - 1)

struct share {
    struct fuse_server *server;
    struct view view;
    struct stage *stage; /* NULL for the workspace of a run that has none */
    uint64_t id_bits;
    enum share_kind kind;
    bool has_folder;
};

struct fuse_server {
    struct share shares[1 + FUSE_SHARES_MAX]; /* the workspace first */
    size_t share_count;
    struct news news;
    void (*notice)(void *context, const char *kind, const char *text);
    void *context;
    uint64_t requests, syncs;
    /* For the view of a work tree: */
    struct share *work_tree;
    int git_folder;
    const char *index;
    struct host_state index_state;

    struct iovec parts[FUSE_PARTS_MAX];
    uint64_t in[FUSE_ARGUMENTS_MAX / sizeof(uint64_t)];
    uint64_t out[FUSE_ARGUMENTS_MAX / sizeof(uint64_t)];
};

struct request {
    struct fuse_server *server;
    struct share *share; /* of the node; for the hall, any */
    struct stage *stage;
    uint64_t number; /* counts from 1 */
    struct fuse_in_header header;
    struct node *node;    /* NULL for the hall */
    const void *in;       /* the operation's fixed part */
    const char *texts[2]; /* the strings that follow it */
    const char *rest;     /* what follows those */
    size_t rest_size;
    void *out; /* FUSE_ARGUMENTS_MAX bytes for the reply */
    struct fuse_buffers source, reply;
    size_t room;         /* in `reply`, after its header */
    struct iovec *parts; /* FUSE_PARTS_MAX for a read or a write to use */
};

/* Each returns the size of its reply, or a negated errno. */
typedef ssize_t fuse_operation(struct request *request);

/* shares.c: the share that has the node of this id, or NULL. */
struct share *fuse_share_of(struct fuse_server *server, uint64_t id);
struct share *fuse_first_share(struct fuse_server *server);
int fuse_flush(struct fuse_server *server);
void fuse_set_clock(struct fuse_server *server, struct timespec guest, bool was_set);
/* Writes the host's next changes to GUEST_FS_CHANGES_MAX bytes at `out`, and returns their size. */
size_t fuse_take_changes(struct fuse_server *server, char *out);
/* saved.c: points the setup at what was saved of this share, if anything was. */
int fuse_find_saved(const struct fuse_setup *setup, const struct share *share,
                    struct stage_setup *stage, struct error *err);
void fuse_restore_news(const struct fuse_setup *setup, struct news *news);
/* names.c */
fuse_operation fuse_lookup, fuse_forget, fuse_batch_forget, fuse_getattr, fuse_setattr, fuse_mknod,
    fuse_mkdir, fuse_symlink, fuse_tmpfile, fuse_link, fuse_remove, fuse_rename, fuse_rename2,
    fuse_readdir;
/* files.c */
fuse_operation fuse_read, fuse_write, fuse_readlink, fuse_fallocate, fuse_lseek, fuse_sync,
    fuse_sync_all, fuse_statfs, fuse_setxattr, fuse_getxattr, fuse_listxattr, fuse_removexattr;

/* Points `parts` at `size` bytes from `skip` on. Returns how many it took, or -1 if the bytes are
 * not all there or are in more than FUSE_PARTS_MAX pieces. */
int fuse_slice(struct fuse_buffers buffers, size_t skip, size_t size, struct iovec *parts);
/* Makes `size` bytes the reply. */
ssize_t fuse_answer(struct request *request, const void *data, size_t size);
