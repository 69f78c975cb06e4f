#include "supervisor/relay.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/memory.h"

#define CHUNK 65536

static void on_source(struct watch *watch, uint32_t events)
{
    (void)events;
    relay_move(CONTAINER_OF(watch, struct relay, source));
}

static void on_sink(struct watch *watch, uint32_t events)
{
    (void)events;
    relay_move(CONTAINER_OF(watch, struct relay, sink));
}

void relay_open(struct relay *relay, struct loop *loop, int source, int sink)
{
    *relay = (struct relay){loop, {source, on_source}, {sink, on_sink}};
}

int relay_connect(struct relay *relay, struct watch *end, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "open a stream");
    loop_drop(relay->loop, end);
    end->fd = ends[0];
    return ends[1];
}

static void give(struct relay *relay)
{
    struct buffer *pending = &relay->pending;
    if (pending->size == 0)
        return;
    ssize_t put = send(relay->sink.fd, pending->data, pending->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (put < 0 && errno == EAGAIN)
        return;
    buffer_drop_front(pending, put < 0 ? pending->size : (size_t)put);
    if (put < 0)
        loop_drop(relay->loop, &relay->sink);
    if (put < 0 && !relay->keeps_source)
        loop_drop(relay->loop, &relay->source);
}

static void take(struct relay *relay)
{
    char data[CHUNK];
    ssize_t got = recv(relay->source.fd, data, sizeof data, MSG_DONTWAIT);
    if (got > 0 && relay->pass)
        relay->pass(relay, data, (size_t)got);
    else if (got > 0)
        buffer_add(&relay->pending, data, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        loop_drop(relay->loop, &relay->source);
}

static bool await(struct relay *relay, struct watch *end, uint32_t events)
{
    return end->fd < 0 || loop_watch(relay->loop, end, events) == 0;
}

void relay_move(struct relay *relay)
{
    give(relay);
    if (relay->source.fd >= 0 && relay->pending.size == 0) {
        take(relay);
        give(relay);
    }
    if (relay_is_done(relay) && !relay->keeps_sink)
        loop_drop(relay->loop, &relay->sink);
    bool is_full = relay->pending.size > 0;
    if (relay->pending.failed || !await(relay, &relay->source, is_full ? 0 : EPOLLIN) ||
        !await(relay, &relay->sink, is_full ? EPOLLOUT : 0))
        relay_close(relay);
}

bool relay_is_done(const struct relay *relay)
{
    return relay->source.fd < 0 && relay->pending.size == 0;
}

void relay_close(struct relay *relay)
{
    loop_drop(relay->loop, &relay->source);
    loop_drop(relay->loop, &relay->sink);
    buffer_free(&relay->pending);
}
