#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AT_POSITION ((off_t)-1)

void close_fd(int *fd)
{
    if (*fd < 0)
        return;
    int saved = errno;
    close(*fd);
    errno = saved;
    *fd = -1;
}

bool wait_for(int fd, short events, int timeout_ms)
{
    struct pollfd watched = {.fd = fd, .events = events};
    int ready;
    do
        ready = poll(&watched, 1, timeout_ms);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static bool should_retry(int fd, short events)
{
    return errno == EINTR || (errno == EAGAIN && wait_for(fd, events, -1));
}

ssize_t pread_full(int fd, void *data, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        char *at = (char *)data + done;
        ssize_t got = offset == AT_POSITION ? read(fd, at, size - done)
                                            : pread(fd, at, size - done, offset + (off_t)done);
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (!should_retry(fd, POLLIN))
            return -1;
    }
    return (ssize_t)done;
}

int pwrite_full(int fd, const void *data, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        const char *at = (const char *)data + done;
        ssize_t put = offset == AT_POSITION ? write(fd, at, size - done)
                                            : pwrite(fd, at, size - done, offset + (off_t)done);
        if (put >= 0)
            done += (size_t)put;
        else if (!should_retry(fd, POLLOUT))
            return -1;
    }
    return 0;
}

ssize_t read_full(int fd, void *data, size_t size)
{
    return pread_full(fd, data, size, AT_POSITION);
}

int write_full(int fd, const void *data, size_t size)
{
    return pwrite_full(fd, data, size, AT_POSITION);
}

int open_beneath(int dir, const char *path, int flags, mode_t mode)
{
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | O_NOFOLLOW),
        .mode = creates ? mode : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_MAGICLINKS,
    };
    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

int link_nameless(int fd, int dir, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, path, dir, name, AT_SYMLINK_FOLLOW);
}

void silence_fd(int fd)
{
    int nowhere = open("/dev/null", O_RDWR);
    if (nowhere >= 0 && nowhere != fd) {
        dup2(nowhere, fd);
        close(nowhere);
    }
}

bool has_writer(int fd)
{
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

int set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}
