/* Operations on names and attributes. */
#include "fuse/request.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "guest_protocol.h"

/* The guest is told whenever its caches go wrong. */
#define CACHE_SECONDS (365 * 24 * 3600)
/* Programs size their buffers by this. Each write is a request, so it is well above a page. */
#define PREFERRED_TRANSFER (64 * 1024)

static struct fuse_attr describe(struct stage *stage, struct node *node)
{
    const struct stage_attributes *own = stage_attributes(stage, node);
    return (struct fuse_attr){
        .ino = own->inode,
        .size = own->size,
        .blocks = own->bytes_used / S_BLKSIZE,
        .atime = (uint64_t)own->accessed.tv_sec,
        .mtime = (uint64_t)own->modified.tv_sec,
        .ctime = (uint64_t)own->changed.tv_sec,
        .atimensec = (uint32_t)own->accessed.tv_nsec,
        .mtimensec = (uint32_t)own->modified.tv_nsec,
        .ctimensec = (uint32_t)own->changed.tv_nsec,
        .mode = own->mode,
        .nlink = own->links,
        .uid = own->user,
        .gid = own->group,
        .rdev = own->device,
        .blksize = PREFERRED_TRANSFER,
    };
}

/* The guest holds each node that it is given, until it forgets it. NULL says "no such name". */
static struct fuse_entry_out give(const struct share *share, struct node *node)
{
    struct fuse_entry_out out = {.entry_valid = CACHE_SECONDS, .attr_valid = CACHE_SECONDS};
    if (node) {
        out.nodeid = share->id_bits | stage_hold(node);
        out.attr = describe(share->stage, node);
    }
    return out;
}

static ssize_t answer_entry(struct request *request, struct node *node)
{
    struct fuse_entry_out out = give(request->share, node);
    return fuse_answer(request, &out, sizeof out);
}

static struct stage_place place_of(const struct request *request)
{
    return (struct stage_place){request->node, request->texts[0]};
}

static ssize_t enter_share(struct request *request)
{
    uint64_t number;
    if (text_parse_count(request->texts[0], 0, FUSE_SHARES_MAX, &number, &(struct error){0}) < 0 ||
        !(request->share = fuse_share_of(request->server, (number + 1) << FUSE_SHARE_SHIFT)))
        return -ENOENT;
    return answer_entry(request, stage_node(request->share->stage, STAGE_TOP));
}

ssize_t fuse_lookup(struct request *request)
{
    if (!request->node)
        return enter_share(request);
    struct node *node = NULL;
    int result = stage_lookup(request->stage, place_of(request), &node);
    return result < 0 && result != -ENOENT ? result : answer_entry(request, node);
}

ssize_t fuse_forget(struct request *request)
{
    const struct fuse_forget_in *in = request->in;
    stage_release(request->stage, request->node, in->nlookup);
    return 0;
}

ssize_t fuse_batch_forget(struct request *request)
{
    const struct fuse_batch_forget_in *in = request->in;
    const struct fuse_forget_one *items = (const void *)request->rest;
    for (size_t i = 0; i < min_u64(in->count, request->rest_size / sizeof *items); i++) {
        const struct share *share = fuse_share_of(request->server, items[i].nodeid);
        struct node *node =
            share ? stage_node(share->stage, items[i].nodeid & FUSE_OWN_BITS) : NULL;
        if (node)
            stage_release(share->stage, node, items[i].nlookup);
    }
    return 0;
}

ssize_t fuse_getattr(struct request *request)
{
    static const struct fuse_attr hall = {.ino = FUSE_ROOT_ID, .mode = S_IFDIR | 0711, .nlink = 1};
    struct fuse_attr_out out = {
        CACHE_SECONDS, .attr = request->node ? describe(request->stage, request->node) : hall};
    return fuse_answer(request, &out, sizeof out);
}

static struct timespec time_of(uint64_t seconds, uint32_t nanoseconds, bool now)
{
    return (struct timespec){(time_t)seconds, now ? UTIME_NOW : (long)(nanoseconds % SECOND)};
}

ssize_t fuse_setattr(struct request *request)
{
    static const unsigned fields[][2] = {
        {FATTR_MODE, STAGE_SET_MODE},      {FATTR_UID, STAGE_SET_USER},
        {FATTR_GID, STAGE_SET_GROUP},      {FATTR_SIZE, STAGE_SET_SIZE},
        {FATTR_ATIME, STAGE_SET_ACCESSED}, {FATTR_MTIME, STAGE_SET_MODIFIED},
    };
    const struct fuse_setattr_in *in = request->in;
    /* Linux sends its own time with this flag. An emulated guest's clock drifts from the host's. */
    if (in->valid & FATTR_MTIME_NOW)
        fuse_set_clock(request->server, time_of(in->mtime, in->mtimensec, false), false);
    unsigned which = 0;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        which |= in->valid & fields[i][0] ? fields[i][1] : 0;
    struct stage_attributes to = {
        .size = in->size,
        .accessed = time_of(in->atime, in->atimensec, in->valid & FATTR_ATIME_NOW),
        .modified = time_of(in->mtime, in->mtimensec, in->valid & FATTR_MTIME_NOW),
        .mode = in->mode,
        .user = in->uid,
        .group = in->gid,
    };
    int result = stage_set_attributes(request->stage, request->node, which, &to);
    if (result == 0 && (in->valid & FATTR_KILL_SUIDGID))
        result = stage_drop_privileges(request->stage, request->node);
    return result < 0 ? result : fuse_getattr(request);
}

