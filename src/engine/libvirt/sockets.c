/* The sockets that QEMU connects to. They also tell which process it is, on the kernel's word. */
#include "engine/libvirt/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"

/* Whoever connects gets the guest's devices, so it is QEMU's user alone who may. Until the last is
 * in place, the folder keeps everyone else out. */
static int listen_at(const char *folder, const char *name, const struct qemu_user *user,
                     struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder, name);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || chown(address.sun_path, user->uid, (gid_t)-1) < 0 ||
        listen(fd, 1) < 0)
        return fail_errno(err, "make the socket %s for QEMU", address.sun_path);
    return take_fd(&fd);
}

int sockets_listen(struct message_fds *sockets, const struct libvirt_config *config,
                   const struct qemu_user *user, struct error *err)
{
    *sockets = (struct message_fds){{-1}, LIBVIRT_FD_CONSOLE};
    for (int device = -1; device < vmm_device_count(&config->guest); device++) {
        char name[16] = LIBVIRT_CONSOLE_SOCKET;
        if (device >= 0)
            snprintf(name, sizeof name, "%d", device);
        if ((sockets->fds[sockets->count++] = listen_at(config->folder, name, user, err)) < 0)
            return -1;
    }
    if (user->uid != geteuid() && chmod(config->folder, 0711) < 0)
        return fail_errno(err, "let QEMU's user into %s", config->folder);
    return 0;
}

/* QEMU is libvirtd's child, so it can have no parent-death signal from scant. This does the same
 * job. When one end of a pipe is closed, the kernel signals the owner of the other, and that owner
 * and signal can be any. Both ends are armed, since either may be closed first, and both are left
 * open for good. The kernel holds the process itself, not its id. */
static int tether(const struct process *qemu)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETOWN, qemu->pid) < 0 ||
        fcntl(ends[1], F_SETOWN, qemu->pid) < 0)
        return -1;
    /* If this passes, the id was still QEMU's just now, and this user may signal it. */
    if (process_signal(qemu->pidfd, 0) < 0)
        return -1;
    for (int i = 0; i < 2; i++)
        if (fcntl(ends[i], F_SETSIG, SIGKILL) < 0 || fcntl(ends[i], F_SETFL, O_ASYNC) < 0)
            return -1;
    return 0;
}

int sockets_catch_qemu(struct message_fds *sockets, struct error *err)
{
    pid_t pid = 0;
    for (size_t i = LIBVIRT_FD_CONSOLE; i < sockets->count; i++) {
        AUTO_CLOSE int listener = take_fd(&sockets->fds[i]);
        sockets->fds[i] = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        pid_t peer = sockets->fds[i] < 0 ? -1 : libvirt_peer(sockets->fds[i]);
        if (peer < 0)
            return fail_errno(err, "take QEMU's connection");
        if (peer == 0)
            return fail(err, "libvirt's QEMU cannot be seen from this PID namespace, so it could "
                             "not be killed. Run scant where libvirtd runs");
        if (pid && peer != pid)
            return fail(err, "a process other than QEMU connected to the guest's devices");
        pid = peer;
    }
    /* Open first and check after: while the connection stands, the id has not been reused. */
    struct process qemu = {pid, sockets->fds[LIBVIRT_FD_QEMU] = process_open(pid)};
    if (wait_for(sockets->fds[LIBVIRT_FD_CONSOLE], POLLRDHUP, 0))
        return 0;
    if (qemu.pidfd >= 0 && tether(&qemu) == 0)
        return 1;
    if (errno == ESRCH)
        return 0;
    error_set_errno(err, "scant could not kill libvirt's QEMU, so no guest was started");
    return fail_advise(err, "Set " LIBVIRT_URI_VARIABLE "=qemu:///session");
}
