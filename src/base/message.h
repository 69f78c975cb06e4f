/* Messages between scant's processes: one packet on a Unix socket, with descriptors attached. The
 * receiver trusts nothing about a packet but its size. These report through errno. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#define MESSAGE_FDS_MAX 8

struct message_fds {
    int fds[MESSAGE_FDS_MAX];
    size_t count;
};

/* Closes those that were not taken with take_fd. */
void message_fds_close(struct message_fds *fds);
#define AUTO_FDS __attribute__((cleanup(message_fds_close)))

/* A connected pair of SOCK_SEQPACKET sockets. */
int message_pair(int *one, int *other);
/* `fds` may be NULL; they stay open in the sender. `flags` are send's, such as MSG_DONTWAIT. */
int message_send(int socket, const void *data, size_t size, const struct message_fds *fds,
                 int flags);
/* Returns the size, or 0 at the end. A packet that does not fit is EMSGSIZE. With `fds` NULL, any
 * descriptors that came are closed. */
ssize_t message_receive(int socket, void *data, size_t capacity, struct message_fds *fds,
                        int flags);
