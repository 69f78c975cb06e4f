/* The server under requests that Linux would not send, at its limits, and on a host that changes.
 */
#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fd.h"
#include "stage/stage.h"

#define FILE_MODE (S_IFREG | 0644)
#define FOLDER_MODE (S_IFDIR | 0755)

static char block[128 * KIB];

static void a_name_is_one_component(void **state)
{
    struct client *client = *state;
    client_shell(client, "mkdir d; touch d/f f ../outside");
    client_start(client);
    const char *const names[] = {"..", ".", "", "d/f", "../outside", "/etc", "f/"};
    struct fuse_rename_in rename = {FUSE_ROOT_ID};
    struct fuse_mkdir_in mkdir = {0755};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *name = names[i];
        assert_int_equal(client_call_named(client, FUSE_LOOKUP, 1, NULL, 0, name, NULL), -EINVAL);
        assert_int_equal(client_call_named(client, FUSE_UNLINK, 1, NULL, 0, name, NULL), -EINVAL);
        assert_int_equal(client_call_named(client, FUSE_SYMLINK, 1, NULL, 0, name, "x"), -EINVAL);
        assert_int_equal(client_call_named(client, FUSE_MKDIR, 1, &mkdir, sizeof mkdir, name, NULL),
                         -EINVAL);
        assert_int_equal(
            client_call_named(client, FUSE_RENAME, 1, &rename, sizeof rename, "f", name), -EINVAL);
    }
    assert_int_equal(client_call(client, FUSE_LOOKUP, 1, NULL, 0, "no end", 6), -EINVAL);
    char name[NAME_MAX + 2] = "";
    memset(name, 'n', NAME_MAX);
    assert_true(client_make(client, name, FILE_MODE, NULL) > 0);
    name[NAME_MAX] = 'n';
    assert_int_equal(client_make(client, name, FILE_MODE, NULL), -ENAMETOOLONG);
}

static void only_files_folders_and_symlinks_exist_and_no_symlink_is_followed(void **state)
{
    struct client *client = *state;
    client_shell(client,
                 "mkfifo fifo; echo secret > ../outside; ln -s .. up; ln -s ../outside out");
    client_start(client);
    assert_int_equal(client_find(client, "fifo"), -ENOENT);
    assert_int_equal(client_find(client, "up/outside"), -ENOTDIR);
    int64_t link = client_find(client, "out");
    assert_int_equal(client_read(client, link, 0, 10), -EINVAL);
    assert_int_equal(client_write(client, link, 0, "x", 1), -EINVAL);
    assert_int_equal(client_set(client, link, (struct fuse_setattr_in){FATTR_SIZE}), -EINVAL);
}

static void a_folder_swapped_for_a_symlink_gives_nothing_away(void **state)
{
    struct client *client = *state;
    client_shell(client, "mkdir -p d/e ../outside/e; echo inside > d/f; echo inside > d/g; "
                         "echo inside > p; cp -p d/f d/g ../outside; touch ../outside/e/secret");
    client_start(client);
    int64_t file = client_find(client, "d/f"), fifo = client_find(client, "p");
    assert_true(client_find(client, "d/e") > 0);
    client_shell(client, "mv d ../moved; ln -s ../outside d; rm p; mkfifo p");
    assert_int_equal(client_read(client, file, 0, 10), -ESTALE);
    assert_int_equal(client_write(client, file, 0, "x", 1), -ESTALE);
    assert_int_equal(client_read(client, fifo, 0, 10), -ESTALE);
    assert_int_equal(client_find(client, "d/g"), -ENOENT);
    assert_int_equal(client_find(client, "d/e/secret"), -ENOENT);
}

static void a_file_that_the_host_changed_is_never_read_at_its_old_size(void **state)
{
    struct client *client = *state;
    client_shell(client, "printf old > f");
    client_start(client);
    int64_t node = client_find(client, "f");
    client_shell(client, "printf 'much newer' > f");
    assert_int_equal(client_read(client, node, 0, 99), -ESTALE);
    assert_int_equal(client_read(client, node, 0, 99), -ESTALE);
    assert_int_equal(client_status(client, node).size, 10);
    assert_int_equal(client_read(client, node, 0, 99), 10);
}

