#include "late.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "builtin.h"
#include "guest_protocol.h"

struct late {
    struct watch watch;
    struct loop *loop;
    uint32_t command;
    uid_t user;
    bool is_full;
};

/* The file is opened each time, so that it may be removed. Returns whether there is room for more.
 */
static bool keep(const struct late *late, const char *data, size_t size)
{
    static uint64_t kept; /* of all commands */
    char path[sizeof GUEST_LATE_OUTPUT + 16];
    struct stat status;
    struct error ignored;
    snprintf(path, sizeof path, GUEST_LATE_OUTPUT "/%u", late->command);
    if (kept == GUEST_LATE_OUTPUT_ALL_MAX || builtin_make_parents(path, 0, &ignored) < 0)
        return false;
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    AUTO_CLOSE int file = open(path, flags, 0600);
    if (file < 0 || fchown(file, late->user, late->user) < 0 || fstat(file, &status) < 0 ||
        status.st_size >= GUEST_LATE_OUTPUT_MAX)
        return false;
    size = min_u64(size, min_u64(GUEST_LATE_OUTPUT_MAX - (uint64_t)status.st_size,
                                 GUEST_LATE_OUTPUT_ALL_MAX - kept));
    kept += size;
    return write_full(file, data, size) == 0;
}

static void on_output(struct watch *watch, uint32_t events)
{
    (void)events;
    static char data[65536];
    struct late *late = CONTAINER_OF(watch, struct late, watch);
    ssize_t got = read(watch->fd, data, sizeof data);
    if (got > 0) {
        late->is_full = late->is_full || !keep(late, data, (size_t)got);
    } else if (got == 0 || errno != EAGAIN) {
        loop_drop(late->loop, watch);
        free(late);
    }
}

void late_adopt(struct loop *loop, int stream, uint32_t command, uid_t user)
{
    struct late *late = malloc(sizeof *late);
    if (late)
        *late = (struct late){{stream, on_output}, loop, command, user};
    if (!late || loop_watch(loop, &late->watch, EPOLLIN) < 0) {
        close(stream);
        free(late);
    }
}
