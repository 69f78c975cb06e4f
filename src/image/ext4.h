/* Trees to ext4 and back, through libext2fs. docs/images.md gives the layout, on which the guest's
 * init relies. */
#pragma once

#include <sys/types.h>

#include <ext2fs/ext2fs.h>

#include "base/json.h"
#include "image/tree.h"

#define EXT4_BLOCK 4096u
#define EXT4_GROUPS 2048u
#define EXT4_GROUP_BLOCKS 32768u
#define EXT4_GROUP_INODES 8192u
#define EXT4_INODE_BYTES 256u
#define EXT4_LINKS_MAX 65000u

/* Writes a tree, which can be written only once, and its label into the empty file `fd`. */
int ext4_write(struct tree *tree, const cJSON *label, int fd, struct error *err);

/* An open file system. The files of a tree that was read from it need it until they are written. */
struct ext4_reader {
    struct source source;
    ext2_filsys fs;
};

/* Reads all of the file system in `fd` into an empty tree. It trusts nothing in it, but libext2fs
 * is not built for hostile input, so a guest's disk is read only in the jail. */
int ext4_read(struct ext4_reader *reader, int fd, struct tree *tree, struct error *err);
void ext4_reader_close(struct ext4_reader *reader);
#define AUTO_READER __attribute__((cleanup(ext4_reader_close)))

/* For the writer: the blocks of a folder whose nodes have their numbers. Returns 1 if they hold a
 * hash index, or 0. */
int ext4_folder_blocks(ext2_filsys fs, const struct node *folder, struct buffer *blocks,
                       struct error *err);
/* Yields -1 with libext2fs's words for `code`, or 0 if that is 0. */
int ext4_check(errcode_t code, const char *doing, struct error *err);