static void a_conflict_is_found_even_if_the_guest_forgot_the_file(void **state)
{
    struct client *client = *state;
    client_shell(client, "printf old > f");
    client_start(client);
    assert_int_equal(client_read(client, client_find(client, "f"), 0, 99), 3);
    client_forget_all(client, 0);
    client_shell(client, "printf 'the user edited it' > f");
    int64_t node = client_find(client, "f");
    assert_int_equal(client_set(client, node, (struct fuse_setattr_in){FATTR_SIZE}), 0);
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err;
    assert_int_equal(client_review(client, &review, &err), 0);
    assert_non_null(review_find(&review, "f")->conflict);
}

static void an_inode_number_outlasts_forgetting_writing_and_renaming(void **state)
{
    struct client *client = *state;
    client_shell(client, "echo x > f; echo y > g; ln g h");
    client_start(client);
    const char *const names[] = {"f", "g"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        uint64_t inode = client_status(client, client_find(client, names[i])).ino;
        assert_int_not_equal(client_status(client, client_find(client, "h")).ino, inode);
        client_forget_all(client, 0);
        assert_int_equal(client_write(client, client_find(client, names[i]), 0, "z", 1), 1);
        assert_int_equal(client_rename(client, names[i], "moved", 0), 0);
        client_forget_all(client, 0);
        assert_int_equal(client_status(client, client_find(client, "moved")).ino, inode);
    }
}

static void a_listing_gives_each_lasting_name_once_while_others_come_and_go(void **state)
{
    struct client *client = *state;
    client_shell(client, "for i in $(seq 200); do : > keep$i; : > drop$i; done");
    client_start(client);
    AUTO_STRINGS struct strings names = {0};
    uint64_t position = 0;
    char name[32];
    for (int i = 1; i <= 200; i++) {
        client_list(client, FUSE_ROOT_ID, &position, 400, 1, &names);
        snprintf(name, sizeof name, "drop%d", i);
        assert_int_equal(client_remove(client, name, false), 0);
        for (int again = 0; again < 5; again++)
            assert_true(client_make(client, "brief", FILE_MODE, NULL) > 0 &&
                        client_remove(client, "brief", false) == 0);
    }
    client_list(client, FUSE_ROOT_ID, &position, 400, SIZE_MAX, &names);
    strings_sort(&names);
    size_t kept = 0;
    for (size_t i = 0; i < names.count; i++) {
        assert_true(i == 0 || strcmp(names.items[i - 1], names.items[i]) != 0);
        kept += names.items[i][0] == 'k';
    }
    assert_int_equal(kept, 200);
}

static void times_follow_the_guests_clock_and_never_go_back(void **state)
{
    struct client *client = *state;
    client_shell(client, "touch f");
    client_start(client);
    uint64_t host = (uint64_t)time(NULL);
    struct fuse_setattr_in now = {FATTR_MTIME | FATTR_MTIME_NOW, .mtime = host + 50};
    assert_int_equal(client_set(client, client_find(client, "f"), now), 0);
    assert_true(client_status(client, client_make(client, "g", FILE_MODE, NULL)).mtime >=
                host + 50);
    now.mtime = host;
    assert_int_equal(client_set(client, client_find(client, "f"), now), 0);
    assert_true(client_status(client, client_find(client, "f")).mtime >= host + 50);
}

