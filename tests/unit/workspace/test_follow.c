/* The host changes its folder at random under a guest that goes on using nodes of any age. Whatever
 * comes of it, the journal must stay sound and say what the guest has, and no secret may show. */
#include "client.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "guest_protocol.h"
#include "review/transaction.h"

#define SEEDS 12
#define STEPS 400

static const char *any_name(struct client *client)
{
    static const char *const names[] = {"a", "b", "c", ".env"};
    return names[client_random(client, 10) % ARRAY_SIZE(names)];
}

static const char *any_path(struct client *client, char *out)
{
    char *end = stpcpy(out, any_name(client));
    for (uint64_t depth = client_random(client, 3); depth > 0; depth--)
        end = stpcpy(stpcpy(end, "/"), any_name(client));
    return out;
}

static uint64_t any_node(struct client *client)
{
    const uint64_t *ids = (const void *)client->held.data;
    size_t count = client->held.size / sizeof *ids;
    return count ? ids[client_random(client, count)] : FUSE_ROOT_ID;
}

static void host_writes(struct client *client, const char *path, int how)
{
    char text[32];
    AUTO_CLOSE int fd = open_beneath(client->top, path, O_WRONLY | O_CREAT | how, 0644);
    bool is_secret = strcmp(strrchr(path, '/') ? strrchr(path, '/') + 1 : path, ".env") == 0;
    snprintf(text, sizeof text, "%s %d", is_secret ? "SECRET" : "host", (int)client->random);
    if (fd >= 0)
        assert_int_equal(write_full(fd, text, strlen(text)), 0);
}

static void host_acts(struct client *client)
{
    char one[32], other[32];
    any_path(client, one);
    any_path(client, other);
    AUTO_CLOSE int parent = host_open_parent(client->top, one);
    uint64_t action = client_random(client, 6);
    if (parent < 0)
        return;
    if (action < 2)
        host_writes(client, one, action ? O_APPEND : O_TRUNC);
    else if (action < 4)
        mkdirat(client->top, one, 0755);
    else if (action == 4)
        tree_remove(client->top, one, &(struct error){0});
    else if (!strstr(one, ".env"))
        renameat(client->top, one, client->top, other);
}

static void expect_no_secret(struct client *client, int64_t node)
{
    int64_t size = client_read(client, node, 0, 4096);
    assert_true(size <= 0 || !memmem(client->reply, (size_t)size, "SECRET", 6));
}

static void guest_acts(struct client *client)
{
    char one[32], other[32];
    AUTO_STRINGS struct strings names = {0};
    any_path(client, one);
    any_path(client, other);
    uint64_t node = any_node(client);
    int64_t either = client_random(client, 2) ? (int64_t)node : client_find(client, one);
    switch (client_random(client, 10)) {
    case 0:
        client_make(client, one, client_random(client, 2) ? S_IFDIR | 0755 : S_IFREG | 0644, NULL);
        break;
    case 1:
        client_remove(client, one, client_random(client, 2));
        break;
    case 2:
        client_rename(client, one, other, 0);
        break;
    case 3:
        client_write(client, either, client_random(client, 12), "guest", 5);
        break;
    case 4:
        client_call_named(client, FUSE_MKDIR, node, &(struct fuse_mkdir_in){0755},
                          sizeof(struct fuse_mkdir_in), any_name(client), NULL);
        break;
    case 5:
        client_call_named(client, FUSE_RENAME, node, &(struct fuse_rename_in){any_node(client)},
                          sizeof(struct fuse_rename_in), any_name(client), any_name(client));
        break;
    case 6:
        client_link(client, one, other);
        break;
    case 7:
        if (client_random(client, 8) == 0)
            client_forget_all(client, 0);
        client_list(client, FUSE_ROOT_ID, &(uint64_t){0}, 4096, 1, &names);
        break;
    default:
        if (either > 0)
            client_call(client, FUSE_GETATTR, (uint64_t)either, NULL, 0, NULL, 0);
        expect_no_secret(client, either);
    }
}

static void sync_host(struct client *client)
{
    struct error err;
    AUTO_CLOSE int applied = open_beneath(client->record.dir, RECORD_APPLIED, O_RDONLY, 0);
    assert_int_equal(fuse_server_sync(client->server, applied, false, &err), 0);
    struct fuse_getxattr_in in = {GUEST_FS_CHANGES_MAX};
    while (client_call_named(client, FUSE_GETXATTR, FUSE_ROOT_ID, &in, sizeof in,
                             GUEST_FS_CHANGES_XATTR, NULL) > 0)
        continue;
}

static void expect_guest_to_have(struct client *client, const struct review *review,
                                 const struct item *item)
{
    char staged[4096];
    struct stat status;
    AUTO_CLOSE int fd = -1;
    assert_int_equal(review_open_content(review, item->change, &fd, &status, &(struct error){0}),
                     0);
    ssize_t size = read_full(fd, staged, sizeof staged);
    assert_int_equal(client_read(client, client_find(client, item->change->path), 0, sizeof staged),
                     size);
    assert_memory_equal(client->reply, staged, size);
}

static void review_and_perhaps_apply(struct client *client)
{
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err = {0};
    if (client_review(client, &review, &err) < 0)
        fail_msg("%s", err.text);
    for (struct item *item = review.items; item < review.items + review.count; item++)
        if (item->change->content && !item->change->text)
            expect_guest_to_have(client, &review, item);
    review_select(&review);
    if (client_random(client, 3) != 0)
        return;
    for (size_t left = review.count + 1; left > 0 && review_settle(&review) > 0; left--)
        for (struct item *item = review.items; item < review.items + review.count; item++)
            item->selected &= !item->conflict;
    if (review_settle(&review) == 0 && transaction_run(&review, &err) < 0)
        fail_msg("%s", err.text);
    sync_host(client);
}

static void the_stage_stays_sound_whatever_both_sides_do(void **state)
{
    static uint64_t seed;
    struct client *client = *state;
    client->random = ++seed << 32;
    client->settings.follows = seed % 2;
    client->live = true;
    client_start(client);
    for (int step = 0; step < STEPS; step++) {
        host_acts(client);
        if (client->settings.follows && client_random(client, 2))
            fuse_server_hear(client->server);
        for (int i = 0; i < 4; i++)
            guest_acts(client);
        if (client_random(client, 8) == 0)
            sync_host(client);
        if (client_random(client, 12) == 0)
            review_and_perhaps_apply(client);
    }
}

int main(void)
{
    struct CMUnitTest tests[SEEDS];
    for (size_t i = 0; i < SEEDS; i++)
        tests[i] = (struct CMUnitTest)CLIENT_TEST(the_stage_stays_sound_whatever_both_sides_do);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
