/* A stand-in for the guest's kernel: a workspace, a record, and a FUSE server to send requests to.
 * Every request and reply is split at places that change each time. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <limits.h>
#include <linux/fuse.h>

#include "fuse/fuse.h"
#include "review/review.h"

/* cmocka has a macro of this name too. */
#undef fail
#include <cmocka.h>

#define CLIENT_DATA_MAX (256 * 1024)

struct client {
    char root[64], workspace[96];
    int top, stage;
    struct record record;
    struct view view;
    struct fuse_settings settings;
    struct fuse_server *server;
    struct buffer notices;      /* a line "KIND TEXT" for each */
    struct buffer held;         /* the id of each node that a reply has given */
    const struct buffer *saved; /* to boot from, or NULL */
    uint64_t random;
    bool live; /* for client_review */
    _Alignas(uint64_t) char reply[CLIENT_DATA_MAX];
};

/* cmocka's fixture. Fill the workspace and set the view and the caps, then call client_start. */
int client_setup(void **state);
int client_teardown(void **state);
#define CLIENT_TEST(name) cmocka_unit_test_setup_teardown(name, client_setup, client_teardown)
void client_start(struct client *client);
uint64_t client_random(struct client *client, uint64_t below);
/* Runs a shell command in the workspace, and expects it to succeed. */
void client_shell(const struct client *client, const char *format, ...) PRINTF_LIKE(2);

/* Returns the reply's size, with the reply in `client->reply`, or a negated errno. */
ssize_t client_call(struct client *client, uint32_t opcode, uint64_t node, const void *in,
                    size_t in_size, const void *rest, size_t rest_size);
/* The same with one or two strings as the rest. */
ssize_t client_call_named(struct client *client, uint32_t opcode, uint64_t node, const void *in,
                          size_t in_size, const char *name, const char *second);
void client_forget_all(struct client *client, uint64_t except);

/* These take paths, and return a node's id, a size or 0, or else a negated errno. */
int64_t client_find(struct client *client, const char *path);
int64_t client_make(struct client *client, const char *path, uint32_t mode, const char *target);
int64_t client_link(struct client *client, const char *from, const char *to);
int64_t client_remove(struct client *client, const char *path, bool is_folder);
int64_t client_rename(struct client *client, const char *from, const char *to, unsigned flags);
/* And these a node. */
int64_t client_read(struct client *client, int64_t node, uint64_t offset, uint32_t size);
int64_t client_write(struct client *client, int64_t node, uint64_t offset, const void *data,
                     uint32_t size);
int64_t client_set(struct client *client, int64_t node, struct fuse_setattr_in what);
struct fuse_attr client_status(struct client *client, int64_t node);
/* Lists in requests of `step` bytes from `*position` on, at most `requests` of them. */
void client_list(struct client *client, int64_t node, uint64_t *position, uint32_t step,
                 size_t requests, struct strings *names);

/* Loads the stage as it is on the disk, as scant-review would. */
int client_review(struct client *client, struct review *review, struct error *err);
