#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "image/layer.h"
#include "support.h"

struct stack {
    struct tree tree;
    struct spool spool;
};

static int set_up(void **state)
{
    struct stack *stack = *state = calloc(1, sizeof *stack);
    spool_init(&stack->spool, memfd_create("spool", MFD_CLOEXEC));
    return tree_init(&stack->tree, &err);
}

static int tear_down(void **state)
{
    struct stack *stack = *state;
    tree_free(&stack->tree);
    close(stack->spool.fd);
    free(stack);
    return 0;
}

/* Each entry is "folder/", "symlink>target", "link=target", or a file that holds its own name. */
static int apply(struct stack *stack, const char *entries)
{
    AUTO_CLOSE int fd = memfd_create("layer", MFD_CLOEXEC);
    AUTO_FREE char *list = strdup(entries);
    struct archive *tar = archive_write_new();
    archive_write_set_format_pax_restricted(tar);
    archive_write_open_fd(tar, fd);
    for (char *rest = list, *name; (name = strsep(&rest, " "));) {
        struct archive_entry *entry = archive_entry_new();
        char *mark = name + strcspn(name, ">="), kind = *mark;
        *mark = '\0';
        uint32_t type = kind == '>' ? S_IFLNK : mark[-1] == '/' ? S_IFDIR : S_IFREG;
        archive_entry_set_pathname(entry, name);
        archive_entry_set_mode(entry, type | 0750);
        archive_entry_set_symlink(entry, kind == '>' ? mark + 1 : NULL);
        archive_entry_set_hardlink(entry, kind == '=' ? mark + 1 : NULL);
        archive_entry_set_size(entry, mark - name);
        assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
        archive_write_data(tar, name, (size_t)(mark - name));
        archive_entry_free(entry);
    }
    archive_write_free(tar);
    lseek(fd, 0, SEEK_SET);
    return layer_apply(&stack->tree, &stack->spool,
                       &(struct layer){.fd = fd, .has_whiteouts = true}, &err);
}

static void assert_names(struct stack *stack, const char *folder, const char *expected)
{
    AUTO_BUFFER struct buffer names = {0};
    AUTO_FREE struct tree_entry **entries =
        tree_list(tree_find(&stack->tree, folder, true), NULL, &err);
    for (struct tree_entry **at = entries; *at; at++)
        buffer_printf(&names, "%s%s", names.size ? " " : "", (*at)->name);
    assert_string_equal(buffer_text(&names), expected);
}

static void a_whiteout_hides_only_lower_layers_in_either_order(void **state)
{
    assert_done(apply(*state, "a/old b/old c/old gone kept"));
    assert_done(apply(*state, ".wh.a a/new b/new .wh.b .wh.c .wh.gone own .wh.own no/.wh.such"));
    assert_names(*state, "/", "a b kept own");
    assert_names(*state, "/a", "new");
    assert_names(*state, "/b", "new");
}

static void an_opaque_folder_keeps_only_its_own_layer_at_every_depth(void **state)
{
    assert_done(apply(*state, "d/old d/sub/old d/other/old beside"));
    assert_done(apply(*state, "d/sub/new d/.wh..wh..opq d/after"));
    assert_names(*state, "/", "beside d");
    assert_names(*state, "/d", "after sub");
    assert_names(*state, "/d/sub", "new");
}

static void a_whiteout_cannot_name_its_folder_or_the_one_above(void **state)
{
    assert_done(apply(*state, "d/file"));
    assert_done(apply(*state, "d/.wh.. d/.wh... d/.wh."));
    assert_names(*state, "/d", "file");
}

static void entries_replace_what_is_there_but_folders_merge(void **state)
{
    struct stack *stack = *state;
    assert_done(apply(stack, "d/old was-folder/x was-file was-link>d one two=one"));
    assert_done(apply(stack, "d/ was-folder was-file/ was-link/ ./one"));
    assert_names(stack, "/d", "old");
    assert_names(stack, "/was-link", "");
    assert_content(&stack->tree, "/was-folder", "was-folder");
    assert_content(&stack->tree, "/one", "./one");
    assert_content(&stack->tree, "/two", "one");
    assert_int_equal(tree_find(&stack->tree, "/d", false)->mode, S_IFDIR | 0750);
}

static void links_that_cannot_be_made_are_refused(void **state)
{
    assert_refused(apply(*state, "d/ link=d"), "not a file in the image");
    assert_refused(apply(*state, "loop>loop loop/x"), "more than 40 symlinks");
    assert_refused(apply(*state, "file file/x"), "not a folder");
}

static void expansion_is_allowed_up_to_the_limit(void **state)
{
    struct stack *stack = *state;
    assert_done(apply(stack, "file"));
    uint64_t size = stack->spool.consumed;
    uint64_t room = LAYER_EXPANSION_FREE + LAYER_EXPANSION_RATIO * size - size;
    stack->spool.consumed = 0;
    stack->spool.expanded = room;
    assert_done(apply(stack, "file"));
    stack->spool.consumed = 0;
    stack->spool.expanded = room + 1;
    assert_refused(apply(stack, "file"), "expands past the limit");
}

static void all_layers_together_have_a_limit(void **state)
{
    struct stack *stack = *state;
    assert_done(apply(stack, "file"));
    stack->spool.expanded = TREE_CONTENT_MAX - stack->spool.consumed;
    stack->spool.consumed = TREE_CONTENT_MAX;
    assert_done(apply(stack, "file"));
    assert_refused(apply(stack, "file"), "the input expands past the limit of 64");
}

static void only_a_regular_file_within_its_limit_is_read_whole(void **state)
{
    struct stack *stack = *state;
    AUTO_BUFFER struct buffer text = {0};
    assert_done(apply(stack, "file folder/"));
    const struct node *file = tree_find(&stack->tree, "file", false);
    assert_refused(tree_read_all(file, 3, &text, &err), "larger than the limit");
    assert_refused(tree_read_all(tree_find(&stack->tree, "folder", false), 9, &text, &err),
                   "not a regular file");
    assert_done(tree_read_all(file, 4, &text, &err));
    assert_string_equal(buffer_text(&text), "file");
}

#define LAYER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAYER_TEST(a_whiteout_hides_only_lower_layers_in_either_order),
        LAYER_TEST(an_opaque_folder_keeps_only_its_own_layer_at_every_depth),
        LAYER_TEST(a_whiteout_cannot_name_its_folder_or_the_one_above),
        LAYER_TEST(entries_replace_what_is_there_but_folders_merge),
        LAYER_TEST(links_that_cannot_be_made_are_refused),
        LAYER_TEST(expansion_is_allowed_up_to_the_limit),
        LAYER_TEST(all_layers_together_have_a_limit),
        LAYER_TEST(only_a_regular_file_within_its_limit_is_read_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
