#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "record/stored.h"
#include "review/policy.h"
#include "stage/glob.h"
#include "stage/table.h"
#include "switch/marker.h"

#define PIECES 4

int client_setup(void **state)
{
    struct client *client = *state = calloc(1, sizeof *client);
    struct error err;
    text_copy(client->root, sizeof client->root, "/tmp/scant-test-XXXXXX");
    assert_non_null(mkdtemp(client->root));
    snprintf(client->workspace, sizeof client->workspace, "%s/work", client->root);
    setenv("XDG_STATE_HOME", client->root, 1);
    umask(0);
    client->top = folder_make(AT_FDCWD, client->workspace, &err);
    struct record_start start = {&(struct plan){.workspace = client->workspace}};
    client->record = RECORD_NONE;
    AUTO_MARKER struct marker marker = MARKER_NONE;
    assert_int_equal(record_create(&client->record, &marker, &start, &err), 0);
    assert_int_equal(record_end(&client->record, 0, 0, "", &err), 0);
    client->stage = folder_make(client->record.dir, RECORD_STAGE, &err);
    client->settings = (struct fuse_settings){1000, GIB, 100000};
    return 0;
}

int client_teardown(void **state)
{
    AUTO_FREE struct client *client = *state;
    struct error err;
    fuse_server_close(client->server);
    record_close(&client->record);
    view_free(&client->view);
    buffer_free(&client->notices);
    buffer_free(&client->held);
    close_fd(&client->top);
    close_fd(&client->stage);
    return tree_remove(AT_FDCWD, client->root, &err);
}

static void take_notice(void *context, const char *kind, const char *text)
{
    buffer_printf(context, "%s %s\n", kind, text);
}

void client_start(struct client *client)
{
    struct error err;
    struct fuse_settings *settings = &client->settings;
    assert_int_equal(view_pack(&client->view, settings->patterns, FUSE_PATTERNS_MAX, &err), 0);
    json_set_strings(client->record.json, "hide", &client->view.hide);
    json_set_strings(client->record.json, "only", &client->view.only);
    assert_int_equal(record_save(&client->record, &err), 0);
    struct fuse_setup setup = {settings,
                               client->top,
                               client->stage,
                               -1,
                               take_notice,
                               &client->notices,
                               client->workspace,
                               .saved = client->saved,
                               .is_cold = client->saved};
    assert_non_null(client->server = fuse_server_open(&setup, &err));
    struct fuse_init_in in = {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION, 0, UINT32_MAX};
    assert_true(client_call(client, FUSE_INIT, 0, &in, sizeof in, NULL, 0) > 0);
}

uint64_t client_random(struct client *client, uint64_t below)
{
    return table_hash_number(++client->random) % below;
}

void client_shell(const struct client *client, const char *format, ...)
{
    AUTO_FREE char *script = NULL;
    va_list list;
    va_start(list, format);
    assert_true(vasprintf(&script, format, list) > 0);
    va_end(list);
    char *argv[] = {"sh", "-ec", "cd \"$0\"; eval \"$1\"", (char *)client->workspace, script, NULL};
    struct process_spec spec = {"/bin/sh", argv, .fds = (int[]){-1, 1, 2}, .fd_count = 3};
    struct process child;
    struct error err;
    assert_int_equal(process_spawn(&spec, &child, &err), 0);
    if (process_wait(&child) != 0)
        fail_msg("failed: %s", script);
}

/* Each piece is an allocation of its own, so that a sanitizer sees any overrun. */
static void split(struct client *client, const char *data, size_t size, struct iovec *parts)
{
    for (size_t i = 0; i < PIECES; i++) {
        size_t taken = i == PIECES - 1 ? size : client_random(client, min_u64(size, 90) + 1);
        parts[i] = (struct iovec){malloc(taken + !taken), taken};
        if (data) {
            memcpy(parts[i].iov_base, data, taken);
            data += taken;
        }
        size -= taken;
    }
}

ssize_t client_call(struct client *client, uint32_t opcode, uint64_t node, const void *in,
                    size_t in_size, const void *rest, size_t rest_size)
{
    AUTO_BUFFER struct buffer sent = {0}, got = {0};
    struct fuse_in_header header = {
        sizeof header + in_size + rest_size, opcode, 7, node, 1000, 1000};
    buffer_add(&sent, &header, sizeof header);
    buffer_add(&sent, in, in_size);
    buffer_add(&sent, rest, rest_size);
    struct iovec request[PIECES], reply[PIECES];
    struct fuse_out_header out;
    split(client, sent.data, sent.size, request);
    split(client, NULL, sizeof out + sizeof client->reply, reply);
    size_t size = fuse_server_try(client->server, (struct fuse_buffers){request, PIECES},
                                  (struct fuse_buffers){reply, PIECES}, NULL);
    fuse_server_idle(client->server);
    for (size_t i = 0; i < PIECES; i++) {
        buffer_add(&got, reply[i].iov_base, min_u64(reply[i].iov_len, size - got.size));
        free(request[i].iov_base);
        free(reply[i].iov_base);
    }
    if (size == 0)
        return 0;
    memcpy(&out, got.data, sizeof out);
    assert_int_equal(out.len, size);
    assert_int_equal(out.unique, header.unique);
    memcpy(client->reply, got.data + sizeof out, size - sizeof out);
    return out.error ? out.error : (ssize_t)(size - sizeof out);
}

ssize_t client_call_named(struct client *client, uint32_t opcode, uint64_t node, const void *in,
                          size_t in_size, const char *name, const char *second)
{
    AUTO_BUFFER struct buffer rest = {0};
    buffer_add(&rest, name, strlen(name) + 1);
    buffer_add(&rest, second, second ? strlen(second) + 1 : 0);
    return client_call(client, opcode, node, in, in_size, rest.data, rest.size);
}

