/* Writes an image in one pass. Inodes and blocks are handed out in order, which packs them into the
 * lowest groups and makes the same tree give the same bytes. */
#include "image/ext4.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "image/label.h"
#include "image/progress.h"

#define CHUNK MIB /* a chunk of zeros becomes a hole */
#define FAST_SYMLINK_MAX 59
#define EXTRA_INODE_BYTES (sizeof(struct ext2_inode_large) - EXT2_GOOD_OLD_INODE_SIZE)

struct writer {
    ext2_filsys fs;
    int fd;
    struct buffer order; /* the entry by which each node was first reached */
    ext2_ino_t last_inode;
    blk64_t next_block;
    uint64_t done, total;
    struct sha256_ctx hash;
    char *chunk;
};

int ext4_check(errcode_t code, const char *doing, struct error *err)
{
    if (code == 0)
        return 0;
    initialize_ext2_error_table();
    return fail(err, "%s: %s", doing, error_message(code));
}

static void writer_free(struct writer *writer)
{
    if (writer->fs)
        ext2fs_free(writer->fs);
    buffer_free(&writer->order);
    free(writer->chunk);
}

static const struct tree_entry *ordered(const struct writer *writer, size_t index)
{
    size_t count = writer->order.size / sizeof(struct tree_entry);
    return index < count ? (const struct tree_entry *)(void *)writer->order.data + index : NULL;
}

static int number_entries(struct writer *writer, struct node *folder, struct error *err)
{
    AUTO_FREE struct tree_entry **entries = tree_list(folder, NULL, err);
    if (!entries)
        return -1;
    folder->links = 2;
    for (struct tree_entry **at = entries; *at; at++) {
        struct node *node = (*at)->node;
        if (S_ISDIR(node->mode))
            folder->links++;
        else if (++node->links > EXT4_LINKS_MAX)
            return fail(err, "%s has more than %u hard links", (*at)->name, EXT4_LINKS_MAX);
        if (node->number)
            continue;
        node->number = ++writer->last_inode;
        buffer_add(&writer->order, *at, sizeof **at);
        if (S_ISREG(node->mode))
            writer->total += min_u64(node->size, TREE_CONTENT_MAX + 1);
    }
    return 0;
}

/* Breadth first, so that no depth of folders can exhaust the stack. */
static int number_nodes(struct writer *writer, struct node *root, struct error *err)
{
    root->number = EXT2_ROOT_INO;
    writer->last_inode = EXT2_GOOD_OLD_FIRST_INO - 1;
    buffer_add(&writer->order, &(struct tree_entry){"/", root}, sizeof(struct tree_entry));
    const struct tree_entry *entry;
    for (size_t i = 0; (entry = ordered(writer, i)); i++)
        if (S_ISDIR(entry->node->mode) && number_entries(writer, entry->node, err) < 0)
            return -1;
    if (writer->total > TREE_CONTENT_MAX)
        return fail(err, "the image's files pass the limit of %s",
                    text_size(TREE_CONTENT_MAX).text);
    return writer->order.failed ? fail_memory(err) : 0;
}

