/* Reads a file system's names and inodes into a tree. A folder that is reached twice is an error,
 * and the tree's own limits bound everything else. */
#include "image/ext4.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "image/map.h"

struct scan {
    struct ext4_reader *reader;
    struct tree *tree;
    struct map shared;     /* nodes by inode number */
    struct buffer folders; /* a queue of pointers to nodes */
    struct node *current;
    struct error *err;
    bool failed;
};

static int read_content(struct source *source, const struct node *node, uint64_t offset, void *data,
                        size_t size, struct error *err)
{
    struct ext4_reader *reader = CONTAINER_OF(source, struct ext4_reader, source);
    ext2_file_t file;
    unsigned got = 0;
    errcode_t code = ext2fs_file_open(reader->fs, (ext2_ino_t)node->place, 0, &file);
    if (code == 0) {
        code = ext2fs_file_llseek(file, offset, EXT2_SEEK_SET, NULL);
        code = code ? code : ext2fs_file_read(file, data, (unsigned)size, &got);
        ext2fs_file_close(file);
    }
    return ext4_check(code || got == size ? code : EXT2_ET_SHORT_READ, "read a file", err);
}

static int read_target(struct scan *scan, struct ext2_inode *inode, struct node *node)
{
    if (node->size == 0 || node->size > TREE_TARGET_MAX)
        return fail(scan->err, "a symlink's target must have 1 to %d bytes", TREE_TARGET_MAX);
    bool is_inline = node->size < sizeof inode->i_block;
    char *text = tree_keep(scan->tree, is_inline ? inode->i_block : NULL, node->size, scan->err);
    if (!text || (!is_inline && tree_read(node, 0, text, node->size, scan->err) < 0))
        return -1;
    node->text = text;
    node->source = NULL;
    return strlen(text) == node->size ? 0 : fail(scan->err, "a symlink's target holds a NUL");
}

struct attribute_scan {
    struct scan *scan;
    struct node *node;
};

static int take_attribute(char *name, char *value, size_t size, void *context)
{
    const struct attribute_scan *at = context;
    if (tree_set_attribute(at->scan->tree, at->node, name, value, size, at->scan->err) == 0)
        return 0;
    at->scan->failed = true;
    return XATTR_ABORT;
}

static int read_attributes(struct scan *scan, struct node *node)
{
    struct ext2_xattr_handle *handle = NULL;
    errcode_t code = ext2fs_xattrs_open(scan->reader->fs, (ext2_ino_t)node->place, &handle);
    code = code ? code : ext2fs_xattrs_read(handle);
    if (code == 0)
        code = ext2fs_xattrs_iterate(handle, take_attribute, &(struct attribute_scan){scan, node});
    if (handle)
        ext2fs_xattrs_close(&handle);
    return scan->failed ? -1 : ext4_check(code, "read extended attributes", scan->err);
}

static void read_device(const struct ext2_inode_large *inode, struct node *node)
{
    uint32_t device = inode->i_block[0] ? inode->i_block[0] & 0xffff : inode->i_block[1];
    node->major = device >> 8 & 0xfff;
    node->minor = (device & 0xff) | (device >> 12 & 0xfff00);
}

static int read_inode(struct scan *scan, ext2_ino_t number, struct node *node)
{
    struct ext2_inode_large large = {0};
    struct ext2_inode *inode = (struct ext2_inode *)&large;
    if (ext4_check(ext2fs_read_inode_full(scan->reader->fs, number, inode, sizeof large),
                   "read an inode", scan->err) < 0)
        return -1;
    uint32_t extra = large.i_extra_isize > 0 ? large.i_mtime_extra : 0;
    node->mode = large.i_mode;
    node->uid = large.i_uid | (uint32_t)large.osd2.linux2.l_i_uid_high << 16;
    node->gid = large.i_gid | (uint32_t)large.osd2.linux2.l_i_gid_high << 16;
    node->modified.tv_sec = (int32_t)large.i_mtime + ((int64_t)(extra & EXT4_EPOCH_MASK) << 32);
    node->modified.tv_nsec = (extra >> EXT4_EPOCH_BITS) % 1000000000;
    node->place = number;
    if (S_ISREG(node->mode) || S_ISLNK(node->mode)) {
        node->size = EXT2_I_SIZE(inode);
        node->source = &scan->reader->source;
    } else if (S_ISCHR(node->mode) || S_ISBLK(node->mode)) {
        read_device(&large, node);
    } else if (S_ISDIR(node->mode)) {
        buffer_add(&scan->folders, &node, sizeof(struct node *));
    } else if (!S_ISFIFO(node->mode) && !S_ISSOCK(node->mode)) {
        return fail(scan->err, "inode %u is of no known type", number);
    }
    if (S_ISLNK(node->mode) && read_target(scan, inode, node) < 0)
        return -1;
    return read_attributes(scan, node);
}

static int read_entry(struct scan *scan, const char *name, ext2_ino_t number)
{
    char key[16];
    snprintf(key, sizeof key, "%u", number);
    struct node *node = map_get(&scan->shared, key);
    if (number < EXT2_GOOD_OLD_FIRST_INO || (node && S_ISDIR(node->mode)))
        return fail(scan->err, "it names a reserved inode, or a folder that has another name");
    if (!node &&
        (!(node = tree_node(scan->tree, 0, scan->err)) || read_inode(scan, number, node) < 0 ||
         map_put(&scan->shared, key, node, scan->err) < 0))
        return -1;
    return tree_link(scan->tree, scan->current, name, node, scan->err);
}

static int take_entry(struct ext2_dir_entry *entry, int offset, int block_size, char *block,
                      void *context)
{
    (void)offset, (void)block_size, (void)block;
    struct scan *scan = context;
    char name[EXT2_NAME_LEN + 1];
    snprintf(name, sizeof name, "%.*s", ext2fs_dirent_name_len(entry), entry->name);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        read_entry(scan, name, entry->inode) == 0)
        return 0;
    error_prefix(scan->err, "%s", name);
    scan->failed = true;
    return DIRENT_ABORT;
}

static int read_folders(struct scan *scan)
{
    if (read_inode(scan, EXT2_ROOT_INO, scan->tree->root) < 0)
        return -1;
    if (!S_ISDIR(scan->tree->root->mode))
        return fail(scan->err, "the root is not a folder");
    for (size_t i = 0; i < scan->folders.size / sizeof(struct node *); i++) {
        scan->current = ((struct node **)(void *)scan->folders.data)[i];
        errcode_t code = ext2fs_dir_iterate(scan->reader->fs, (ext2_ino_t)scan->current->place, 0,
                                            NULL, take_entry, scan);
        if (scan->failed || ext4_check(code, "read a folder", scan->err) < 0)
            return -1;
    }
    return scan->folders.failed ? fail_memory(scan->err) : 0;
}

int ext4_read(struct ext4_reader *reader, int fd, struct tree *tree, struct error *err)
{
    *reader = (struct ext4_reader){.source = {read_content}};
    char name[16]; /* libext2fs closes the descriptor that it is given */
    snprintf(name, sizeof name, "%d", fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (ext4_check(ext2fs_open(name, EXT2_FLAG_64BITS, 0, 0, unixfd_io_manager, &reader->fs),
                   "open the file system", err) < 0)
        return -1;
    struct scan scan = {reader, tree, .err = err};
    int result = read_folders(&scan);
    map_free(&scan.shared);
    buffer_free(&scan.folders);
    return result;
}

void ext4_reader_close(struct ext4_reader *reader)
{
    if (reader->fs)
        ext2fs_free(take_pointer(&reader->fs));
}
