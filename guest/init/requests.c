#include "requests.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "builtin.h"
#include "channel.h"
#include "containers.h"
#include "doors.h"
#include "events.h"
#include "exec.h"
#include "shares.h"
#include "system.h"
#include "watch.h"
#include "watch_calls.h"

#define READ_STEP 65536

static struct loop *requests_loop;
static struct watch channel, listener;
static struct buffer inbox;

/* A folder that is there already keeps its owner and mode. */
static int make_node(const struct guest_file *file, char *path, const char *content, size_t size,
                     struct error *err)
{
    AUTO_FREE char *target = strndup(content, size);
    if (builtin_make_parents(path, file->owner, err) < 0)
        return -1;
    int made = S_ISDIR(file->mode) ? mkdir(path, (file->mode & ACCESSPERMS) | S_IRWXU) : -1;
    if (S_ISDIR(file->mode) && made < 0 && errno == EEXIST)
        return 0;
    if (S_ISLNK(file->mode) && target && (unlink(path) == 0 || errno == ENOENT))
        made = symlink(target, path);
    if (made < 0 || lchown(path, file->owner, file->owner) < 0)
        return fail_errno(err, "make %s", path);
    return 0;
}

static int write_file(char *body, size_t size, struct error *err)
{
    struct guest_file file;
    char *path = body + sizeof file;
    char *end = size > sizeof file ? memchr(path, '\0', size - sizeof file) : NULL;
    if (!end)
        return fail(err, "a file came without a name");
    memcpy(&file, body, sizeof file);
    size -= (size_t)(end + 1 - body);
    if ((file.flags & GUEST_FILE_IF_MISSING) &&
        faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if ((file.flags & GUEST_FILE_IF_PRESENT) && access(path, F_OK) < 0)
        return 0;
    if (S_ISDIR(file.mode) || S_ISLNK(file.mode))
        return make_node(&file, path, end + 1, size, err);
    file.mode &= ALLPERMS;
    return system_write_file(&file, path, end + 1, size, err);
}

static int handle_frame(const struct guest_frame *frame, char *body, struct error *err)
{
    union {
        struct guest_setup setup;
        struct guest_window window;
        uint32_t signal_number;
        uint64_t time;
    } fixed = {0};
    memcpy(&fixed, body, min_u64(frame->size, sizeof fixed));
    switch (frame->type) {
    case GUEST_SETUP:
        events_restart(fixed.setup.programs);
        return system_setup(&fixed.setup, body + sizeof fixed.setup,
                            frame->size - sizeof fixed.setup, err);
    case GUEST_CLOCK:
        return system_set_clock(fixed.time, err);
    case GUEST_FILE:
        return write_file(body, frame->size, err);
    case GUEST_DOORS:
        return doors_setup(requests_loop, body, frame->size, calls_note_lookup, err);
    case GUEST_CONTAINERS:
        return containers_setup(requests_loop, body, frame->size, err);
    case GUEST_WATCH:
        return watch_start(requests_loop, body, frame->size, exec_tick, err);
    case GUEST_EXEC:
        return exec_start(frame->id, body, frame->size, err);
    case GUEST_RESIZE:
        exec_resize(frame->id, &fixed.window);
        return 0;
    case GUEST_SIGNAL:
        exec_signal(frame->id, (int)fixed.signal_number);
        return 0;
    case GUEST_CANCEL:
        exec_cancel(frame->id);
        return 0;
    case GUEST_SYNC:
        shares_sync();
        if (frame->size > 0)
            sync();
        channel_send(GUEST_SYNCED, frame->id, "", 0);
        return 0;
    default:
        return fail(err, "the host sent a frame of the unknown type %u", frame->type);
    }
}

static int read_frames(struct error *err)
{
    char *room = buffer_reserve(&inbox, READ_STEP);
    ssize_t got = room ? recv(channel.fd, room, READ_STEP, MSG_DONTWAIT) : -1;
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (!room)
        return fail_memory(err);
    if (got <= 0)
        return loop_watch(requests_loop, &channel, 0);
    buffer_resize(&inbox, inbox.size + (size_t)got);
    struct guest_frame frame;
    while (inbox.size >= sizeof frame) {
        memcpy(&frame, inbox.data, sizeof frame);
        if (inbox.size - sizeof frame < frame.size)
            break;
        if (handle_frame(&frame, inbox.data + sizeof frame, err) < 0)
            return -1;
        buffer_drop_front(&inbox, sizeof frame + frame.size);
    }
    return 0;
}

static void on_frames(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    struct error err;
    if (read_frames(&err) < 0)
        channel_give_up(&err);
}

/* Takes the connection. */
static int resume(int connection, struct error *err)
{
    struct guest_setup setup;
    loop_drop(requests_loop, &channel);
    buffer_free(&inbox);
    channel_replace(channel.fd = connection);
    if (read_full(connection, &setup, sizeof setup) != sizeof setup)
        return 0;
    exec_orphan_all();
    doors_close_all();
    events_restart(setup.programs);
    if (system_renew(&setup, err) < 0)
        return -1;
    channel_send(GUEST_RESUMED, 0, "", 0);
    return loop_watch(requests_loop, &channel, EPOLLIN) < 0 ? fail_errno(err, "watch the channel")
                                                            : 0;
}

static void on_stream_named(struct watch *watch, uint32_t events)
{
    (void)events;
    struct guest_stream stream;
    loop_watch(requests_loop, watch, 0);
    AUTO_CLOSE int fd = watch->fd;
    free(watch);
    struct error err;
    if (read_full(fd, &stream, sizeof stream) != sizeof stream)
        return;
    if (stream.fd <= STDERR_FILENO)
        exec_attach(stream.id, (int)stream.fd, take_fd(&fd));
    else if (stream.fd == GUEST_STREAM_CHANNEL && resume(take_fd(&fd), &err) < 0)
        channel_give_up(&err);
}

/* The kernel has no vsock loopback, so only the host can connect here. */
static void on_stream(struct watch *watch, uint32_t events)
{
    (void)events;
    for (int fd; (fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct watch *pending = malloc(sizeof *pending);
        if (pending)
            *pending = (struct watch){fd, on_stream_named};
        if (!pending || loop_watch(requests_loop, pending, EPOLLIN) < 0) {
            close(fd);
            free(pending);
        }
    }
}

int requests_open(struct loop *loop, struct error *err)
{
    requests_loop = loop;
    listener = (struct watch){channel_listen(GUEST_CHANNEL_PORT), on_stream};
    if (listener.fd < 0 || loop_watch(loop, &listener, EPOLLIN) < 0)
        return fail_errno(err, "listen for the command's streams");
    channel = (struct watch){channel_open(err), on_frames};
    if (channel.fd < 0)
        return -1;
    if (loop_watch(loop, &channel, EPOLLIN) < 0)
        return fail_errno(err, "listen to the supervisor");
    return 0;
}
