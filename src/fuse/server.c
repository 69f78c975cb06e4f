/* The one way in: copy a request, check it against the table of operations, and send the reply. */
#include "fuse/request.h"

#include <errno.h>
#include <string.h>

#include "guest_protocol.h"
#include "stage/host.h"

#define PROTOCOL_MINOR_LEAST 31
#define PROTOCOL_MINOR 37
#define BACKGROUND_REQUESTS_MAX 64
#define PAGE_BYTES 4096
#define SETXATTR_IN_SIZE 8 /* without FUSE_SETXATTR_EXT */

/* There is no FUSE_WRITEBACK_CACHE. With it a write to a full stage would succeed and be dropped
 * later, and a run that is killed would lose what it had written. Locks are left to the guest. */
#define WANTED_FEATURES                                                                            \
    (FUSE_ASYNC_READ | FUSE_BIG_WRITES | FUSE_DO_READDIRPLUS | FUSE_ASYNC_DIO |                    \
     FUSE_PARALLEL_DIROPS | FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS | FUSE_NO_OPEN_SUPPORT |          \
     FUSE_NO_OPENDIR_SUPPORT | FUSE_HANDLE_KILLPRIV_V2 | GUEST_FS_INIT_FLAG)

static ssize_t fuse_init(struct request *request)
{
    const struct fuse_init_in *in = request->in;
    if (in->major != FUSE_KERNEL_VERSION || in->minor < PROTOCOL_MINOR_LEAST)
        return -EPROTO;
    struct fuse_init_out out = {
        .major = FUSE_KERNEL_VERSION,
        .minor = (uint32_t)min_u64(in->minor, PROTOCOL_MINOR),
        .max_readahead = in->max_readahead,
        .flags = in->flags & WANTED_FEATURES,
        .max_background = BACKGROUND_REQUESTS_MAX,
        .congestion_threshold = BACKGROUND_REQUESTS_MAX * 3 / 4,
        .max_write = FUSE_TRANSFER_MAX,
        .time_gran = 1,
        .max_pages = FUSE_TRANSFER_MAX / PAGE_BYTES,
    };
    return fuse_answer(request, &out, sizeof out);
}

static ssize_t fuse_agree(struct request *request)
{
    (void)request;
    return 0;
}

enum {
    NO_NODE = 1,
    NO_REPLY = 2,
    HAS_DATA = 4,    /* what follows the fixed part stays where it is */
    FILLS_REPLY = 8, /* writes to the reply itself, not to `out` */
    IN_HALL = 16,
};

#define IN(name) sizeof(struct fuse_##name##_in)

/* What is not here gets ENOSYS, which Linux remembers. For OPEN, OPENDIR and FLUSH that means that
 * it stops asking, so opening and closing a file cost no request. In place of CREATE it sends
 * MKNOD, which needs no RELEASE. */
static const struct operation {
    fuse_operation *run;
    size_t in_size;
    const char *texts; /* for each string: 'n' for a name in a folder, 't' for other text */
    unsigned flags;
} operations[] = {
    [FUSE_INIT] = {fuse_init, offsetof(struct fuse_init_in, flags) + 4, "", NO_NODE},
    [FUSE_DESTROY] = {fuse_sync_all, 0, "", NO_NODE},
    [FUSE_LOOKUP] = {fuse_lookup, 0, "n", IN_HALL},
    [FUSE_FORGET] = {fuse_forget, IN(forget), "", NO_REPLY},
    [FUSE_BATCH_FORGET] = {fuse_batch_forget, IN(batch_forget), "", NO_NODE | NO_REPLY},
    [FUSE_GETATTR] = {fuse_getattr, 0, "", IN_HALL},
    [FUSE_SETATTR] = {fuse_setattr, IN(setattr), ""},
    [FUSE_MKNOD] = {fuse_mknod, IN(mknod), "n"},
    [FUSE_MKDIR] = {fuse_mkdir, IN(mkdir), "n"},
    [FUSE_SYMLINK] = {fuse_symlink, 0, "nt"},
    [OPCODE_TMPFILE] = {fuse_tmpfile, IN(create), ""},
    [FUSE_LINK] = {fuse_link, IN(link), "n"},
    [FUSE_UNLINK] = {fuse_remove, 0, "n"},
    [FUSE_RMDIR] = {fuse_remove, 0, "n"},
    [FUSE_RENAME] = {fuse_rename, IN(rename), "nn"},
    [FUSE_RENAME2] = {fuse_rename2, IN(rename2), "nn"},
    [FUSE_READDIR] = {fuse_readdir, IN(read), ""},
    [FUSE_READDIRPLUS] = {fuse_readdir, IN(read), ""},
    [FUSE_READ] = {fuse_read, IN(read), "", FILLS_REPLY},
    [FUSE_WRITE] = {fuse_write, IN(write), "", HAS_DATA},
    [FUSE_READLINK] = {fuse_readlink, 0, ""},
    [FUSE_FALLOCATE] = {fuse_fallocate, IN(fallocate), ""},
    [FUSE_LSEEK] = {fuse_lseek, IN(lseek), ""},
    [FUSE_RELEASE] = {fuse_agree, 0, "", NO_NODE},
    [FUSE_FSYNC] = {fuse_sync, 0, ""},
    [FUSE_FSYNCDIR] = {fuse_sync, 0, ""},
    [OPCODE_SYNCFS] = {fuse_sync_all, 0, "", NO_NODE},
    [FUSE_STATFS] = {fuse_statfs, 0, "", NO_NODE},
    [FUSE_SETXATTR] = {fuse_setxattr, SETXATTR_IN_SIZE, "t", IN_HALL},
    [FUSE_GETXATTR] = {fuse_getxattr, IN(getxattr), "t", IN_HALL},
    [FUSE_LISTXATTR] = {fuse_listxattr, IN(getxattr), ""},
    [FUSE_REMOVEXATTR] = {fuse_removexattr, 0, "t"},
};