void client_forget_all(struct client *client, uint64_t except)
{
    const uint64_t *ids = (const void *)client->held.data;
    size_t count = client->held.size / sizeof *ids, kept = 0;
    struct fuse_forget_in in = {1};
    for (size_t i = 0; i < count; i++)
        if (ids[i] != except || kept++)
            assert_int_equal(client_call(client, FUSE_FORGET, ids[i], &in, sizeof in, NULL, 0), 0);
    buffer_resize(&client->held, 0);
    buffer_add(&client->held, &except, kept ? sizeof except : 0);
}

static int64_t hold(struct client *client, const void *entry)
{
    uint64_t id = ((const struct fuse_entry_out *)entry)->nodeid;
    buffer_add(&client->held, &id, id ? sizeof id : 0);
    return id ? (int64_t)id : -ENOENT;
}

static int64_t find_parent(struct client *client, const char *path)
{
    char folder[PATH_MAX];
    text_copy(folder, sizeof folder, path);
    path_go_up(folder);
    return client_find(client, folder);
}

static int64_t call_at(struct client *client, uint32_t opcode, const char *path, const void *in,
                       size_t in_size, const char *second)
{
    int64_t result = find_parent(client, path);
    if (result > 0)
        result = client_call_named(client, opcode, (uint64_t)result, in, in_size,
                                   path_last_name(path), second);
    return result > 0 ? hold(client, client->reply) : result;
}

int64_t client_find(struct client *client, const char *path)
{
    return *path ? call_at(client, FUSE_LOOKUP, path, NULL, 0, NULL) : FUSE_ROOT_ID;
}

int64_t client_make(struct client *client, const char *path, uint32_t mode, const char *target)
{
    if (S_ISLNK(mode))
        return call_at(client, FUSE_SYMLINK, path, NULL, 0, target);
    if (S_ISDIR(mode))
        return call_at(client, FUSE_MKDIR, path, &(struct fuse_mkdir_in){mode},
                       sizeof(struct fuse_mkdir_in), NULL);
    return call_at(client, FUSE_MKNOD, path, &(struct fuse_mknod_in){mode},
                   sizeof(struct fuse_mknod_in), NULL);
}

int64_t client_link(struct client *client, const char *from, const char *to)
{
    int64_t node = client_find(client, from);
    struct fuse_link_in in = {(uint64_t)node};
    return node < 0 ? node : call_at(client, FUSE_LINK, to, &in, sizeof in, NULL);
}

int64_t client_remove(struct client *client, const char *path, bool is_folder)
{
    return call_at(client, is_folder ? FUSE_RMDIR : FUSE_UNLINK, path, NULL, 0, NULL);
}

int64_t client_rename(struct client *client, const char *from, const char *to, unsigned flags)
{
    int64_t folder = find_parent(client, to);
    struct fuse_rename2_in in = {(uint64_t)folder, flags};
    return folder < 0 ? folder
                      : call_at(client, FUSE_RENAME2, from, &in, sizeof in, path_last_name(to));
}

int64_t client_read(struct client *client, int64_t node, uint64_t offset, uint32_t size)
{
    struct fuse_read_in in = {.offset = offset, .size = size};
    return node < 0 ? node
                    : client_call(client, FUSE_READ, (uint64_t)node, &in, sizeof in, NULL, 0);
}

int64_t client_write(struct client *client, int64_t node, uint64_t offset, const void *data,
                     uint32_t size)
{
    struct fuse_write_in in = {.offset = offset, .size = size};
    if (node > 0)
        node = client_call(client, FUSE_WRITE, (uint64_t)node, &in, sizeof in, data, size);
    return node < 0 ? node : (int64_t)((const struct fuse_write_out *)(void *)client->reply)->size;
}

int64_t client_set(struct client *client, int64_t node, struct fuse_setattr_in what)
{
    if (node > 0)
        node = client_call(client, FUSE_SETATTR, (uint64_t)node, &what, sizeof what, NULL, 0);
    return node < 0 ? node : 0;
}

struct fuse_attr client_status(struct client *client, int64_t node)
{
    assert_true(client_call(client, FUSE_GETATTR, (uint64_t)node, NULL, 0, NULL, 0) > 0);
    return ((const struct fuse_attr_out *)(void *)client->reply)->attr;
}

void client_list(struct client *client, int64_t node, uint64_t *position, uint32_t step,
                 size_t requests, struct strings *names)
{
    for (ssize_t size = 1; size > 0 && requests-- > 0;) {
        struct fuse_read_in in = {.offset = *position, .size = step};
        size = client_call(client, FUSE_READDIRPLUS, (uint64_t)node, &in, sizeof in, NULL, 0);
        assert_in_range(size, 0, step);
        for (ssize_t at = 0; at < size;) {
            const struct fuse_direntplus *entry = (const void *)(client->reply + at);
            if (hold(client, entry) > 0)
                strings_printf(names, "%.*s", (int)entry->dirent.namelen, entry->dirent.name);
            *position = entry->dirent.off;
            at += (ssize_t)FUSE_DIRENTPLUS_SIZE(entry);
        }
    }
}

int client_review(struct client *client, struct review *review, struct error *err)
{
    char *everything[] = {"*"};
    review_close(review);
    if (review_open(review, client->record.id, err) < 0 || review_load(review, err) < 0)
        return -1;
    review->live = client->live;
    return policy_judge(review, &(struct strings){everything, 1}, err);
}