static int format(struct writer *writer, struct error *err)
{
    struct ext2_super_block wanted = {
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_log_block_size = 2,
        .s_blocks_count = EXT4_GROUPS * EXT4_GROUP_BLOCKS,
        .s_inodes_count = EXT4_GROUPS * EXT4_GROUP_INODES,
        .s_inode_size = EXT4_INODE_BYTES,
        .s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX |
                            EXT4_FEATURE_COMPAT_SPARSE_SUPER2,
        .s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS,
        .s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER |
                               EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
                               EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
                               EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE | EXT4_FEATURE_RO_COMPAT_GDT_CSUM,
    };
    char name[16]; /* libext2fs closes the descriptor that it is given */
    snprintf(name, sizeof name, "%d", fcntl(writer->fd, F_DUPFD_CLOEXEC, 0));
    if (ext4_check(ext2fs_initialize(name, EXT2_FLAG_RW | EXT2_FLAG_64BITS, &wanted,
                                     unixfd_io_manager, &writer->fs),
                   "lay out the image", err) < 0 ||
        ext4_check(ext2fs_allocate_tables(writer->fs), "lay out the image", err) < 0)
        return -1;
    struct ext2_super_block *super = writer->fs->super;
    writer->fs->now = super->s_mkfs_time = super->s_lastcheck = 1;
    memcpy(super->s_uuid, "scant root image", sizeof super->s_uuid);
    memcpy(super->s_hash_seed, "scant name index", sizeof super->s_hash_seed);
    super->s_def_hash_version = EXT2_HASH_HALF_MD4;
    super->s_flags = EXT2_FLAGS_SIGNED_HASH;
    super->s_max_mnt_count = -1;
    for (ext2_ino_t reserved = 1; reserved < EXT2_GOOD_OLD_FIRST_INO; reserved++)
        if (reserved != EXT2_ROOT_INO && reserved != EXT2_BOOT_LOADER_INO)
            ext2fs_inode_alloc_stats2(writer->fs, reserved, +1, 0);
    /* libext2fs reads an inode's block before it writes it, so the tables in use must exist. */
    dgrp_t group = ext2fs_group_of_ino(writer->fs, writer->last_inode);
    blk64_t end = ext2fs_inode_table_loc(writer->fs, group) + writer->fs->inode_blocks_per_group;
    return ftruncate(writer->fd, (off_t)(end * EXT4_BLOCK)) < 0 ? fail_errno(err, "size the image")
                                                                : 0;
}

/* Stores `count` blocks of the chunk as the file's blocks from `first` on. */
static int store_chunk(struct writer *writer, ext2_extent_handle_t extents,
                       struct ext2_inode *inode, blk64_t first, blk64_t count, struct error *err)
{
    ext2_filsys fs = writer->fs;
    for (blk64_t done = 0, start, length; done < count; done += length) {
        errcode_t code =
            ext2fs_new_range(fs, 0, writer->next_block, count - done, NULL, &start, &length);
        if (ext4_check(code, "find room in the image", err) < 0)
            return -1;
        ext2fs_block_alloc_stats_range(fs, start, (blk_t)length, +1);
        ext2fs_iblk_add_blocks(fs, inode, length);
        writer->next_block = start + length;
        for (blk64_t i = 0; i < length && code == 0; i++)
            code = ext2fs_extent_set_bmap(extents, first + done + i, start + i, 0);
        if (ext4_check(code, "map a file's blocks", err) < 0)
            return -1;
        if (pwrite_full(writer->fd, writer->chunk + done * EXT4_BLOCK, length * EXT4_BLOCK,
                        (off_t)(start * EXT4_BLOCK)) < 0)
            return fail_errno(err, "write the image");
    }
    return 0;
}

static int store_chunks(struct writer *writer, ext2_extent_handle_t extents,
                        struct ext2_inode *inode, const struct node *node, struct error *err)
{
    for (uint64_t offset = 0; offset < node->size; offset += CHUNK) {
        size_t size = min_u64(CHUNK, node->size - offset), padded = round_up(size, EXT4_BLOCK);
        if (tree_read(node, offset, writer->chunk, size, err) < 0)
            return -1;
        memset(writer->chunk + size, 0, padded - size);
        bool is_hole = !writer->chunk[0] && !memcmp(writer->chunk, writer->chunk + 1, size - 1);
        sha256_update(&writer->hash, 1, &(uint8_t){is_hole});
        if (node->source)
            progress_update(writer->done += size, writer->total);
        if (is_hole)
            continue;
        sha256_update(&writer->hash, size, (const uint8_t *)writer->chunk);
        if (store_chunk(writer, extents, inode, offset / EXT4_BLOCK, padded / EXT4_BLOCK, err) < 0)
            return -1;
    }
    return 0;
}

static int store_content(struct writer *writer, ext2_ino_t number, struct ext2_inode *inode,
                         const struct node *content, struct error *err)
{
    ext2_extent_handle_t extents;
    if (ext4_check(ext2fs_inode_size_set(writer->fs, inode, (ext2_off64_t)content->size),
                   "size a file", err) < 0 ||
        ext4_check(ext2fs_extent_open2(writer->fs, number, inode, &extents), "map a file", err) < 0)
        return -1;
    int result = store_chunks(writer, extents, inode, content, err);
    ext2fs_extent_free(extents);
    return result;
}