static void few_descriptors_serve_many_files(void **state)
{
    struct client *client = *state;
    client_shell(client, "for i in $(seq 300); do mkdir $i; echo $i > $i/f; done");
    client_start(client);
    struct rlimit before, few;
    getrlimit(RLIMIT_NOFILE, &before);
    few = (struct rlimit){64, before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &few), 0);
    for (int i = 0; i < 600; i++) {
        char path[32];
        snprintf(path, sizeof path, "%d/f", i % 300 + 1);
        int64_t node = client_find(client, path);
        assert_true(client_read(client, node, 0, 9) > 0);
        assert_int_equal(client_write(client, node, 0, "x", 1), 1);
    }
    setrlimit(RLIMIT_NOFILE, &before);
}

static void the_byte_cap_counts_blocks_and_gives_them_back(void **state)
{
    struct client *client = *state;
    client->settings.stage_bytes = sizeof block;
    client_shell(client, "head -c 200000 /dev/urandom > big");
    client_start(client);
    assert_int_equal(client_write(client, client_find(client, "big"), 0, "x", 1), -ENOSPC);
    int64_t node = client_make(client, "f", FILE_MODE, NULL);
    struct fuse_setattr_in sparse = {FATTR_SIZE, .size = 64 * GIB};
    assert_int_equal(client_set(client, node, sparse), 0);
    assert_int_equal(client_write(client, node, 0, block, sizeof block), sizeof block);
    assert_int_equal(client_write(client, node, sizeof block, "x", 1), -ENOSPC);
    assert_int_equal(client_write(client, node, 100, block, 9000), 9000);
    struct fuse_fallocate_in more = {.offset = GIB, .length = GIB};
    assert_int_equal(
        client_call(client, FUSE_FALLOCATE, (uint64_t)node, &more, sizeof more, NULL, 0), -ENOSPC);
    assert_string_equal(buffer_text(&client->notices), "full bytes\n");

    assert_int_equal(client_remove(client, "f", false), 0);
    assert_int_equal(client_write(client, client_make(client, "g", FILE_MODE, NULL), 0, "x", 1),
                     -ENOSPC);
    client_forget_all(client, 0);
    assert_int_equal(client_write(client, client_find(client, "g"), 0, block, sizeof block),
                     sizeof block);
    client_shell(client, "[ $(ls %s/stage | wc -l) = 2 ]", client->record.path);
}

static ssize_t allocate(struct client *client, int64_t node, struct fuse_fallocate_in in)
{
    return client_call(client, FUSE_FALLOCATE, (uint64_t)node, &in, sizeof in, NULL, 0);
}

static void room_that_was_allocated_can_be_used_in_a_full_stage(void **state)
{
    struct client *client = *state;
    client->settings.stage_bytes = 8 * MIB + sizeof block / 2; /* with room for an extent tree */
    client_start(client);
    int64_t node = client_make(client, "f", FILE_MODE, NULL);
    assert_int_equal(allocate(client, node, (struct fuse_fallocate_in){.length = 7 * MIB}), 0);
    assert_int_equal(allocate(client, node, (struct fuse_fallocate_in){.length = 8 * MIB}), 0);
    for (uint64_t at = 0; at < 8 * MIB; at += sizeof block)
        assert_int_equal(client_write(client, node, at, block, sizeof block), sizeof block);
}

/* Blocks past a file's end make its holes look filled. */
static void blocks_past_the_end_of_a_file_do_not_lift_the_byte_cap(void **state)
{
    struct client *client = *state;
    const uint64_t cap = client->settings.stage_bytes = 8 * MIB;
    client_start(client);
    for (int by_writing = 0; by_writing < 2; by_writing++) {
        int64_t node = client_make(client, "f", FILE_MODE, NULL), result = 0;
        struct fuse_fallocate_in far = {0, GIB, cap, FALLOC_FL_KEEP_SIZE};
        assert_int_equal(allocate(client, node, far), 0);
        uint64_t step = by_writing ? sizeof block : cap;
        for (uint64_t at = 0; result >= 0 && at < 3 * cap; at += step) {
            struct fuse_setattr_in longer = {FATTR_SIZE, .size = at + step};
            assert_int_equal(client_set(client, node, longer), 0);
            result = by_writing ? client_write(client, node, at, block, sizeof block)
                                : allocate(client, node, (struct fuse_fallocate_in){0, at, step});
        }
        assert_int_equal(result, -ENOSPC);
        assert_true(client_status(client, node).blocks * S_BLKSIZE < cap + 3 * STAGE_OVERDRAFT);
        assert_int_equal(client_remove(client, "f", false), 0);
        client_forget_all(client, 0);
    }
}

