/* Two readers are stacked: one only decompresses, so that every expanded byte passes through
 * give_expanded to be counted and hashed, and the other reads the tar format from that.
 *
 * The program stays in the C locale. In any other, libarchive would convert and normalise names;
 * in this one it warns of a name that is not ASCII and hands over its bytes. */
#include "image/layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "image/progress.h"

#define CHUNK (256 * KIB)
#define TAR_BLOCK 512
#define WHITEOUT ".wh."
#define WHITEOUT_OPAQUE ".wh..wh..opq"

struct unpacker {
    struct tree *tree;
    struct spool *spool;
    const struct layer *layer;
    struct archive *decompressor, *tar;
    uint64_t position, total;
    uint64_t stream_bytes, file_bytes; /* they differ for sparse files */
    struct sha256_ctx hash;
    struct error *err;
    bool failed; /* a callback has set `err` */
    char packed[CHUNK], expanded[CHUNK], content[CHUNK];
};

static int read_spool(struct source *source, const struct node *node, uint64_t offset, void *data,
                      size_t size, struct error *err)
{
    const struct spool *spool = CONTAINER_OF(source, struct spool, source);
    ssize_t got = pread_full(spool->fd, data, size, (off_t)(node->place + offset));
    if (got < 0)
        return fail_errno(err, "read a scratch file");
    memset((char *)data + got, 0, size - (size_t)got); /* zeros are never written */
    return 0;
}

void spool_init(struct spool *spool, int fd)
{
    *spool = (struct spool){{read_spool}, fd};
}

/* Adds to one of the unpacker's two counts. The larger of them is the layer's expansion. */
static int count_expansion(struct unpacker *unpacker, uint64_t *count, size_t size)
{
    struct spool *spool = unpacker->spool;
    spool->expanded -= max_u64(unpacker->stream_bytes, unpacker->file_bytes);
    *count += size;
    spool->expanded += max_u64(unpacker->stream_bytes, unpacker->file_bytes);
    if (spool->expanded > LAYER_EXPANSION_FREE + LAYER_EXPANSION_RATIO * spool->consumed)
        return fail(unpacker->err,
                    "%s of input expands past the limit of %s plus %d times its size",
                    text_size(spool->consumed).text, text_size(LAYER_EXPANSION_FREE).text,
                    LAYER_EXPANSION_RATIO);
    if (spool->expanded > TREE_CONTENT_MAX)
        return fail(unpacker->err, "the input expands past the limit of %s",
                    text_size(TREE_CONTENT_MAX).text);
    return 0;
}

static int fail_archive(struct unpacker *unpacker, struct archive *archive)
{
    const char *cause = archive_error_string(archive);
    if (!unpacker->failed)
        error_set(unpacker->err, "not a whole tar archive, plain or compressed (%s)",
                  cause ? cause : "it is cut short");
    unpacker->failed = true;
    return -1;
}

static la_ssize_t give_packed(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct unpacker *unpacker = context;
    const struct layer *layer = unpacker->layer;
    ssize_t size = layer->blob ? (ssize_t)min_u64(CHUNK, layer->blob->size - unpacker->position)
                               : read_full(layer->fd, unpacker->packed, CHUNK);
    if (size < 0)
        error_set_errno(unpacker->err, "read");
    if (size < 0 || (layer->blob && tree_read(layer->blob, unpacker->position, unpacker->packed,
                                              (size_t)size, unpacker->err) < 0)) {
        unpacker->failed = true;
        return -1;
    }
    unpacker->position += (size_t)size;
    unpacker->spool->consumed += layer->is_nested ? 0 : (size_t)size;
    progress_update(unpacker->position, unpacker->total);
    *data = unpacker->packed;
    return size;
}

static la_ssize_t give_expanded(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct unpacker *unpacker = context;
    la_ssize_t size = archive_read_data(unpacker->decompressor, unpacker->expanded, CHUNK);
    if (size < 0)
        return fail_archive(unpacker, unpacker->decompressor);
    if (count_expansion(unpacker, &unpacker->stream_bytes, (size_t)size) < 0) {
        unpacker->failed = true;
        return -1;
    }
    if (unpacker->layer->digest)
        sha256_update(&unpacker->hash, (size_t)size, (const uint8_t *)unpacker->expanded);
    *data = unpacker->expanded;
    return size;
}

static int spool_content(struct unpacker *unpacker, struct node *node, int64_t size)
{
    struct spool *spool = unpacker->spool;
    char *chunk = unpacker->content;
    if (size < 0 || (uint64_t)size > TREE_CONTENT_MAX)
        return fail(unpacker->err, "its size passes the limit of %s",
                    text_size(TREE_CONTENT_MAX).text);
    node->source = &spool->source;
    node->place = spool->size;
    node->size = (uint64_t)size;
    /* A sparse file's data may end before the file does. */
    for (uint64_t done = 0, step; done < node->size; done += step) {
        step = min_u64(CHUNK, node->size - done);
        la_ssize_t got = archive_read_data(unpacker->tar, chunk, step);
        if (got < 0)
            return fail_archive(unpacker, unpacker->tar);
        step = got > 0 ? (uint64_t)got : step;
        if (count_expansion(unpacker, &unpacker->file_bytes, step) < 0)
            return -1;
        bool is_zero = got == 0 || (!chunk[0] && memcmp(chunk, chunk + 1, step - 1) == 0);
        if (!is_zero && pwrite_full(spool->fd, chunk, step, (off_t)spool->size) < 0)
            return fail_errno(unpacker->err, "write a scratch file in scant's cache");
        spool->size += step;
    }
    return 0;
}

