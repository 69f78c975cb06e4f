/* The FUSE server for the workspace. It reads the host folder, writes only the stage, and trusts
 * nothing in a request. It knows nothing of virtio, so tests drive it with plain buffers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "base/buffer.h"
#include "protocol/vmm.h"

/* A folder besides the workspace. Neither descriptor is taken, and the texts outlive the server. */
struct fuse_share {
    enum share_kind kind;
    int top, stage; /* `stage` is -1 if it is read-only */
    const char *path, *detail;
};

struct fuse_setup {
    const struct fuse_settings *settings;
    int workspace; /* a folder, or -1 if there are only other shares; not taken */
    int stage;     /* an empty or inherited folder, or -1 for a read-only mount; not taken */
    int extra;     /* what workspace_prepare gave as `extra`, or -1; not taken */
    /* Tells the supervisor something: see workspace_notice. */
    void (*notice)(void *context, const char *kind, const char *text);
    void *context;
    const char *path; /* of the workspace, if the host is followed; outlives the server */
    const struct fuse_share *shares;
    size_t share_count;
    const struct buffer *saved; /* by fuse_server_save, or NULL; not trusted */
    bool is_cold;               /* the guest has booted since that */
};

struct fuse_server;

struct fuse_server *fuse_server_open(const struct fuse_setup *setup, struct error *err);
void fuse_server_close(struct fuse_server *server);

struct fuse_buffers {
    const struct iovec *parts; /* may be guest memory: split anywhere, and changing as it is read */
    size_t count;
};

/* Answers one request, and returns how many bytes of `reply` it filled. Calls never overlap.
 *
 * If `ticket` is not NULL and the request would keep others waiting, its slow part goes on in the
 * background, nothing is answered, and `*ticket` is set. Hand the request in again when the ticket
 * is ready, which it may be each time that the bell, an eventfd, is written. */
#define FUSE_TICKET_IDLE UINT64_MAX /* it stands for no work, so it need not be waited for */
size_t fuse_server_try(struct fuse_server *server, struct fuse_buffers request,
                       struct fuse_buffers reply, uint64_t *ticket);
bool fuse_server_is_ready(struct fuse_server *server, uint64_t ticket);
int fuse_server_bell(const struct fuse_server *server);
/* Writes out what the server has held back. Called whenever the queue has run empty. */
void fuse_server_idle(struct fuse_server *server);

/* Shows the host's files as they are now. `applied` is -1, or as for stage_take_applied.
 * The bell rings, and there is a notice once the guest has heard all. */
int fuse_server_sync(struct fuse_server *server, int applied, bool is_from_later,
                     struct error *err);
/* Gives two descriptors, which are -1 unless the host is followed. Call fuse_server_hear whenever
 * either has become ready. */
void fuse_server_ears(const struct fuse_server *server, int ears[2]);
void fuse_server_hear(struct fuse_server *server);

/* As stage_save and stage_unpin, for all shares. `bounds` gets each struct saved_bound. */
int fuse_server_save(struct fuse_server *server, struct buffer *out, struct buffer *bounds,
                     struct error *err);
void fuse_server_unpin(struct fuse_server *server);
