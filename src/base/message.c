#include "base/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

void message_fds_close(struct message_fds *fds)
{
    for (size_t i = 0; i < fds->count; i++)
        close_fd(&fds->fds[i]);
    fds->count = 0;
}

int message_pair(int *one, int *other)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    *one = pair[0];
    *other = pair[1];
    return 0;
}

int message_send(int socket, const void *data, size_t size, const struct message_fds *fds,
                 int flags)
{
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union control control = {0};
    if (fds && fds->count > 0) {
        size_t bytes = fds->count * sizeof(int);
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.space + CMSG_LEN(0), fds->fds, bytes);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(bytes);
    }
    ssize_t sent;
    do
        sent = sendmsg(socket, &message, flags | MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent < 0 ? -1 : 0;
}

ssize_t message_receive(int socket, void *data, size_t capacity, struct message_fds *fds, int flags)
{
    struct iovec part = {data, capacity};
    union control control = {0};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size;
    do
        size = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    while (size < 0 && errno == EINTR);

    struct message_fds received = {0};
    if (size >= 0 && message.msg_controllen >= CMSG_LEN(0) &&
        control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS) {
        received.count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received.fds, control.space + CMSG_LEN(0), received.count * sizeof(int));
    }
    if (size >= 0 && (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
        errno = EMSGSIZE;
        size = -1;
    }
    if (size < 0 || !fds)
        message_fds_close(&received);
    if (fds)
        *fds = received;
    return size;
}
