/* Operations on what files hold. Data moves straight between guest memory and the host's files. */
#include "fuse/request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "guest_protocol.h"

#define BLOCK_BYTES 4096
/* On the top folder, and not listed: what a job costs on the mount can be measured from inside. */
#define REQUESTS_XATTR "user.scant.requests"

ssize_t fuse_read(struct request *request)
{
    const struct fuse_read_in *in = request->in;
    int count =
        fuse_slice(request->reply, sizeof(struct fuse_out_header), in->size, request->parts);
    if (count < 0 || in->size > FUSE_TRANSFER_MAX)
        return -EINVAL;
    return stage_read(request->stage, request->node, request->parts, count, in->offset);
}

ssize_t fuse_write(struct request *request)
{
    const struct fuse_write_in *in = request->in;
    int count =
        fuse_slice(request->source, sizeof request->header + sizeof *in, in->size, request->parts);
    if (count < 0 || in->size > FUSE_TRANSFER_MAX)
        return -EINVAL;
    if (in->write_flags & FUSE_WRITE_KILL_SUIDGID)
        stage_drop_privileges(request->stage, request->node);
    ssize_t put = stage_write(request->stage, request->node, request->parts, count, in->offset);
    struct fuse_write_out out = {.size = (uint32_t)put};
    return put < 0 ? put : fuse_answer(request, &out, sizeof out);
}

ssize_t fuse_readlink(struct request *request)
{
    int result = stage_read_link(request->stage, request->node, request->out);
    return result < 0 ? result : (ssize_t)strlen(request->out);
}

ssize_t fuse_fallocate(struct request *request)
{
    const struct fuse_fallocate_in *in = request->in;
    /* This request has no flag for it, so the caller's user stands in for CAP_FSETID. */
    if (request->header.uid != 0)
        stage_drop_privileges(request->stage, request->node);
    return stage_allocate(request->stage, request->node, (int)in->mode, in->offset, in->length);
}

ssize_t fuse_lseek(struct request *request)
{
    const struct fuse_lseek_in *in = request->in;
    off_t found = stage_seek(request->stage, request->node, in->offset, (int)in->whence);
    struct fuse_lseek_out out = {(uint64_t)found};
    return found < 0 ? found : fuse_answer(request, &out, sizeof out);
}

ssize_t fuse_sync(struct request *request)
{
    return stage_persist(request->stage, request->node);
}

/* init sends one after each command, so it does not wait for the host's disk. */
ssize_t fuse_sync_all(struct request *request)
{
    return fuse_flush(request->server);
}

ssize_t fuse_statfs(struct request *request)
{
    struct stage_usage usage = stage_usage(request->stage);
    uint64_t spare = (usage.bytes_max - min_u64(usage.bytes, usage.bytes_max)) / BLOCK_BYTES;
    struct fuse_statfs_out out = {{
        .blocks = usage.bytes_max / BLOCK_BYTES,
        .bfree = spare,
        .bavail = spare,
        .files = usage.files_max,
        .ffree = usage.files_max - min_u64(usage.files, usage.files_max),
        .bsize = BLOCK_BYTES,
        .namelen = NAME_MAX,
        .frsize = BLOCK_BYTES,
    }};
    return fuse_answer(request, &out, sizeof out);
}

/* The mount's own attributes are on the top of the first share, and on the hall. */
static bool is_own(const struct request *request, const char *name)
{
    return (request->header.nodeid & FUSE_OWN_BITS) == STAGE_TOP &&
           request->share == fuse_first_share(request->server) &&
           strcmp(request->texts[0], name) == 0;
}

ssize_t fuse_setxattr(struct request *request)
{
    const struct fuse_setxattr_in *in = request->in;
    if (in->size > request->rest_size)
        return -EINVAL;
    uint64_t time;
    if (is_own(request, GUEST_FS_CLOCK_XATTR) && in->size == sizeof time) {
        memcpy(&time, request->rest, sizeof time);
        fuse_set_clock(request->server, clock_timespec(time), true);
        return 0;
    }
    if (!request->node)
        return -EPERM;
    return stage_set_xattr(request->stage, request->node, request->texts[0], request->rest,
                           in->size, in->flags);
}

/* For `size` bytes that are in `out` already. A caller that offers no room wants only the size. */
static ssize_t answer_xattr(struct request *request, size_t size)
{
    const struct fuse_getxattr_in *in = request->in;
    struct fuse_getxattr_out out = {.size = (uint32_t)size};
    if (in->size == 0)
        return fuse_answer(request, &out, sizeof out);
    return size > in->size ? -ERANGE : (ssize_t)size;
}

ssize_t fuse_getxattr(struct request *request)
{
    if (is_own(request, REQUESTS_XATTR))
        return answer_xattr(request, (size_t)snprintf(request->out, FUSE_ARGUMENTS_MAX,
                                                      "%020" PRIu64, request->number));
    if (is_own(request, GUEST_FS_WANTED_XATTR)) {
        int result = stage_wanted_folder(request->stage, request->out);
        return result < 0 ? result : answer_xattr(request, strlen(request->out));
    }
    const struct fuse_getxattr_in *in = request->in;
    if (is_own(request, GUEST_FS_CHANGES_XATTR))
        return in->size < GUEST_FS_CHANGES_MAX
                   ? -ERANGE
                   : (ssize_t)fuse_take_changes(request->server, request->out);
    const void *value;
    ssize_t size =
        request->node ? stage_get_xattr(request->node, request->texts[0], &value) : -ENODATA;
    if (size < 0)
        return size;
    memcpy(request->out, value, (size_t)size);
    return answer_xattr(request, (size_t)size);
}

ssize_t fuse_listxattr(struct request *request)
{
    return answer_xattr(request, stage_list_xattrs(request->node, request->out));
}

ssize_t fuse_removexattr(struct request *request)
{
    return stage_remove_xattr(request->stage, request->node, request->texts[0]);
}
