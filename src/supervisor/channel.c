#include "supervisor/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"

#define READ_STEP 16384

/* With no reason, the channel has merely closed: the VM is dying, and its death says why. */
static void shut(struct agent *agent, const char *why)
{
    loop_drop(agent->loop, &agent->channel);
    if (why)
        agent->handlers->broken(agent, why);
}

void agent_flush(struct agent *agent)
{
    struct buffer *outbox = &agent->outbox;
    if (agent->channel.fd < 0)
        return;
    if (outbox->failed) {
        shut(agent, "the guest does not take what is sent to it");
        return;
    }
    ssize_t put = 1;
    while (agent->sent < outbox->size && put > 0) {
        put = send(agent->channel.fd, outbox->data + agent->sent, outbox->size - agent->sent,
                   MSG_DONTWAIT | MSG_NOSIGNAL);
        agent->sent += put > 0 ? (size_t)put : 0;
    }
    /* A guest that has stopped reading may still have something to say. */
    bool waits = put < 0 && errno == EAGAIN;
    if (!waits) {
        buffer_free(outbox);
        agent->sent = 0;
    }
    if (loop_watch(agent->loop, &agent->channel, EPOLLIN | (waits ? EPOLLOUT : 0)) < 0)
        shut(agent, "the agent channel cannot be watched");
}

void agent_send(struct agent *agent, uint32_t type, uint32_t id, const void *body, size_t size)
{
    struct guest_frame frame = {type, id, (uint32_t)size};
    agent->outbox.failed |= size > GUEST_FRAME_MAX || agent->outbox.size > AGENT_BACKLOG_MAX;
    buffer_add(&agent->outbox, &frame, sizeof frame);
    buffer_add(&agent->outbox, body, size);
}

static void handle_frames(struct agent *agent)
{
    struct buffer *inbox = &agent->inbox;
    struct guest_frame frame;
    size_t at = 0;
    while (agent->channel.fd >= 0 && inbox->size - at >= sizeof frame) {
        memcpy(&frame, inbox->data + at, sizeof frame);
        if (frame.size > GUEST_REPLY_MAX)
            shut(agent, "the guest sent an oversized frame on the agent channel");
        if (frame.size > GUEST_REPLY_MAX || inbox->size - at - sizeof frame < frame.size)
            break;
        char *body = inbox->data + at + sizeof frame, next = body[frame.size];
        body[frame.size] = '\0';
        agent->handlers->frame(agent, &frame, body);
        body[frame.size] = next;
        at += sizeof frame + frame.size;
    }
    buffer_drop_front(inbox, at);
}

static void on_channel(struct watch *watch, uint32_t events)
{
    struct agent *agent = CONTAINER_OF(watch, struct agent, channel);
    if (events & ~(uint32_t)EPOLLOUT) {
        char *room = buffer_reserve(&agent->inbox, READ_STEP);
        ssize_t got = room ? recv(watch->fd, room, READ_STEP, MSG_DONTWAIT) : 0;
        if (got > 0) {
            buffer_resize(&agent->inbox, agent->inbox.size + (size_t)got);
            handle_frames(agent);
        } else if (got == 0 || errno != EAGAIN) {
            shut(agent, NULL);
        }
    }
    agent_flush(agent);
}

/* Only the first connection counts. init makes it before anything else runs in the guest. */
static void on_port(struct watch *watch, uint32_t events)
{
    (void)events;
    struct agent *agent = CONTAINER_OF(watch, struct agent, port);
    AUTO_FDS struct message_fds given = {0};
    char byte;
    ssize_t size = message_receive(watch->fd, &byte, 1, &given, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        loop_drop(agent->loop, watch);
    if (given.count != 1 || agent->connected)
        return;
    agent->connected = true;
    agent->channel.fd = take_fd(&given.fds[0]);
    AUTO_BUFFER struct buffer earlier = agent->outbox;
    agent->outbox = (struct buffer){.failed = earlier.failed};
    agent->handlers->ready(agent);
    buffer_add(&agent->outbox, earlier.data, earlier.size);
    agent_flush(agent);
}

int agent_open(struct agent *agent, struct loop *loop, const struct agent_handlers *handlers,
               struct error *err)
{
    *agent = (struct agent){loop, handlers, {-1, on_port}, {-1, on_channel}};
    AUTO_CLOSE int theirs = -1;
    if (message_pair(&agent->port.fd, &theirs) < 0 || loop_watch(loop, &agent->port, EPOLLIN) < 0)
        return fail_errno(err, "open the agent channel");
    return take_fd(&theirs);
}

void agent_close(struct agent *agent)
{
    loop_drop(agent->loop, &agent->port);
    loop_drop(agent->loop, &agent->channel);
    buffer_free(&agent->inbox);
    buffer_free(&agent->outbox);
}

int agent_open_stream(struct agent *agent, uint32_t id, int fd, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "open a stream to the guest");
    AUTO_CLOSE int ours = ends[0];
    AUTO_FDS struct message_fds theirs = {{ends[1]}, 1};
    struct guest_stream name = {id, (uint32_t)fd};
    if (write_full(ours, &name, sizeof name) < 0 ||
        message_send(agent->port.fd, "", 1, &theirs, MSG_DONTWAIT) < 0)
        return fail_errno(err, "open a stream to the guest");
    return take_fd(&ours);
}
