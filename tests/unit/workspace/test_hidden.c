/* Ways round --hide and the caps that need a guest which chooses its requests. */
#include "client.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stage/journal.h"

static struct strings looked_up;

int fstatat(int folder, const char *restrict path, struct stat *restrict status, int flags)
{
    strings_add(&looked_up, path);
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

/* Where the host's file system ignores case, it would find the hidden folder. */
static void a_spelling_that_only_the_guest_has_is_not_looked_up(void **state)
{
    struct client *client = *state;
    client_shell(client, "mkdir vault");
    strings_add(&client->view.hide, "vault");
    client_start(client);
    assert_true(client_make(client, "VAULT", S_IFDIR | 0755, NULL) > 0);
    assert_true(client_make(client, "shared", S_IFDIR | 0755, NULL) > 0);
    client_shell(client, "mkdir shared; : >shared/theirs");
    assert_int_equal(fuse_server_sync(client->server, -1, false, &(struct error){0}), 0);
    assert_true(strings_has(&looked_up, "shared") && !strings_has(&looked_up, "VAULT"));
    assert_true(client_find(client, "shared/theirs") > 0);
}

static void an_open_file_that_is_moved_out_of_sight_does_not_grow(void **state)
{
    struct client *client = *state;
    client_shell(client, "echo sample >one; echo sample >two; echo sample >log");
    client->settings.follows = true;
    client_start(client);
    int64_t nodes[] = {client_find(client, "one"), client_find(client, "two"),
                       client_find(client, "log")};
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(client_read(client, nodes[i], 0, 4096), 7);
    client_shell(client, "mv one .env; mv two ..; echo SECRET | tee -a .env ../two >>log");
    assert_true(client_read(client, nodes[0], 0, 4096) <= 7);
    assert_true(client_read(client, nodes[1], 0, 4096) <= 7);
    assert_int_equal(client_read(client, nodes[2], 0, 4096), 14);
}

static void a_save_keeps_only_the_files_that_it_has(void **state)
{
    struct client *client = *state;
    AUTO_BUFFER struct buffer saved = {0}, bounds = {0};
    client_start(client);
    assert_int_equal(client_write(client, client_make(client, "old", S_IFREG, NULL), 0, "old", 3),
                     3);
    assert_int_equal(fuse_server_save(client->server, &saved, &bounds, &(struct error){0}), 0);
    assert_int_equal(client_write(client, client_make(client, "new", S_IFREG, NULL), 0, "new", 3),
                     3);
    client_remove(client, "old", false);
    client_remove(client, "new", false);
    client_forget_all(client, 0);
    assert_int_equal(faccessat(client->stage, journal_content_name(1).text, F_OK, 0), 0);
    assert_int_equal(faccessat(client->stage, journal_content_name(2).text, F_OK, 0), -1);
    fuse_server_unpin(client->server);
    assert_int_equal(faccessat(client->stage, journal_content_name(1).text, F_OK, 0), -1);
}

static void what_a_snapshot_showed_cannot_be_had_by_its_number_once_it_is_hidden(void **state)
{
    struct client *client = *state;
    AUTO_BUFFER struct buffer saved = {0}, bounds = {0};
    client_shell(client,
                 "mkdir vault; echo SECRET >vault/key; echo SECRET >key; echo plain >plain");
    client_start(client);
    int64_t folder = client_find(client, "vault"), key = client_find(client, "key"),
            plain = client_find(client, "plain");
    assert_true(client_read(client, key, 0, 9) > 0 && client_read(client, plain, 0, 9) > 0);
    assert_int_equal(fuse_server_save(client->server, &saved, &bounds, &(struct error){0}), 0);
    fuse_server_close(client->server);
    strings_add(&client->view.hide, "/vault");
    strings_add(&client->view.hide, "/key");
    client->saved = &saved;
    client_start(client);
    assert_true(client_read(client, key, 0, 9) < 0 && client_read(client, plain, 0, 9) > 0);
    assert_true(client_call_named(client, FUSE_RENAME, FUSE_ROOT_ID,
                                  &(struct fuse_rename_in){FUSE_ROOT_ID},
                                  sizeof(struct fuse_rename_in), "vault", "open") < 0);
    AUTO_STRINGS struct strings names = {0};
    client_list(client, folder, &(uint64_t){0}, 4096, 1, &names);
    assert_false(strings_has(&names, "key"));
}

static void a_branch_may_be_named_like_a_temporary_object(void **state)
{
    struct client *client = *state;
    client_shell(client, "mkdir -p .git/refs/heads .git/objects/ab; cd .git; "
                         "echo ref: refs/heads/tmp_fix >HEAD; : >refs/heads/tmp_fix; "
                         ": >objects/ab/tmp_obj");
    client_start(client);
    assert_true(client_find(client, ".git/refs/heads/tmp_fix") > 0);
    assert_true(client_find(client, ".git/objects/ab/tmp_obj") <= 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(a_spelling_that_only_the_guest_has_is_not_looked_up),
        CLIENT_TEST(an_open_file_that_is_moved_out_of_sight_does_not_grow),
        CLIENT_TEST(a_save_keeps_only_the_files_that_it_has),
        CLIENT_TEST(what_a_snapshot_showed_cannot_be_had_by_its_number_once_it_is_hidden),
        CLIENT_TEST(a_branch_may_be_named_like_a_temporary_object),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