static void the_file_cap_counts_every_kind_and_every_link(void **state)
{
    struct client *client = *state;
    client->settings.stage_files = 4;
    client_shell(client, "echo x > host");
    client_start(client);
    assert_true(client_make(client, "d", FOLDER_MODE, NULL) > 0);
    assert_true(client_make(client, "f", FILE_MODE, NULL) > 0);
    assert_true(client_make(client, "s", S_IFLNK, "f") > 0);
    assert_true(client_link(client, "f", "l") > 0);
    assert_int_equal(client_make(client, "p", S_IFIFO, NULL), -ENOSPC);
    assert_int_equal(client_link(client, "f", "m"), -ENOSPC);
    assert_int_equal(client_write(client, client_find(client, "host"), 0, "x", 1), -ENOSPC);
    assert_int_equal(client_rename(client, "l", "d/l", 0), 0);
    assert_int_equal(client_remove(client, "d/l", false), 0);
    assert_true(client_make(client, "p", S_IFIFO, NULL) > 0);
}

static void links_and_xattrs_stop_at_their_limits(void **state)
{
    struct client *client = *state;
    client_start(client);
    uint64_t node = (uint64_t)client_make(client, "f", FILE_MODE, NULL);
    for (int i = 1; i <= STAGE_LINKS_MAX; i++) {
        char name[16];
        struct fuse_link_in in = {node};
        snprintf(name, sizeof name, "%d", i);
        ssize_t result = client_call_named(client, FUSE_LINK, 1, &in, sizeof in, name, NULL);
        assert_true(i < STAGE_LINKS_MAX ? result > 0 : result == -EMLINK);
    }
    static char rest[STAGE_XATTR_BYTES_MAX + 1] = "user.a";
    uint32_t in[2] = {sizeof rest - sizeof "user.a"};
    assert_int_equal(client_call(client, FUSE_SETXATTR, node, in, sizeof in, rest, sizeof rest),
                     -ENOSPC);
    assert_int_equal(client_call(client, FUSE_SETXATTR, node, in, sizeof in, rest, 20), -EINVAL);
    in[0]--;
    assert_int_equal(client_call(client, FUSE_SETXATTR, node, in, sizeof in, rest, sizeof rest), 0);
}

static void a_journal_at_its_limit_is_reported_and_stays_readable(void **state)
{
    struct client *client = *state;
    client->settings.stage_bytes = MIB;
    client_start(client);
    assert_int_equal(client_write(client, client_make(client, "f", FILE_MODE, NULL), 0, "x", 1), 1);
    memset(block, 't', PATH_MAX - 1);
    int64_t result = 0;
    for (size_t i = 0; result >= 0 && i <= STAGE_JOURNAL_LEAST / PATH_MAX; i++) {
        if ((result = client_make(client, "s", S_IFLNK, block)) > 0)
            result = client_remove(client, "s", false);
        client_forget_all(client, 0);
    }
    assert_int_equal(result, -EIO);
    assert_non_null(
        strstr(buffer_text(&client->notices), "broken its journal of changes has reached 16"));
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err;
    assert_int_equal(client_review(client, &review, &err), 0);
    assert_int_equal(review_find(&review, "f")->size, 1);
}

