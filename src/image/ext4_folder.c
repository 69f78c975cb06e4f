/* Lays out a folder's blocks all at once. Adding names one by one through libext2fs takes quadratic
 * time and makes no hash index, without which the guest would search large folders from end to end.
 */
#include "image/ext4.h"

#include <endian.h>
#include <string.h>

#define INDEX_ROOT_INFO_AT 24 /* after "." and ".." */
#define INDEX_ROOT_AT 32
#define INDEX_NODE_AT 8 /* after an empty entry that covers the block */
#define INDEX_ROOM(at) ((EXT4_BLOCK - (at)) / sizeof(struct ext2_dx_entry))
#define HASH_CONTINUES 1u

struct name {
    const struct tree_entry *entry;
    ext2_dirhash_t hash;
};

struct packer {
    struct buffer *blocks;
    size_t used, last; /* in the last block: the bytes taken, and where its last entry starts */
};

static uint8_t file_type(uint32_t mode)
{
    static const uint8_t types[] = {
        [S_IFREG >> 12] = EXT2_FT_REG_FILE, [S_IFDIR >> 12] = EXT2_FT_DIR,
        [S_IFCHR >> 12] = EXT2_FT_CHRDEV,   [S_IFBLK >> 12] = EXT2_FT_BLKDEV,
        [S_IFIFO >> 12] = EXT2_FT_FIFO,     [S_IFSOCK >> 12] = EXT2_FT_SOCK,
        [S_IFLNK >> 12] = EXT2_FT_SYMLINK,  [S_IFMT >> 12] = EXT2_FT_UNKNOWN,
    };
    return types[(mode & S_IFMT) >> 12];
}

static void start_block(struct packer *packer)
{
    static const char zeros[EXT4_BLOCK];
    buffer_add(packer->blocks, zeros, sizeof zeros);
    packer->used = 0;
}

static void set_length(char *entry, size_t length)
{
    uint16_t value = htole16((uint16_t)length);
    memcpy(entry + offsetof(struct ext2_dir_entry_2, rec_len), &value, sizeof value);
}

static bool fits(const struct packer *packer, const char *name)
{
    return packer->used + EXT2_DIR_REC_LEN(strlen(name)) <= EXT4_BLOCK;
}

/* The last entry of a block always reaches to its end. */
static void pack(struct packer *packer, const char *name, const struct node *node)
{
    if (packer->blocks->failed)
        return;
    char *block = packer->blocks->data + packer->blocks->size - EXT4_BLOCK;
    size_t length = strlen(name);
    struct ext2_dir_entry_2 entry = {.inode = htole32(node ? node->number : 0),
                                     .name_len = (uint8_t)length,
                                     .file_type = node ? file_type(node->mode) : 0};
    memcpy(entry.name, name, length);
    memcpy(block + packer->used, &entry, offsetof(struct ext2_dir_entry_2, name) + length);
    set_length(block + packer->used, EXT4_BLOCK - packer->used);
    if (packer->used > 0)
        set_length(block + packer->last, packer->used - packer->last);
    packer->last = packer->used;
    packer->used += EXT2_DIR_REC_LEN(length);
}

static int compare_names(const void *a, const void *b)
{
    const struct name *one = a, *other = b;
    if (one->hash != other->hash)
        return one->hash < other->hash ? -1 : 1;
    return strcmp(one->entry->name, other->entry->name);
}

static struct ext2_dx_entry next_block(const struct packer *packer, uint32_t hash)
{
    return (struct ext2_dx_entry){htole32(hash), htole32(packer->blocks->size / EXT4_BLOCK)};
}

/* The first row has no hash; the count and the limit take its place. */
static void write_index(char *block, size_t at, const struct ext2_dx_entry *rows, size_t count)
{
    struct ext2_dx_countlimit sizes = {htole16(INDEX_ROOM(at)), htole16((uint16_t)count)};
    memcpy(block + at, rows, count * sizeof *rows);
    memcpy(block + at, &sizes, sizeof sizes);
}

/* Adds a level of index blocks, and leaves in `rows` the rows that point at those. */
static size_t add_level(struct packer *packer, struct ext2_dx_entry *rows, size_t count)
{
    size_t made = 0, room = INDEX_ROOM(INDEX_NODE_AT);
    for (size_t first = 0; first < count; first += room) {
        struct ext2_dx_entry above = next_block(packer, le32toh(rows[first].hash));
        start_block(packer);
        pack(packer, "", NULL);
        if (!packer->blocks->failed)
            write_index(packer->blocks->data + packer->blocks->size - EXT4_BLOCK, INDEX_NODE_AT,
                        rows + first, min_u64(room, count - first));
        rows[made++] = above;
    }
    return made;
}

/* Two levels hold 3.8 million of the longest names, which is more than a tree can. */
static int pack_indexed(ext2_filsys fs, struct packer *packer, struct tree_entry **entries,
                        size_t count, struct error *err)
{
    AUTO_FREE struct name *names = calloc(count + 1, sizeof *names);
    AUTO_FREE struct ext2_dx_entry *rows = calloc(count + 1, sizeof *rows);
    if (!names || !rows)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        names[i].entry = entries[i];
        ext2fs_dirhash(EXT2_HASH_HALF_MD4, entries[i]->name, (int)strlen(entries[i]->name),
                       fs->super->s_hash_seed, &names[i].hash, NULL);
    }
    qsort(names, count, sizeof *names, compare_names);
    size_t row_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !fits(packer, names[i].entry->name)) {
            bool continues = i > 0 && names[i - 1].hash == names[i].hash;
            rows[row_count++] =
                next_block(packer, names[i].hash | (continues ? HASH_CONTINUES : 0));
            start_block(packer);
        }
        pack(packer, names[i].entry->name, names[i].entry->node);
    }
    struct ext2_dx_root_info info = {.hash_version = EXT2_HASH_HALF_MD4,
                                     .info_length = sizeof info,
                                     .indirect_levels = row_count > INDEX_ROOM(INDEX_ROOT_AT)};
    if (info.indirect_levels)
        row_count = add_level(packer, rows, row_count);
    if (packer->blocks->failed)
        return fail_memory(err);
    memcpy(packer->blocks->data + INDEX_ROOT_INFO_AT, &info, sizeof info);
    write_index(packer->blocks->data, INDEX_ROOT_AT, rows, row_count);
    return 1;
}

int ext4_folder_blocks(ext2_filsys fs, const struct node *folder, struct buffer *blocks,
                       struct error *err)
{
    size_t count;
    AUTO_FREE struct tree_entry **entries = tree_list(folder, &count, err);
    if (!entries)
        return -1;
    struct packer packer = {blocks};
    start_block(&packer);
    pack(&packer, ".", folder);
    pack(&packer, "..", folder->parent);
    size_t size = packer.used;
    for (size_t i = 0; i < count; i++)
        size += EXT2_DIR_REC_LEN(strlen(entries[i]->name));
    if (size > EXT4_BLOCK)
        return pack_indexed(fs, &packer, entries, count, err);
    for (size_t i = 0; i < count; i++)
        pack(&packer, entries[i]->name, entries[i]->node);
    return blocks->failed ? fail_memory(err) : 0;
}