static int store_folder(struct writer *writer, struct ext2_inode *inode, const struct node *folder,
                        struct error *err)
{
    AUTO_BUFFER struct buffer blocks = {0};
    int indexed = ext4_folder_blocks(writer->fs, folder, &blocks, err);
    if (indexed < 0)
        return -1;
    inode->i_flags |= indexed ? EXT2_INDEX_FL : 0;
    struct node content = {.size = blocks.size, .text = blocks.data};
    return store_content(writer, folder->number, inode, &content, err);
}

static int store_attributes(struct writer *writer, const struct node *node, struct error *err)
{
    struct ext2_xattr_handle *handle = NULL;
    errcode_t code = ext2fs_xattrs_open(writer->fs, node->number, &handle);
    for (const struct attribute *at = node->attributes; at && code == 0; at = at->next) {
        code = ext2fs_xattr_set(handle, at->name, at->value, at->size);
        sha256_update(&writer->hash, strlen(at->name) + 1, (const uint8_t *)at->name);
        sha256_update(&writer->hash, sizeof at->size, (const uint8_t *)&at->size);
        sha256_update(&writer->hash, at->size, at->value);
    }
    if (handle)
        ext2fs_xattrs_close(&handle);
    if (code == EXT2_ET_EA_NO_SPACE)
        return fail(err, "its extended attributes do not fit the limit of %u bytes", EXT4_BLOCK);
    return ext4_check(code, "store extended attributes", err);
}

static struct ext2_inode_large describe(const struct node *node)
{
    int64_t seconds = node->modified.tv_sec;
    uint32_t epoch = (uint32_t)((seconds - (int32_t)seconds) >> 32) & EXT4_EPOCH_MASK;
    struct ext2_inode_large inode = {
        .i_mode = (uint16_t)node->mode,
        .i_uid = (uint16_t)node->uid,
        .i_gid = (uint16_t)node->gid,
        /* With dir_nlink, 1 stands for more than can be counted. */
        .i_links_count = node->links > EXT4_LINKS_MAX ? 1 : (uint16_t)node->links,
        .i_extra_isize = EXTRA_INODE_BYTES,
    };
    ext2fs_set_i_uid_high(inode, node->uid >> 16);
    ext2fs_set_i_gid_high(inode, node->gid >> 16);
    inode.i_atime = inode.i_ctime = inode.i_mtime = (uint32_t)seconds;
    inode.i_atime_extra = inode.i_ctime_extra = inode.i_mtime_extra =
        (uint32_t)node->modified.tv_nsec << EXT4_EPOCH_BITS | epoch;
    if (S_ISCHR(node->mode) || S_ISBLK(node->mode))
        inode.i_block[1] = (node->minor & 0xff) | node->major << 8 | (node->minor & ~0xffu) << 12;
    return inode;
}

static int store_node(struct writer *writer, const struct node *node, struct error *err)
{
    struct ext2_inode_large large = describe(node);
    struct ext2_inode *inode = (struct ext2_inode *)&large;
    ext2fs_inode_alloc_stats2(writer->fs, node->number, +1, S_ISDIR(node->mode));
    int result = 0;
    if (S_ISDIR(node->mode)) {
        result = store_folder(writer, inode, node, err);
    } else if (S_ISLNK(node->mode) && node->size <= FAST_SYMLINK_MAX) {
        memcpy(large.i_block, node->text, node->size);
        large.i_size = (uint32_t)node->size;
    } else if (S_ISLNK(node->mode) || S_ISREG(node->mode)) {
        result = store_content(writer, node->number, inode, node, err);
    }
    sha256_update(&writer->hash, sizeof large, (const uint8_t *)&large);
    if (result < 0 ||
        ext4_check(ext2fs_write_inode_full(writer->fs, node->number, inode, sizeof large),
                   "write an inode", err) < 0)
        return -1;
    return node->attributes ? store_attributes(writer, node, err) : 0;
}

static int store_nodes(struct writer *writer, bool folders, struct error *err)
{
    const struct tree_entry *entry;
    for (size_t i = 0; (entry = ordered(writer, i)); i++)
        if (S_ISDIR(entry->node->mode) == folders && store_node(writer, entry->node, err) < 0)
            return fail_within(err, "%s", entry->name);
    return 0;
}