static ssize_t make(struct request *request, uint32_t mode, uint32_t device)
{
    struct stage_new what = {mode, request->header.uid, request->header.gid, device,
                             request->texts[1]};
    struct node *node;
    int result = stage_make(request->stage, place_of(request), &what, &node);
    return result < 0 ? result : answer_entry(request, node);
}

ssize_t fuse_mknod(struct request *request)
{
    const struct fuse_mknod_in *in = request->in;
    struct node *found;
    if (S_ISREG(in->mode) && in->rdev == GUEST_FS_UNLESS_FOUND &&
        stage_lookup(request->stage, place_of(request), &found) != -ENOENT)
        return -EEXIST;
    return S_ISDIR(in->mode) ? -EINVAL : make(request, in->mode, in->rdev);
}

ssize_t fuse_mkdir(struct request *request)
{
    const struct fuse_mkdir_in *in = request->in;
    return make(request, S_IFDIR | (in->mode & ALLPERMS), 0);
}

ssize_t fuse_symlink(struct request *request)
{
    return make(request, S_IFLNK | ACCESSPERMS, 0);
}

ssize_t fuse_tmpfile(struct request *request)
{
    const struct fuse_create_in *in = request->in;
    struct fuse_open_out opened = {.open_flags = FOPEN_KEEP_CACHE};
    ssize_t size = make(request, S_IFREG | (in->mode & ALLPERMS), 0);
    if (size < 0)
        return size;
    memcpy((char *)request->out + size, &opened, sizeof opened);
    return size + (ssize_t)sizeof opened;
}

/* For the second node of a request, which must be in the same share. */
static int find_other(const struct request *request, uint64_t id, struct node **out)
{
    const struct share *share = fuse_share_of(request->server, id);
    if (share && share != request->share)
        return -EXDEV;
    return share && (*out = stage_node(request->stage, id & FUSE_OWN_BITS)) ? 0 : -ESTALE;
}

ssize_t fuse_link(struct request *request)
{
    const struct fuse_link_in *in = request->in;
    struct node *node;
    int result = find_other(request, in->oldnodeid, &node);
    if (result == 0)
        result = stage_link(request->stage, place_of(request), node);
    return result < 0 ? result : answer_entry(request, node);
}

ssize_t fuse_remove(struct request *request)
{
    return stage_remove(request->stage, place_of(request), request->header.opcode == FUSE_RMDIR);
}

static ssize_t rename_into(struct request *request, uint64_t folder, unsigned flags)
{
    struct stage_place to = {NULL, request->texts[1]};
    int result = find_other(request, folder, &to.folder);
    return result < 0 ? result : stage_rename(request->stage, place_of(request), to, flags);
}

ssize_t fuse_rename(struct request *request)
{
    const struct fuse_rename_in *in = request->in;
    return rename_into(request, in->newdir, 0);
}

ssize_t fuse_rename2(struct request *request)
{
    const struct fuse_rename2_in *in = request->in;
    return rename_into(request, in->newdir, in->flags);
}

struct listing {
    struct request *request;
    size_t size, capacity;
};

static bool add_name(void *context, const char *name, struct node *node, uint64_t position)
{
    struct listing *listing = context;
    struct stage *stage = listing->request->stage;
    size_t length = strlen(name);
    size_t entry_size =
        listing->request->header.opcode == FUSE_READDIRPLUS ? sizeof(struct fuse_entry_out) : 0;
    size_t size = entry_size + FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + length);
    if (size > listing->capacity - listing->size)
        return false;
    char *at = memset((char *)listing->request->out + listing->size, 0, size);
    listing->size += size;
    /* Linux takes no hold through these two. */
    if (entry_size && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        *(struct fuse_entry_out *)(void *)at = give(listing->request->share, node);
    const struct stage_attributes *own = stage_attributes(stage, node);
    struct fuse_dirent head = {own->inode, position, (uint32_t)length, IFTODT(own->mode)};
    memcpy(mempcpy(at + entry_size, &head, FUSE_NAME_OFFSET), name, head.namelen);
    return true;
}

ssize_t fuse_readdir(struct request *request)
{
    const struct fuse_read_in *in = request->in;
    struct listing listing = {request, 0,
                              min_u64(in->size, min_u64(request->room, FUSE_ARGUMENTS_MAX))};
    int result = stage_list(request->stage, request->node, in->offset, add_name, &listing);
    return result < 0 && listing.size == 0 ? result : (ssize_t)listing.size;
}
