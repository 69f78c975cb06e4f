/* e2fsck judges what the writer makes, and the reader must give the same tree back. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "image/ext4.h"
#include "image/label.h"
#include "image/path.h"
#include "support.h"

#define GROUP_BYTES ((uint64_t)EXT4_GROUP_BLOCKS * EXT4_BLOCK)

static int write_image(struct tree *tree)
{
    AUTO_JSON cJSON *label = cJSON_Parse("{\"source\": \"a test\"}");
    AUTO_CLOSE int fd = memfd_create("image", MFD_CLOEXEC);
    return ext4_write(tree, label, fd, &err) < 0 ? -1 : take_fd(&fd);
}

/* e2fsck wants the last group's bitmap written, which is the one thing that an image leaves out. */
static void assert_sound(int image)
{
    AUTO_CLOSE int report = memfd_create("report", MFD_CLOEXEC);
    assert_int_equal(ftruncate(image, (off_t)(EXT4_GROUPS * GROUP_BYTES)), 0);
    struct process_spec spec = {"/sbin/e2fsck", (char *[]){"e2fsck", "-fn", "/dev/stdin", NULL},
                                (char *[]){NULL}, (int[]){image, report, report}, 3};
    struct process child;
    assert_done(process_spawn(&spec, &child, &err));
    int status = process_wait(&child);
    char text[4096] = {0};
    assert_true(pread_full(report, text, sizeof text - 1, 0) > 0);
    const char *checks = strstr(text, "Pass 1");
    if (status != 0 || !checks || strchr(checks, '?'))
        fail_msg("%s", text);
}

static void every_kind_of_file_comes_back(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree, copy;
    assert_done(tree_init(&tree, &err) | tree_init(&copy, &err));
    char long_text[3000] = {0};
    memset(long_text, 'x', sizeof long_text - 1);
    struct node *file = put(&tree, "/a/file", S_IFREG | 04751, "content");
    file->uid = 70000;
    file->gid = 4000000000;
    file->modified = (struct timespec){5000000000, 123456789};
    assert_done(tree_set_attribute(&tree, file, "user.long", long_text, sizeof long_text, &err));
    assert_done(tree_set_attribute(&tree, file, "security.selinux", "host", 4, &err));
    assert_done(tree_put(&tree, "/b/same", file, &err));
    put(&tree, "/empty", S_IFREG | 0600, "");
    put(&tree, "/59", S_IFLNK | 0777, long_text + sizeof long_text - 60);
    put(&tree, "/60", S_IFLNK | 0777, long_text + sizeof long_text - 61);
    put(&tree, "/pipe", S_IFIFO | 0600, NULL);
    struct node *device = put(&tree, "/device", S_IFCHR | 0600, NULL);
    device->major = 259;
    device->minor = 70000;
    AUTO_CLOSE int image = write_image(&tree);
    assert_done(image);

    AUTO_READER struct ext4_reader reader;
    assert_done(ext4_read(&reader, image, &copy, &err));
    const struct node *back = tree_find(&copy, "/a/file", false);
    assert_ptr_equal(back, tree_find(&copy, "/b/same", false));
    assert_true(back->mode == file->mode && back->uid == file->uid && back->gid == file->gid);
    assert_memory_equal(&back->modified, &file->modified, sizeof file->modified);
    assert_string_equal(back->attributes->value, long_text);
    assert_null(back->attributes->next);
    assert_content(&copy, "/a/file", "content");
    assert_content(&copy, "/empty", "");
    assert_int_equal(strlen(tree_find(&copy, "/59", false)->text), 59);
    assert_int_equal(strlen(tree_find(&copy, "/60", false)->text), 60);
    back = tree_find(&copy, "/device", false);
    assert_true(back->major == 259 && back->minor == 70000);
    assert_sound(image);
}

/* Enough long names for two levels of index, and enough inodes for three groups. */
static void a_huge_folder_is_indexed_and_stays_inside_the_file(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    assert_done(tree_init(&tree, &err));
    for (unsigned i = 0; i < 2 * EXT4_GROUP_INODES; i++)
        put(&tree, path_format("/huge/%0200u", i).text, S_IFREG | 0644, "");
    for (unsigned i = 0; i < 500; i++)
        put(&tree, path_format("/large/\xc3\xa9%u", i).text, S_IFREG | 0644, "");
    AUTO_CLOSE int image = write_image(&tree);
    assert_done(image);
    assert_in_range(lseek(image, 0, SEEK_END), 2 * GROUP_BYTES + 1, 3 * GROUP_BYTES);
    assert_sound(image);
}

