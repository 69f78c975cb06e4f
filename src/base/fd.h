/* Descriptors: scope-bound closing, whole reads and writes, and opening beneath a held folder.
 * These report through errno, like the system calls that they wrap. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Closes *fd if it is open and sets it to -1. Keeps errno. */
void close_fd(int *fd);
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

static inline int take_fd(int *fd)
{
    int value = *fd;
    *fd = -1;
    return value;
}

/* The reads return fewer than `size` bytes only at the end of the file. */
ssize_t read_full(int fd, void *data, size_t size);
ssize_t pread_full(int fd, void *data, size_t size, off_t offset);
/* Waits for room even if another program has made the descriptor non-blocking. */
int write_full(int fd, const void *data, size_t size);
int pwrite_full(int fd, const void *data, size_t size, off_t offset);

/* Opens `path` under `dir` without leaving it and without following any symlink. */
int open_beneath(int dir, const char *path, int flags, mode_t mode);
/* Gives a name to a file that was opened with O_TMPFILE. */
int link_nameless(int fd, int dir, const char *name);
/* For a file that is open for reading. False also where its file system cannot tell. */
bool has_writer(int fd);
int set_nonblocking(int fd);
/* Makes `fd` /dev/null. */
void silence_fd(int fd);
/* Whether one of the poll `events` came within `timeout_ms`; -1 waits for ever. */
bool wait_for(int fd, short events, int timeout_ms);
