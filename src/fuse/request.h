/* One request on its way through the server. By the time that an operation sees it, all of it but a
 * write's data has been copied out of guest memory, and its node and names have been checked. */
#pragma once

#include <limits.h>
#include <linux/fuse.h>

#include "fuse/fuse.h"
#include "stage/stage.h"

#define FUSE_TRANSFER_MAX (1024 * 1024)
/* The largest request besides a write is a setxattr; the largest reply besides a read, a getxattr.
 */
#define FUSE_ARGUMENTS_MAX (STAGE_XATTR_BYTES_MAX + 1024)
#define FUSE_PARTS_MAX 1024

/* Newer than the oldest headers that scant builds with. */
#define OPCODE_SYNCFS 50
#define OPCODE_TMPFILE 51

struct request {
    struct stage *stage;
    uint64_t number; /* counts from 1 */
    struct fuse_in_header header;
    struct node *node;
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

/* names.c */
fuse_operation fuse_lookup, fuse_forget, fuse_batch_forget, fuse_getattr, fuse_setattr, fuse_mknod,
    fuse_mkdir, fuse_symlink, fuse_tmpfile, fuse_link, fuse_remove, fuse_rename, fuse_rename2,
    fuse_readdir;
/* files.c */
fuse_operation fuse_read, fuse_write, fuse_readlink, fuse_fallocate, fuse_lseek, fuse_sync,
    fuse_statfs, fuse_setxattr, fuse_getxattr, fuse_listxattr, fuse_removexattr;

/* Points `parts` at `size` bytes from `skip` on. Returns how many it took, or -1 if the bytes are
 * not all there or are in more than FUSE_PARTS_MAX pieces. */
int fuse_slice(struct fuse_buffers buffers, size_t skip, size_t size, struct iovec *parts);
/* Makes `size` bytes the reply. */
ssize_t fuse_answer(struct request *request, const void *data, size_t size);
