#include "channel.h"

#include <stdio.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>
#include <poll.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/memory.h"
#include "guest_protocol.h"

#define BACKLOG 256
#define CONNECT_SECONDS 600 /* the default of 2 is too short for a busy emulator */

static int channel = -1;

int channel_connect(uint32_t port)
{
    struct sockaddr_vm host = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_HOST, .svm_port = port};
    struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience, sizeof patience) < 0 ||
        connect(fd, (struct sockaddr *)&host, sizeof host) < 0)
        return -1;
    return take_fd(&fd);
}

int channel_listen(uint32_t port)
{
    struct sockaddr_vm own = {.svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = port};
    AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&own, sizeof own) < 0 || listen(fd, BACKLOG) < 0)
        return -1;
    return take_fd(&fd);
}

void channel_send(uint32_t type, uint32_t id, const void *body, size_t size)
{
    struct guest_frame frame = {type, id, (uint32_t)min_u64(size, GUEST_REPLY_MAX)};
    AUTO_BUFFER struct buffer whole = {0};
    buffer_add(&whole, &frame, sizeof frame);
    buffer_add(&whole, body, frame.size);
    if (!whole.failed)
        (void)write_full(channel, whole.data, whole.size);
}

void channel_report(const char *kind, const char *text)
{
    AUTO_BUFFER struct buffer body = {0};
    buffer_add(&body, kind, strlen(kind) + 1);
    buffer_add_text(&body, text);
    channel_send(GUEST_REPORT, 0, body.data, body.size);
}

_Noreturn void channel_give_up(const struct error *err)
{
    /* The host destroys the guest when it reads the frame. */
    if (channel >= 0) {
        channel_send(GUEST_FAILED, 0, err->text, strlen(err->text));
        for (;;)
            pause();
    }
    dprintf(STDERR_FILENO, "<0>" GUEST_INIT_FAILED "%s\n", err->text);
    reboot(RB_AUTOBOOT);
    _exit(EXIT_REFUSED);
}

int channel_open(struct error *err)
{
    if ((channel = channel_connect(GUEST_CHANNEL_PORT)) < 0)
        return fail_errno(err, "connect to the supervisor");
    return channel;
}

void channel_replace(int connection)
{
    channel = connection;
}

bool channel_is_lost(void)
{
    return wait_for(channel, POLLRDHUP, 0);
}