/* The label's JSON is the content of the boot loader's inode, which no folder names. It is stored
 * first, so that it is all in one piece. */
static int store_label(struct writer *writer, const cJSON *label, struct label_header *header,
                       struct error *err)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(label);
    if (!text)
        return fail_memory(err);
    struct node node = {.mode = S_IFREG, .size = strlen(text), .text = text, .links = 1};
    node.number = EXT2_BOOT_LOADER_INO;
    if (node.size > LABEL_JSON_MAX)
        return fail(err, "the image's variables and command pass the limit of %s",
                    text_size(LABEL_JSON_MAX).text);
    if (store_node(writer, &node, err) < 0)
        return -1;
    header->json_size = htole32((uint32_t)node.size);
    header->json_offset =
        htole64(writer->next_block * EXT4_BLOCK - round_up(node.size, EXT4_BLOCK));
    return 0;
}

/* The digest covers the tree and the label, but not where the image came from, nor what the label
 * only repeats of the tree. */
static int start_digest(struct writer *writer, const cJSON *label, struct error *err)
{
    AUTO_JSON cJSON *copy = cJSON_Duplicate(label, true);
    static const char *const left_out[] = {"source", "passwd", "group", "npm", "pip"};
    for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(copy, left_out[i]);
    AUTO_FREE char *text = cJSON_PrintUnformatted(copy);
    if (!text)
        return fail_memory(err);
    sha256_init(&writer->hash);
    sha256_update(&writer->hash, strlen(text) + 1, (const uint8_t *)text);
    return 0;
}

/* Marks the groups past the last one in use as untouched. Returns the number of blocks to keep. */
static blk64_t close_groups(struct writer *writer)
{
    ext2_filsys fs = writer->fs;
    dgrp_t last = ext2fs_group_of_ino(fs, writer->last_inode);
    for (dgrp_t group = last; group < EXT4_GROUPS - 1; group++)
        if (!ext2fs_bg_flags_test(fs, group, EXT2_BG_BLOCK_UNINIT))
            last = group;
    for (dgrp_t group = 0; group < EXT4_GROUPS; group++) {
        /* What is past the end of the file reads as zeros, so the guest need not clear a table. */
        ext2fs_bg_flags_set(fs, group, EXT2_BG_INODE_ZEROED | EXT2_BG_BLOCK_UNINIT);
        if (group <= last)
            ext2fs_bg_flags_clear(fs, group, EXT2_BG_BLOCK_UNINIT);
        ext2fs_group_desc_csum_set(fs, group);
    }
    blk64_t block = ext2fs_group_last_block2(fs, last);
    while (!ext2fs_test_block_bitmap2(fs->block_map, block))
        block--;
    return block + 1;
}

int ext4_write(struct tree *tree, const cJSON *label, int fd, struct error *err)
{
    __attribute__((cleanup(writer_free))) struct writer writer = {.fd = fd, .chunk = malloc(CHUNK)};
    struct label_header header = {.version = htole32(LABEL_VERSION)};
    memcpy(header.magic, LABEL_MAGIC, sizeof header.magic);
    if (!writer.chunk)
        return fail_memory(err);
    sha256_init(&writer.hash);
    /* Folders lie together, ahead of the files, so that a lookup's reads are close. */
    if (number_nodes(&writer, tree->root, err) < 0 || format(&writer, err) < 0 ||
        store_label(&writer, label, &header, err) < 0 || start_digest(&writer, label, err) < 0 ||
        store_nodes(&writer, true, err) < 0 || store_nodes(&writer, false, err) < 0)
        return -1;
    uint64_t size = close_groups(&writer) * EXT4_BLOCK;
    if (ext4_check(ext2fs_close2(writer.fs, EXT2_FLAG_FLUSH_NO_SYNC), "write the image", err) < 0)
        return -1;
    writer.fs = NULL;
    header.image_size = htole64(size);
    memcpy(header.digest, digest_finish(&writer.hash).hex, sizeof header.digest);
    if (ftruncate(fd, (off_t)size) < 0 || pwrite_full(fd, &header, sizeof header, 0) < 0)
        return fail_errno(err, "write the image");
    return 0;
}
