/* Patterns, what they hide, and stages that are damaged or forged. */
#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "stage/glob.h"
#include "stage/journal.h"

static void patterns_match_as_in_gitignore(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool is_folder, matches;
    } cases[] = {
        {"*.pem", "a/b/key.pem", false, true},
        {"*.pem", "key.pem/x", false, false},
        {"/top", "top", false, true},
        {"/top", "a/top", false, false},
        {"./top", "top", false, true},
        {"a/b", "x/a/b", false, false},
        {"out/", "a/out", true, true},
        {"out/", "a/out", false, false},
        {"a/*", "a/b/c", false, false},
        {"a/**", "a/b/c", false, true},
        {"a/**", "a", true, false},
        {"a/**/z", "a/z", false, true},
        {"**/b/c", "a/b/b/c", false, true},
        {"a/**/z", "a/z/y", false, false},
        {"*", ".hidden", false, true},
        {"\\*", "x", false, false},
        {"[a-c]?", "b\xff", false, true},
        {"\\!x", "!x", false, true},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (glob_matches(cases[i].pattern, cases[i].path, cases[i].is_folder) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
}

static void only_keeps_the_way_to_what_it_names_and_hide_wins(void **state)
{
    struct client *client = *state;
    client_shell(client, "mkdir -p a/b a/c d; touch a/b/x a/b/y.key a/b/.env a/c/x a/z d/.env top");
    strings_add(&client->view.only, "a/b");
    strings_add(&client->view.only, "d/.env");
    strings_add(&client->view.hide, "*.key");
    client_start(client);
    assert_true(client_find(client, "a/b/x") > 0 && client_find(client, "d/.env") > 0);
    const char *const hidden[] = {"a/b/y.key", "a/b/.env", "a/c", "a/z", "top"};
    for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
        assert_int_equal(client_find(client, hidden[i]), -ENOENT);
    assert_string_equal(buffer_text(&client->notices), "hidden a/b/.env\n");
}

static void a_file_that_becomes_a_hidden_folder_stays_hidden(void **state)
{
    struct client *client = *state;
    client_shell(client, "touch other secrets");
    strings_add(&client->view.hide, "secrets/");
    client_start(client);
    assert_true(client_find(client, "other") > 0);
    client_shell(client, "rm secrets; mkdir secrets; touch secrets/key");
    assert_int_equal(client_find(client, "secrets/key"), -ENOENT);
}

static void write_journal(struct client *client, const void *data, size_t size)
{
    struct error err;
    assert_int_equal(file_replace(client->stage, JOURNAL_NAME, data, size, &err), 0);
}

static void forge(struct client *client, const struct journal_record *records)
{
    AUTO_BUFFER struct buffer data = {0};
    journal_encode_start(&data);
    for (; records->type; records++)
        journal_encode(&data, records);
    write_journal(client, data.data, data.size);
}

static void expect_refusal(struct client *client, const char *cause)
{
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err = {0};
    if (client_review(client, &review, &err) == 0 || !strstr(err.text, "damaged or forged") ||
        !strstr(err.text, cause))
        fail_msg("expected '%s', got '%s'", cause, err.text);
}

#define NEW(id, mode)                                                                              \
    {                                                                                              \
        JOURNAL_NEW, id, .number = (mode)                                                          \
    }
#define NAME(folder, name, id)                                                                     \
    {                                                                                              \
        JOURNAL_NAME_SET, id, folder, .text = (name)                                               \
    }
#define HOST(id, folder, name, type)                                                               \
    {                                                                                              \
        JOURNAL_HOST, id, folder, .state.mode = (type), .text = (name)                             \
    }

static void a_forged_journal_is_refused(void **state)
{
    static const struct {
        const char *cause;
        struct journal_record records[5];
    } cases[] = {
        {"not a file's name", {NEW(2, S_IFREG), NAME(1, "../escape", 2)}},
        {"not a file's name", {NEW(2, S_IFDIR), NAME(1, "..", 2)}},
        {"not a file's name", {HOST(2, 1, "..", S_IFDIR)}},
        {"does not exist", {NAME(1, "x", 9)}},
        {"does not exist", {NEW(2, S_IFREG), NAME(2, "x", 2)}},
        {"two places", {NEW(2, S_IFDIR), NAME(1, "x", 2), NAME(2, "loop", 2)}},
        {"two places", {NAME(1, "top", 1)}},
        {"declared twice", {NEW(1, S_IFDIR)}},
        {"no valid mode", {NEW(2, 0644)}},
        {"has a target", {NEW(2, S_IFLNK)}},
        {"cannot have seen", {HOST(2, 1, "link", S_IFLNK), HOST(3, 2, "passwd", S_IFREG)}},
        {"cannot have seen", {HOST(2, 1, "x", S_IFREG), HOST(3, 1, "x", S_IFREG)}},
        {"no sense", {NEW(2, S_IFREG), NAME(1, "x", 2), {JOURNAL_DROP, 2}}},
        {"no sense", {{JOURNAL_CONTENT, 1}}},
        {"no sense", {{99}}},
        {"content of x is missing", {NEW(2, S_IFREG), NAME(1, "x", 2), {JOURNAL_CONTENT, 2}}},
        {"content of x is missing", {NEW(7, S_IFREG), NAME(1, "x", 7), {JOURNAL_CONTENT, 7}}},
    };
    struct client *client = *state;
    assert_int_equal(symlinkat("/etc/passwd", client->stage, "7"), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        forge(client, cases[i].records);
        expect_refusal(client, cases[i].cause);
    }
    AUTO_BUFFER struct buffer newer = {0};
    journal_encode(&newer,
                   &(struct journal_record){JOURNAL_START, .number = 3, .text = "scant stage"});
    write_journal(client, newer.data, newer.size);
    expect_refusal(client, "it has format 3");
}

static void a_forged_journal_cannot_move_or_replace_a_hidden_file(void **state)
{
    struct client *client = *state;
    client_shell(client, "echo secret > .env");
    struct stat status;
    assert_int_equal(host_status(client->top, ".env", &status), 0);
    forge(client, (struct journal_record[]){
                      {JOURNAL_HOST, 2, 1, .state = host_state_of(&status), .text = ".env"},
                      NAME(1, "public", 2),
                      NAME(1, ".env", 0),
                      {0}});
    AUTO_REVIEW struct review review = REVIEW_NONE;
    struct error err;
    assert_int_equal(client_review(client, &review, &err), 0);
    assert_non_null(review_find(&review, ".env")->conflict);
    assert_non_null(review_find(&review, "public")->conflict);
    assert_true(review_find(&review, "public")->unreadable);
}

static void any_damaged_byte_is_refused_and_any_cut_leaves_a_whole_tree(void **state)
{
    struct client *client = *state;
    client_shell(client, "echo x > old");
    client_start(client);
    assert_int_equal(client_rename(client, "old", "new", 0), 0);
    assert_int_equal(client_write(client, client_find(client, "new"), 0, "y", 1), 1);
    AUTO_BUFFER struct buffer journal = {0};
    struct error err;
    assert_int_equal(file_read(client->stage, JOURNAL_NAME, MIB, &journal, &err), 0);
    for (size_t i = 0; i < journal.size; i++) {
        journal.data[i] ^= 0x10;
        write_journal(client, journal.data, journal.size);
        expect_refusal(client, "is damaged");
        journal.data[i] ^= 0x10;

        AUTO_REVIEW struct review review = REVIEW_NONE;
        write_journal(client, journal.data, i);
        assert_int_equal(client_review(client, &review, &err), 0);
        assert_true(review.count == 0 ||
                    (review_find(&review, "old") && review_find(&review, "new")));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(patterns_match_as_in_gitignore),
        CLIENT_TEST(only_keeps_the_way_to_what_it_names_and_hide_wins),
        CLIENT_TEST(a_file_that_becomes_a_hidden_folder_stays_hidden),
        CLIENT_TEST(a_forged_journal_is_refused),
        CLIENT_TEST(a_forged_journal_cannot_move_or_replace_a_hidden_file),
        CLIENT_TEST(any_damaged_byte_is_refused_and_any_cut_leaves_a_whole_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
