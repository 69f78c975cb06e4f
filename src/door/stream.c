#include "door/stream.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"

ssize_t stream_read(const struct stream *stream, char *data, size_t capacity)
{
    ssize_t got = stream->tls ? gnutls_record_recv(stream->tls, data, capacity)
                              : recv(stream->fd, data, capacity, MSG_DONTWAIT);
    if (got < 0 && (stream->tls ? got == GNUTLS_E_AGAIN : errno == EAGAIN))
        return 0;
    return got > 0 ? got : -1;
}

bool stream_write(const struct stream *stream, const char *data, size_t size)
{
    if (!stream->tls)
        return write_full(stream->fd, data, size) == 0;
    while (size > 0) {
        ssize_t put = gnutls_record_send(stream->tls, data, size);
        if (put == GNUTLS_E_AGAIN) {
            wait_for(stream->fd, POLLOUT, -1);
        } else if (put < 0) {
            return false;
        } else {
            data += put;
            size -= (size_t)put;
        }
    }
    return true;
}
