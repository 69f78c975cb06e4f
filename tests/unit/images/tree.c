#include "image/furnish.h"
#include "image/path.h"
#include "support.h"

static void paths_cannot_leave_the_root(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    assert_done(tree_init(&tree, &err));
    put(&tree, "/a/up", S_IFLNK | 0777, "../../../..");
    put(&tree, "/a/absolute", S_IFLNK | 0777, "/etc");
    put(&tree, "/a/up/one", S_IFREG, "1");
    put(&tree, "/a/absolute/two", S_IFREG, "2");
    assert_content(&tree, "/one", "1");
    assert_content(&tree, "/../etc/two", "2");
    assert_refused(tree_put(&tree, "/one/x", tree_node(&tree, S_IFDIR, &err), &err),
                   "not a folder");
    assert_refused(tree_put(&tree, "/a/..", tree_node(&tree, S_IFDIR, &err), &err), "cannot be");
}

static void symlinks_are_followed_up_to_the_limit(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    assert_done(tree_init(&tree, &err));
    put(&tree, "0", S_IFREG, "end");
    for (int i = 1; i <= TREE_SYMLINKS_MAX + 1; i++)
        put(&tree, path_format("%d", i).text, S_IFLNK, path_format("%d", i - 1).text);
    assert_content(&tree, path_format("%d", TREE_SYMLINKS_MAX).text, "end");
    assert_null(tree_find(&tree, path_format("%d", TREE_SYMLINKS_MAX + 1).text, true));
}

static void names_and_targets_have_linuxs_limits(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    assert_done(tree_init(&tree, &err));
    char text[TREE_TARGET_MAX + 2] = {0};
    struct node *file = put(&tree, memset(text, 'x', NAME_MAX), S_IFREG, "");
    assert_refused(tree_put(&tree, memset(text, 'x', NAME_MAX + 1), file, &err), "longer than 255");
    assert_non_null(tree_text_node(&tree, S_IFLNK, memset(text, 'x', TREE_TARGET_MAX), &err));
    assert_null(tree_text_node(&tree, S_IFLNK, memset(text, 'x', TREE_TARGET_MAX + 1), &err));
    assert_null(tree_text_node(&tree, S_IFLNK, "", &err));
}

static void entries_and_memory_are_bounded(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    assert_done(tree_init(&tree, &err));
    struct node *file = tree_node(&tree, S_IFREG, &err);
    for (int i = 0; i < TREE_ENTRIES_MAX; i++)
        assert_done(tree_link(&tree, tree.root, "again", file, &err));
    assert_refused(tree_link(&tree, tree.root, "again", file, &err), "2000000 entries");
    assert_null(tree_keep(&tree, NULL, TREE_MEMORY_MAX, &err));
    assert_non_null(strstr(err.text, "pass the limit"));
}

static void furnishing_keeps_an_images_accounts_and_clears_its_mount_points(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    assert_done(tree_init(&tree, &err));
    put(&tree, "/etc/passwd", S_IFREG, "root:*:0:0::/:/bin/ash\nguest:x:405:100::/:/bin/false");
    put(&tree, "/etc/resolv.conf", S_IFLNK, "/run/elsewhere");
    put(&tree, "/proc", S_IFLNK, "/etc");
    put(&tree, "/workspace", S_IFREG, "in the way");
    assert_done(furnish_tree(&tree, &err));
    assert_done(furnish_tree(&tree, &err));
    assert_content(&tree, "/etc/passwd",
                   "root:*:0:0::/:/bin/ash\nguest:x:405:100::/:/bin/false\n"
                   "guest:x:1000:1000:guest:/home/guest:/bin/sh\n");
    assert_content(&tree, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
    assert_true(S_ISDIR(tree_find(&tree, "/proc", false)->mode));
    assert_true(S_ISDIR(tree_find(&tree, "/workspace", false)->mode));
    assert_int_equal(tree_find(&tree, "/home/guest", false)->uid, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_cannot_leave_the_root),
        cmocka_unit_test(symlinks_are_followed_up_to_the_limit),
        cmocka_unit_test(names_and_targets_have_linuxs_limits),
        cmocka_unit_test(entries_and_memory_are_bounded),
        cmocka_unit_test(furnishing_keeps_an_images_accounts_and_clears_its_mount_points),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