static int set_metadata(struct unpacker *unpacker, struct node *node, struct archive_entry *entry)
{
    uint64_t uid = (uint64_t)archive_entry_uid(entry), gid = (uint64_t)archive_entry_gid(entry);
    if (uid >= UINT32_MAX || gid >= UINT32_MAX)
        return fail(unpacker->err, "its owner's id does not fit 32 bits");
    node->uid = (uint32_t)uid;
    node->gid = (uint32_t)gid;
    if (!S_ISLNK(node->mode))
        node->mode = (node->mode & S_IFMT) | (archive_entry_perm(entry) & 07777);
    node->modified = (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    node->major = (uint32_t)archive_entry_rdevmajor(entry);
    node->minor = (uint32_t)archive_entry_rdevminor(entry);
    node->attributes = NULL;
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (tree_set_attribute(unpacker->tree, node, name, value, size, unpacker->err) < 0)
            return -1;
    return 0;
}

static bool climbs(const char *path)
{
    for (const char *at = path; (at = strstr(at, "..")); at += 2)
        if ((at == path || at[-1] == '/') && (at[2] == '/' || at[2] == '\0'))
            return true;
    return false;
}

static struct node *hard_link_target(struct unpacker *unpacker, const char *target)
{
    struct node *node = climbs(target) ? NULL : tree_find(unpacker->tree, target, false);
    if (node && !S_ISDIR(node->mode))
        return node;
    error_set(unpacker->err, "it is a hard link to %s, which is not a file in the image", target);
    return NULL;
}

static struct node *make_node(struct unpacker *unpacker, struct archive_entry *entry,
                              struct node *old)
{
    if (archive_entry_hardlink(entry))
        return hard_link_target(unpacker, archive_entry_hardlink(entry));
    uint32_t type = archive_entry_filetype(entry);
    const char *target = archive_entry_symlink(entry);
    struct node *node = NULL;
    if (S_ISDIR(type) && old && S_ISDIR(old->mode))
        node = old;
    else if (S_ISLNK(type))
        node = tree_text_node(unpacker->tree, type | 0777, target ? target : "", unpacker->err);
    else if (S_ISREG(type) || S_ISDIR(type) || S_ISCHR(type) || S_ISBLK(type) || S_ISFIFO(type))
        node = tree_node(unpacker->tree, type, unpacker->err);
    else
        error_set(unpacker->err, "it is of no known type");
    if (!node || set_metadata(unpacker, node, entry) < 0 ||
        (S_ISREG(type) && spool_content(unpacker, node, archive_entry_size(entry)) < 0))
        return NULL;
    return node;
}

/* Removes all below `top` that lower layers put there. */
static int clear_lower(struct tree *tree, struct node *top, struct error *err)
{
    AUTO_BUFFER struct buffer queue = {0};
    buffer_add(&queue, &top, sizeof(struct node *));
    for (size_t i = 0; i < queue.size / sizeof(struct node *); i++) {
        struct node *folder = ((struct node **)(void *)queue.data)[i];
        if (!S_ISDIR(folder->mode) || folder->cleared_in == tree->layer)
            continue;
        folder->cleared_in = tree->layer;
        AUTO_FREE struct tree_entry **entries = tree_list(folder, NULL, err);
        if (!entries)
            return -1;
        for (struct tree_entry **at = entries; *at; at++) {
            if ((*at)->layer == tree->layer)
                buffer_add(&queue, &(*at)->node, sizeof(struct node *));
            else
                tree_unlink(folder, (*at)->name);
        }
    }
    return queue.failed ? fail_memory(err) : 0;
}

/* A whiteout hides only what is in lower layers, wherever it stands in its own. */
static int apply_whiteout(struct tree *tree, char *path, char *name, struct error *err)
{
    bool is_opaque = strcmp(name, WHITEOUT_OPAQUE) == 0;
    const char *hidden = name + strlen(WHITEOUT);
    *name = '\0';
    struct node *folder = tree_find(tree, path, true);
    if (!folder || !S_ISDIR(folder->mode))
        return 0;
    if (is_opaque)
        return clear_lower(tree, folder, err);
    const struct tree_entry *entry = tree_entry(folder, hidden);
    if (entry && entry->layer == tree->layer)
        return clear_lower(tree, entry->node, err);
    tree_unlink(folder, hidden);
    return 0;
}

/* Honest images do both of these things, so they are no reason to refuse one. */
static void tell_once(bool *told, const char *path, const char *what)
{
    if (*told || progress_is_quiet())
        return;
    *told = true;
    progress_clear();
    say("the entry %.200s %s", path, what);
}

static int apply_entry(struct unpacker *unpacker, struct archive_entry *entry, const char *given)
{
    struct tree *tree = unpacker->tree;
    char path[PATH_MAX];
    if (strlen(given) >= sizeof path)
        return fail(unpacker->err, "its name is longer than %d bytes", PATH_MAX - 1);
    if (climbs(given))
        return fail(unpacker->err, "its name holds \"..\", which no image needs");
    if (given[0] == '/')
        tell_once(&unpacker->spool->told_of_absolute, given,
                  "has an absolute name; such names are taken from the image's root");
    text_copy(path, sizeof path, given);
    for (size_t end = strlen(path); end > 0 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (!*last || strcmp(last, ".") == 0)
        return 0; /* the root stays open to all, whatever folder the archive was made from */
    if (unpacker->layer->has_whiteouts && text_starts_with(last, WHITEOUT))
        return apply_whiteout(tree, path, last, unpacker->err);
    const char *name;
    uint64_t followed = tree->symlinks_followed;
    struct node *folder = tree_parent(tree, path, &name, unpacker->err);
    if (!folder)
        return -1;
    if (tree->symlinks_followed != followed)
        tell_once(&unpacker->spool->told_of_symlink, given,
                  "is written through a symlink; those are followed only inside the image");
    const struct tree_entry *old = tree_entry(folder, name);
    struct node *node = make_node(unpacker, entry, old ? old->node : NULL);
    return node ? tree_link(tree, folder, name, node, unpacker->err) : -1;
}

static int open_readers(struct unpacker *unpacker)
{
    struct archive *decompressor = unpacker->decompressor, *tar = unpacker->tar;
    struct archive_entry *entry;
    archive_read_support_filter_gzip(decompressor);
    archive_read_support_filter_zstd(decompressor);
    archive_read_support_filter_xz(decompressor);
    archive_read_support_filter_bzip2(decompressor);
    archive_read_support_format_raw(decompressor);
    archive_read_support_format_empty(decompressor);
    archive_read_support_format_tar(tar);
    if (archive_read_open(decompressor, unpacker, NULL, give_packed, NULL) < 0)
        return fail_archive(unpacker, decompressor);
    int status = archive_read_next_header(decompressor, &entry);
    if (status == ARCHIVE_EOF)
        return unpacker->layer->has_whiteouts ? 0 : fail(unpacker->err, "it is empty");
    if (status < 0)
        return fail_archive(unpacker, decompressor);
    return archive_read_open(tar, unpacker, NULL, give_expanded, NULL) < 0
               ? fail_archive(unpacker, tar)
               : 1;
}

static int unpack(struct unpacker *unpacker)
{
    struct archive *tar = unpacker->tar;
    struct archive_entry *entry;
    int status = open_readers(unpacker);
    if (status <= 0)
        return status;
    while ((status = archive_read_next_header(tar, &entry)) != ARCHIVE_EOF) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_archive(unpacker, tar);
        const char *path = archive_entry_pathname(entry);
        if (apply_entry(unpacker, entry, path ? path : "") < 0)
            return fail_within(unpacker->err, "entry %.200s", path ? path : "");
    }
    /* With no digest to check, only the end mark shows that a stream was not cut between entries.
     */
    if (!unpacker->layer->has_whiteouts &&
        archive_filter_bytes(tar, 0) - archive_read_header_position(tar) < TAR_BLOCK)
        return fail(unpacker->err, "not a whole tar archive (it stops without its end mark)");
    const void *rest;
    la_ssize_t size;
    while ((size = give_expanded(tar, unpacker, &rest)) > 0)
        continue;
    return size < 0 || unpacker->failed ? -1 : 0;
}

int layer_apply(struct tree *tree, struct spool *spool, const struct layer *layer,
                struct error *err)
{
    AUTO_FREE struct unpacker *unpacker = calloc(1, sizeof *unpacker);
    if (!unpacker)
        return fail_memory(err);
    struct stat status;
    if (layer->blob)
        unpacker->total = layer->blob->size;
    else if (fstat(layer->fd, &status) == 0 && S_ISREG(status.st_mode))
        unpacker->total = (uint64_t)status.st_size;
    unpacker->tree = tree;
    unpacker->spool = spool;
    unpacker->layer = layer;
    unpacker->err = err;
    unpacker->decompressor = archive_read_new();
    unpacker->tar = archive_read_new();
    sha256_init(&unpacker->hash);
    tree->layer++;
    int result = unpacker->decompressor && unpacker->tar ? unpack(unpacker) : fail_memory(err);
    archive_read_free(unpacker->tar);
    archive_read_free(unpacker->decompressor);
    if (layer->digest)
        *layer->digest = digest_finish(&unpacker->hash);
    return result;
}
