/* A connection from the guest that has left HTTP behind, with or without TLS. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdbool.h>

struct stream {
    int fd;               /* does not block */
    gnutls_session_t tls; /* or NULL */
};

/* Returns how much there was to read now, which may be nothing, or -1 at the end. */
ssize_t stream_read(const struct stream *stream, char *data, size_t capacity);
/* Waits until all of it is written. */
bool stream_write(const struct stream *stream, const char *data, size_t size);