int fuse_slice(struct fuse_buffers buffers, size_t skip, size_t size, struct iovec *parts)
{
    int count = 0;
    for (size_t i = 0; i < buffers.count && size > 0 && count < FUSE_PARTS_MAX; i++) {
        struct iovec part = buffers.parts[i];
        size_t skipped = min_u64(skip, part.iov_len), taken = min_u64(size, part.iov_len - skipped);
        skip -= skipped;
        size -= taken;
        if (taken == 0)
            continue;
        char *start = (char *)part.iov_base + skipped;
        struct iovec *last = count ? &parts[count - 1] : NULL;
        if (last && (char *)last->iov_base + last->iov_len == start)
            last->iov_len += taken;
        else
            parts[count++] = (struct iovec){start, taken};
    }
    return size > 0 ? -1 : count;
}

static bool copy_in(struct request *request, size_t skip, void *to, size_t size)
{
    int count = fuse_slice(request->source, skip, size, request->parts);
    for (int i = 0; i < count; i++)
        to = mempcpy(to, request->parts[i].iov_base, request->parts[i].iov_len);
    return count >= 0;
}

static bool copy_out(struct request *request, size_t skip, const void *from, size_t size)
{
    int count = fuse_slice(request->reply, skip, size, request->parts);
    for (int i = 0; i < count; i++) {
        memcpy(request->parts[i].iov_base, from, request->parts[i].iov_len);
        from = (const char *)from + request->parts[i].iov_len;
    }
    return count >= 0;
}

ssize_t fuse_answer(struct request *request, const void *data, size_t size)
{
    memcpy(request->out, data, size);
    return (ssize_t)size;
}

static int take_texts(struct request *request, const char *kinds)
{
    for (size_t i = 0; kinds[i]; i++) {
        size_t size = strnlen(request->rest, request->rest_size);
        if (size == request->rest_size)
            return -EINVAL;
        if (size > (kinds[i] == 'n' ? NAME_MAX : PATH_MAX - 1))
            return -ENAMETOOLONG;
        if (kinds[i] == 'n' && !host_name_is_valid(request->rest, size))
            return -EINVAL;
        request->texts[i] = request->rest;
        request->rest += size + 1;
        request->rest_size -= size + 1;
    }
    return 0;
}

static ssize_t perform(struct fuse_server *server, const struct operation *operation,
                       struct request *request)
{
    if (request->header.len < sizeof request->header + operation->in_size)
        return -EINVAL;
    size_t size = operation->flags & HAS_DATA ? operation->in_size
                                              : request->header.len - sizeof request->header;
    if (size > sizeof server->in || !copy_in(request, sizeof request->header, server->in, size))
        return -EINVAL;
    request->in = server->in;
    request->rest = (const char *)server->in + operation->in_size;
    request->rest_size = size - operation->in_size;
    int result = take_texts(request, operation->texts);
    if (result < 0)
        return result;
    uint64_t id = request->header.nodeid;
    if (fuse_share_of(server, id))
        request->node = stage_node(request->stage, id & FUSE_OWN_BITS);
    if (request->node || (operation->flags & NO_NODE))
        return operation->run(request);
    return id != FUSE_ROOT_ID           ? -ESTALE
           : operation->flags & IN_HALL ? operation->run(request)
                                        : -EPERM;
}

size_t fuse_server_try(struct fuse_server *server, struct fuse_buffers source,
                       struct fuse_buffers reply, uint64_t *ticket)
{
    if (ticket)
        *ticket = 0;
    struct request request = {.server = server,
                              .number = ++server->requests,
                              .out = server->out,
                              .source = source,
                              .reply = reply,
                              .parts = server->parts};
    if (!copy_in(&request, 0, &request.header, sizeof request.header))
        return 0;
    if (!(request.share = fuse_share_of(server, request.header.nodeid)))
        request.share = fuse_first_share(server);
    request.stage = request.share->stage;
    stage_allow_delay(request.stage, ticket);
    uint32_t opcode = request.header.opcode;
    const struct operation *operation = &operations[opcode < ARRAY_SIZE(operations) ? opcode : 0];
    if (operation->flags & NO_REPLY) {
        perform(server, operation, &request);
        return 0;
    }
    struct fuse_out_header header = {.len = sizeof header, .unique = request.header.unique};
    for (size_t i = 0; i < reply.count; i++)
        request.room += reply.parts[i].iov_len;
    if (request.room < sizeof header)
        return 0;
    request.room -= sizeof header;

    ssize_t result = operation->run ? perform(server, operation, &request) : -ENOSYS;
    if (ticket && *ticket) {
        *ticket |= request.share->id_bits;
        server->requests--;
        return 0;
    }
    if (result > 0 && !(operation->flags & FILLS_REPLY) &&
        !copy_out(&request, sizeof header, request.out, (size_t)result))
        result = -EINVAL;
    if (result < 0)
        header.error = (int32_t)result;
    else
        header.len += (uint32_t)result;
    return copy_out(&request, 0, &header, sizeof header) ? header.len : 0;
}