/* Every other megabyte is a hole. */
static int read_stripes(struct source *source, const struct node *node, uint64_t offset, void *data,
                        size_t size, struct error *error)
{
    (void)source, (void)node, (void)error;
    memset(data, offset / MIB % 2 ? 0 : (int)(offset / MIB) | 1, size);
    return 0;
}

static void a_large_sparse_file_crosses_groups(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree, copy;
    assert_done(tree_init(&tree, &err) | tree_init(&copy, &err));
    struct node *file = put(&tree, "/large", S_IFREG | 0644, NULL);
    file->source = &(struct source){read_stripes};
    file->size = 270 * MIB - 5;
    AUTO_CLOSE int image = write_image(&tree);
    assert_done(image);
    assert_in_range(lseek(image, 0, SEEK_END), 135 * MIB, 140 * MIB);
    AUTO_READER struct ext4_reader reader;
    assert_done(ext4_read(&reader, image, &copy, &err));
    for (uint64_t offset = 0; offset < file->size; offset += MIB / 4) {
        char found[8], expected[8];
        assert_done(tree_read(tree_find(&copy, "/large", false), offset, found, 8, &err));
        assert_done(tree_read(file, offset, expected, 8, &err));
        assert_memory_equal(found, expected, 8);
    }
    assert_sound(image);
}

static struct digest digest_for(const char *name, uint32_t mode, const char *text)
{
    AUTO_TREE struct tree tree;
    AUTO_LABEL struct label label = {0};
    assert_done(tree_init(&tree, &err));
    put(&tree, name, mode, text);
    AUTO_CLOSE int image = write_image(&tree);
    assert_done(label_read(image, &label, &err));
    assert_string_equal(json_text(label.json, "source", ""), "a test");
    return label.digest;
}

static void the_digest_follows_the_content(void **state)
{
    (void)state;
    struct digest first = digest_for("a", S_IFREG | 0644, "1");
    assert_string_equal(first.hex, digest_for("a", S_IFREG | 0644, "1").hex);
    assert_string_not_equal(first.hex, digest_for("b", S_IFREG | 0644, "1").hex);
    assert_string_not_equal(first.hex, digest_for("a", S_IFREG | 0755, "1").hex);
    assert_string_not_equal(first.hex, digest_for("a", S_IFREG | 0644, "2").hex);
}

static void a_cut_or_newer_image_is_refused(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree;
    AUTO_LABEL struct label label = {0};
    assert_done(tree_init(&tree, &err));
    AUTO_CLOSE int image = write_image(&tree);
    assert_int_equal(ftruncate(image, lseek(image, 0, SEEK_END) - EXT4_BLOCK), 0);
    assert_refused(label_read(image, &label, &err), "damaged");
    assert_int_equal(pwrite(image, "\2", 1, offsetof(struct label_header, version)), 1);
    assert_refused(label_read(image, &label, &err), "format version 2");
}

static void what_ext4_cannot_hold_is_refused(void **state)
{
    (void)state;
    AUTO_TREE struct tree large, linked, noted;
    assert_done(tree_init(&large, &err) | tree_init(&linked, &err) | tree_init(&noted, &err));
    put(&large, "file", S_IFREG, NULL)->size = TREE_CONTENT_MAX + 1;
    assert_refused(write_image(&large), "files pass the limit");
    struct node *file = tree_text_node(&linked, S_IFREG, "", &err);
    for (unsigned i = 0; i <= EXT4_LINKS_MAX; i++)
        assert_done(tree_put(&linked, path_format("%u", i).text, file, &err));
    assert_refused(write_image(&linked), "more than 65000 hard links");
    assert_done(tree_set_attribute(&noted, noted.root, "user.x", NULL, EXT4_BLOCK, &err));
    assert_refused(write_image(&noted), "attributes do not fit");
}

static void a_disk_whose_folders_loop_is_refused(void **state)
{
    (void)state;
    AUTO_TREE struct tree tree, copy;
    assert_done(tree_init(&tree, &err) | tree_init(&copy, &err));
    struct node *outer = put(&tree, "/outer", S_IFDIR | 0755, NULL);
    assert_done(tree_put(&tree, "/outer/inner/loop", outer, &err));
    AUTO_CLOSE int image = write_image(&tree);
    assert_done(image);
    AUTO_READER struct ext4_reader reader;
    assert_refused(ext4_read(&reader, image, &copy, &err), "a folder that has another name");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_file_comes_back),
        cmocka_unit_test(a_huge_folder_is_indexed_and_stays_inside_the_file),
        cmocka_unit_test(a_large_sparse_file_crosses_groups),
        cmocka_unit_test(the_digest_follows_the_content),
        cmocka_unit_test(a_cut_or_newer_image_is_refused),
        cmocka_unit_test(what_ext4_cannot_hold_is_refused),
        cmocka_unit_test(a_disk_whose_folders_loop_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