static void a_read_only_mount_refuses_every_change(void **state)
{
    struct client *client = *state;
    client_shell(client, "echo x > f");
    close_fd(&client->stage);
    client_start(client);
    int64_t node = client_find(client, "f");
    assert_int_equal(client_read(client, node, 0, 9), 2);
    assert_int_equal(client_write(client, node, 0, "x", 1), -EROFS);
    assert_int_equal(client_set(client, node, (struct fuse_setattr_in){FATTR_MODE}), -EROFS);
    assert_int_equal(client_make(client, "g", FILE_MODE, NULL), -EROFS);
    assert_int_equal(client_link(client, "f", "g"), -EROFS);
    assert_int_equal(client_rename(client, "f", "g", 0), -EROFS);
    assert_int_equal(client_remove(client, "f", false), -EROFS);
}

/* Small numbers, so that they often name real nodes, sizes and flags. */
static void random_requests_leave_a_stage_that_can_be_read(void **state)
{
    struct client *client = *state;
    static const uint32_t words[] = {0, 0, 0, 0,    0,         1,       2,         3,
                                     5, 8, 9, 4096, FILE_MODE, S_IFIFO, UINT32_MAX};
    static const size_t sizes[] = {0, 0, 8, 8, 16, 16, 24, 32, 40, 88};
    client->settings.stage_bytes = 64 * MIB;
    client_shell(client, "mkdir -p a/b; echo x > a/c; echo y > b; ln -s a c; cp -a . ../before");
    client_start(client);
    uint64_t newest = 1, agreed = 0;
    for (int i = 0; i < 200000; i++) {
        uint32_t in[22];
        for (size_t at = 0; at < ARRAY_SIZE(in); at++)
            in[at] = words[client_random(client, ARRAY_SIZE(words))];
        uint64_t nodes[2];
        for (size_t at = 0; at < ARRAY_SIZE(nodes); at++)
            nodes[at] = client_random(client, 3) ? newest - client_random(client, 12) : 1;
        if (client_random(client, 2))
            memcpy(in, &nodes[1], sizeof nodes[1]);
        char names[] = {'a' + client_random(client, 3), 0, 'a' + client_random(client, 3), 0};
        uint32_t opcode = (uint32_t)client_random(client, 54);
        ssize_t size =
            client_call(client, opcode, nodes[0], in,
                        sizes[client_random(client, ARRAY_SIZE(sizes))], names, sizeof names);
        agreed += size >= 0;
        if (size == sizeof(struct fuse_entry_out))
            newest = max_u64(newest, ((struct fuse_entry_out *)(void *)client->reply)->nodeid);
    }
    assert_true(newest > 100 && agreed > 10000);
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err;
    if (client_review(client, &review, &err) < 0)
        fail_msg("%s", err.text);
    client_shell(client, "diff -r --no-dereference . ../before");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(a_name_is_one_component),
        CLIENT_TEST(only_files_folders_and_symlinks_exist_and_no_symlink_is_followed),
        CLIENT_TEST(a_folder_swapped_for_a_symlink_gives_nothing_away),
        CLIENT_TEST(a_file_that_the_host_changed_is_never_read_at_its_old_size),
        CLIENT_TEST(a_conflict_is_found_even_if_the_guest_forgot_the_file),
        CLIENT_TEST(an_inode_number_outlasts_forgetting_writing_and_renaming),
        CLIENT_TEST(a_listing_gives_each_lasting_name_once_while_others_come_and_go),
        CLIENT_TEST(times_follow_the_guests_clock_and_never_go_back),
        CLIENT_TEST(few_descriptors_serve_many_files),
        CLIENT_TEST(the_byte_cap_counts_blocks_and_gives_them_back),
        CLIENT_TEST(room_that_was_allocated_can_be_used_in_a_full_stage),
        CLIENT_TEST(blocks_past_the_end_of_a_file_do_not_lift_the_byte_cap),
        CLIENT_TEST(the_file_cap_counts_every_kind_and_every_link),
        CLIENT_TEST(links_and_xattrs_stop_at_their_limits),
        CLIENT_TEST(a_journal_at_its_limit_is_reported_and_stays_readable),
        CLIENT_TEST(a_read_only_mount_refuses_every_change),
        CLIENT_TEST(random_requests_leave_a_stage_that_can_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
