#include "requests.h"

#include <sys/stat.h>
#include <unistd.h>

#include "fuse/request.h"
#include "guest_protocol.h"
#include "tree.h"

#define REQUESTS 1
#define DATA_MAX (72 * KIB)
#define NODES_MAX 48
#define HOST_TOUCHES 63 /* in place of an opcode */
#define PATIENCE_SECONDS 120

/* A request's `unique` says whether it may wait for good, as the one for a wanted folder does. */
enum {
    ANSWERED = 7,
    MAY_WAIT
};

/* Each letter is a field, and says how the input gives it: a number of 32 (w) or 64 bits (q), a
 * node (i), a mode (m), a name (n), 32 zero bits (0), a size (s), and that much data (d). */
static const char *const layouts[] = {
    [FUSE_LOOKUP] = "n",
    [FUSE_FORGET] = "q",
    [FUSE_SETATTR] = "w000q00qq00ww0m0ww0",
    [FUSE_SYMLINK] = "nn",
    [FUSE_MKNOD] = "mw00n",
    [FUSE_MKDIR] = "m0n",
    [FUSE_UNLINK] = "n",
    [FUSE_RMDIR] = "n",
    [FUSE_RENAME] = "inn",
    [FUSE_LINK] = "in",
    [FUSE_READ] = "00qs00000",
    [FUSE_WRITE] = "00qsw0000d",
    [FUSE_SETXATTR] = "swnd",
    [FUSE_GETXATTR] = "s0n",
    [FUSE_LISTXATTR] = "s0",
    [FUSE_REMOVEXATTR] = "n",
    [FUSE_INIT] = "wwww",
    [FUSE_READDIR] = "00qs00000",
    [FUSE_BATCH_FORGET] = "w0iqiq",
    [FUSE_FALLOCATE] = "00qqw0",
    [FUSE_READDIRPLUS] = "00qs00000",
    [FUSE_RENAME2] = "iw0nn",
    [FUSE_LSEEK] = "00qw0",
    [OPCODE_TMPFILE] = "0m00",
};

static int top, watcher;
static size_t may_be_waiting;
static char filling[MIB];

int requests_setup(void)
{
    watcher = tree_watch_outside();
    top = tree_make();
    /* Large enough to be copied on a thread. */
    scratch_write(TREE_WORKSPACE "/big", memset(filling, 'x', sizeof filling), STAGE_SLOW_COPY);
    tree_watch_workspace(watcher);
    return top;
}

/* Returns the size that the request names, or 0. */
static size_t add_fields(struct buffer *request, const char *layout, struct input *in)
{
    size_t size = 0;
    for (; layout && *layout; layout++) {
        if (*layout == 'n' || *layout == 'd') {
            const char *text = *layout == 'n' ? tree_name(in) : filling;
            buffer_add(request, text, *layout == 'n' ? strlen(text) + 1 : size);
            continue;
        }
        uint64_t number = *layout == '0'   ? 0
                          : *layout == 'i' ? input_choice(in, NODES_MAX)
                          : *layout == 'm' ? tree_mode(in)
                                           : input_edgy(in);
        buffer_add(request, &number, *layout == 'q' || *layout == 'i' ? 8 : 4);
        if (*layout == 's')
            size = min_u64(number, DATA_MAX);
    }
    return size;
}

static void touch_host_file(void)
{
    char events[256];
    tree_require_untouched(watcher);
    require(utimensat(top, "f", (struct timespec[]){{0}, {random()}}, 0) == 0);
    require(read(watcher, events, sizeof events) > 0);
}

/* An opcode, a node, the fields, and a byte for where it is split. The top values of that byte also
 * spoil the request, by the number that follows. */
static void send_request(struct driver *driver, struct input *in)
{
    struct fuse_in_header header = {.opcode = input_choice(in, 64)};
    if (header.opcode == HOST_TOUCHES) {
        touch_host_file();
        return;
    }
    header.nodeid = input_choice(in, NODES_MAX);
    AUTO_BUFFER struct buffer request = {0};
    buffer_add(&request, &header, sizeof header);
    size_t room =
        256 +
        add_fields(&request, header.opcode < ARRAY_SIZE(layouts) ? layouts[header.opcode] : "", in);
    uint8_t cuts = (uint8_t)input_number(in, 1);
    uint64_t number = cuts >= 0xfb ? input_edgy(in) : 0;
    if (cuts == 0xfb) {
        buffer_resize(&request, sizeof header);
        struct input bytes = input_part(in, number);
        buffer_add(&request, bytes.data, bytes.size);
    }
    header.len = (uint32_t)(cuts == 0xfc ? number : request.size);
    header.nodeid = cuts == 0xfd ? number : header.nodeid;
    header.uid = cuts & 1;
    bool may_wait =
        header.opcode == FUSE_GETXATTR &&
        memmem(request.data, request.size, GUEST_FS_WANTED_XATTR, sizeof GUEST_FS_WANTED_XATTR);
    header.unique = may_wait ? MAY_WAIT : ANSWERED;
    memcpy(request.data, &header, sizeof header);
    if (cuts == 0xfe)
        buffer_resize(&request, min_u64(number, request.size));
    room = cuts == 0xff ? min_u64(number, DATA_MAX) : room;
    may_be_waiting += driver_offer(driver, REQUESTS, &request, room, cuts) && may_wait;
}

static void check_replies(struct driver *driver)
{
    AUTO_BUFFER struct buffer reply = {0};
    struct fuse_out_header header;
    while (driver_take(driver, REQUESTS, &reply)) {
        if (reply.size == 0)
            continue;
        require(reply.size >= sizeof header);
        memcpy(&header, reply.data, sizeof header);
        require(header.len == reply.size);
        require(header.unique == ANSWERED || (header.unique == MAY_WAIT && may_be_waiting-- > 0));
        require(header.error <= 0 && header.error > -512);
        require(header.error == 0 || header.len == sizeof header);
        require(!memmem(reply.data, reply.size, TREE_SECRET, strlen(TREE_SECRET)));
    }
}

/* Those that may wait are answered when the device is drained, and all others by themselves. */
static void await_replies(struct driver *driver)
{
    struct device *device = driver->device;
    for (int waited = 0; check_replies(driver), driver->queues[REQUESTS].out > may_be_waiting;) {
        waited += loop_step(&device->loop, 1000) == 0;
        require(!device->broken && waited < PATIENCE_SECONDS);
    }
    driver_settle(device);
    device->type->drain(device);
    check_replies(driver);
    require(driver->queues[REQUESTS].out == 0);
    may_be_waiting = 0;
}

void requests_play(struct driver *driver, struct input *in, bool in_bunches)
{
    while (in->size > 0) {
        send_request(driver, in);
        if (in_bunches && in->size % 4)
            continue;
        driver_settle(driver->device);
        check_replies(driver);
    }
    await_replies(driver);
}

void requests_check_tree(void)
{
    tree_require_untouched(watcher);
}
