#include "supervisor/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"

#define READ_STEP 16384

/* With no reason, the channel has merely closed: the VM is dying, and its death says why. */
static void shut(struct channel *channel, const char *why)
{
    loop_drop(channel->loop, &channel->socket);
    if (why)
        channel->handlers->broken(channel, why);
}

void channel_flush(struct channel *channel)
{
    struct buffer *outbox = &channel->outbox;
    if (channel->socket.fd < 0)
        return;
    if (outbox->failed) {
        shut(channel, "the guest does not take what is sent to it");
        return;
    }
    ssize_t put = 1;
    while (channel->sent < outbox->size && put > 0) {
        put = send(channel->socket.fd, outbox->data + channel->sent, outbox->size - channel->sent,
                   MSG_DONTWAIT | MSG_NOSIGNAL);
        channel->sent += put > 0 ? (size_t)put : 0;
    }
    /* A guest that has stopped reading may still have something to say. */
    bool waits = put < 0 && errno == EAGAIN;
    if (!waits) {
        buffer_free(outbox);
        channel->sent = 0;
    }
    if (loop_watch(channel->loop, &channel->socket, EPOLLIN | (waits ? EPOLLOUT : 0)) < 0)
        shut(channel, "init's channel cannot be watched");
}

void channel_send(struct channel *channel, uint32_t type, uint32_t id, const void *body,
                  size_t size)
{
    struct guest_frame frame = {type, id, (uint32_t)size};
    channel->outbox.failed |= size > GUEST_FRAME_MAX || channel->outbox.size > CHANNEL_BACKLOG_MAX;
    buffer_add(&channel->outbox, &frame, sizeof frame);
    buffer_add(&channel->outbox, body, size);
}

static void handle_frames(struct channel *channel)
{
    struct buffer *inbox = &channel->inbox;
    struct guest_frame frame;
    size_t at = 0;
    while (channel->socket.fd >= 0 && inbox->size - at >= sizeof frame) {
        memcpy(&frame, inbox->data + at, sizeof frame);
        if (frame.size > GUEST_REPLY_MAX)
            shut(channel, "the guest sent an oversized frame on init's channel");
        if (frame.size > GUEST_REPLY_MAX || inbox->size - at - sizeof frame < frame.size)
            break;
        char *body = inbox->data + at + sizeof frame, next = body[frame.size];
        body[frame.size] = '\0';
        channel->handlers->frame(channel, &frame, body);
        body[frame.size] = next;
        at += sizeof frame + frame.size;
    }
    buffer_drop_front(inbox, at);
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct channel *channel = CONTAINER_OF(watch, struct channel, socket);
    if (events & ~(uint32_t)EPOLLOUT) {
        char *room = buffer_reserve(&channel->inbox, READ_STEP);
        ssize_t got = room ? recv(watch->fd, room, READ_STEP, MSG_DONTWAIT) : 0;
        if (got > 0) {
            buffer_resize(&channel->inbox, channel->inbox.size + (size_t)got);
            handle_frames(channel);
        } else if (got == 0 || errno != EAGAIN) {
            shut(channel, NULL);
        }
    }
    channel_flush(channel);
}

/* Only the first connection counts. init makes it before anything else runs in the guest. */
static void on_port(struct watch *watch, uint32_t events)
{
    (void)events;
    struct channel *channel = CONTAINER_OF(watch, struct channel, port);
    AUTO_FDS struct message_fds given = {0};
    char byte;
    ssize_t size = message_receive(watch->fd, &byte, 1, &given, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        loop_drop(channel->loop, watch);
    if (given.count != 1 || channel->connected)
        return;
    channel->connected = true;
    channel->socket.fd = take_fd(&given.fds[0]);
    AUTO_BUFFER struct buffer earlier = channel->outbox;
    channel->outbox = (struct buffer){.failed = earlier.failed};
    channel->handlers->ready(channel);
    buffer_add(&channel->outbox, earlier.data, earlier.size);
    channel_flush(channel);
}

int channel_open(struct channel *channel, struct loop *loop,
                 const struct channel_handlers *handlers, struct error *err)
{
    *channel =
        (struct channel){loop, handlers, {-1, on_port}, {-1, on_socket}, .outbox = channel->outbox};
    AUTO_CLOSE int theirs = -1;
    if (message_pair(&channel->port.fd, &theirs) < 0)
        return fail_errno(err, "open init's channel");
    return take_fd(&theirs);
}

int channel_listen(struct channel *channel, struct error *err)
{
    return loop_watch(channel->loop, &channel->port, EPOLLIN) < 0
               ? fail_errno(err, "open init's channel")
               : 0;
}

int channel_call(struct channel *channel, const struct guest_setup *setup, struct error *err)
{
    if ((channel->socket.fd = channel_open_stream(channel, 0, GUEST_STREAM_CHANNEL, err)) < 0)
        return -1;
    if (write_full(channel->socket.fd, setup, sizeof *setup) < 0)
        return fail_errno(err, "call the guest");
    channel->connected = true;
    channel_flush(channel);
    return channel_listen(channel, err);
}

void channel_close(struct channel *channel)
{
    loop_drop(channel->loop, &channel->port);
    loop_drop(channel->loop, &channel->socket);
    buffer_free(&channel->inbox);
    buffer_free(&channel->outbox);
}

int channel_open_stream(struct channel *channel, uint32_t id, int fd, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "open a stream to the guest");
    AUTO_CLOSE int ours = ends[0];
    AUTO_FDS struct message_fds theirs = {{ends[1]}, 1};
    struct guest_stream name = {id, (uint32_t)fd};
    if (write_full(ours, &name, sizeof name) < 0 ||
        message_send(channel->port.fd, "", 1, &theirs, MSG_DONTWAIT) < 0)
        return fail_errno(err, "open a stream to the guest");
    return take_fd(&ours);
}
