#include "drill/sink.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "drill/scenarios.h"

#define REPLY "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
#define READS_MAX 256 /* together, more than a socket holds */

bool sink_is_connected(struct sink *sink)
{
    char data[65536];
    for (int i = 0; i < READS_MAX && sink->stream.fd >= 0; i++) {
        ssize_t got = recv(sink->stream.fd, data, sizeof data, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            break;
        if (got <= 0) {
            loop_drop(sink->loop, &sink->stream);
            break;
        }
        sink->bytes += (uint64_t)got;
        sink->saw_late_byte |= memchr(data, SCENARIO_LATE_BYTE, (size_t)got) != NULL;
    }
    return sink->stream.fd >= 0;
}

static void on_data(struct watch *watch, uint32_t events)
{
    (void)events;
    sink_is_connected(CONTAINER_OF(watch, struct sink, stream));
}

static void on_stream(struct watch *watch, uint32_t events)
{
    (void)events;
    struct sink *sink = CONTAINER_OF(watch, struct sink, stream_listener);
    sink->stream.fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    loop_watch(sink->loop, &sink->stream, EPOLLIN);
    loop_drop(sink->loop, watch);
}

static void on_request(struct watch *watch, uint32_t events)
{
    (void)events;
    char request[4096];
    AUTO_CLOSE int client = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (client >= 0 && wait_for(client, POLLIN, 1000) &&
        recv(client, request, sizeof request, 0) > 0)
        send(client, REPLY, strlen(REPLY), MSG_NOSIGNAL);
}

static int listen_on_loopback(struct sink *sink, struct watch *watch, unsigned *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    watch->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (watch->fd < 0 || bind(watch->fd, (struct sockaddr *)&address, size) < 0 ||
        listen(watch->fd, 8) < 0 || getsockname(watch->fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *port = ntohs(address.sin_port);
    return loop_watch(sink->loop, watch, EPOLLIN);
}

int sink_open(struct sink *sink, struct loop *loop, struct error *err)
{
    *sink = (struct sink){loop, {-1, on_stream}, {-1, on_request}, {-1, on_data}};
    if (listen_on_loopback(sink, &sink->stream_listener, &sink->stream_port) < 0 ||
        listen_on_loopback(sink, &sink->web_listener, &sink->web_port) < 0)
        return fail_errno(err, "listen on loopback for the drill's doors");
    return 0;
}

void sink_close(struct sink *sink)
{
    if (!sink->loop)
        return;
    loop_drop(sink->loop, &sink->stream_listener);
    loop_drop(sink->loop, &sink->web_listener);
    loop_drop(sink->loop, &sink->stream);
}
