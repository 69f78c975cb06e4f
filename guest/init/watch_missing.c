/* A thread serves the folder, since init's loop follows paths that a command has chosen. */
#include "watch_missing.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "events.h"
#include "lister.h"
#include "watch_programs.h"

struct miss {
    pid_t thread;
    char name[NAME_MAX + 1];
};

static int device = -1, misses[2] = {-1, -1};

static void reply(uint64_t unique, int error, void *body, size_t size)
{
    struct fuse_out_header header = {(uint32_t)(sizeof header + size), -error, unique};
    struct iovec parts[] = {{&header, sizeof header}, {body, size}};
    if (writev(device, parts, 2) < 0)
        return; /* whoever asked has been killed */
}

/* Other programs look for much that they can do without, and try an exec for what they cannot. */
static void note_lookup(pid_t thread, const char *name)
{
    struct miss miss = {thread};
    text_copy(miss.name, sizeof miss.name, name);
    if (programs_exe_is(thread, "*/@(busybox|?([bd]a|z)sh|make)"))
        (void)write_full(misses[1], &miss, sizeof miss);
}

static void *serve(void *unused)
{
    static struct {
        struct fuse_in_header header;
        char body[2 * FUSE_MIN_READ_BUFFER];
    } in;
    while (read(device, &in, sizeof in) > 0 || errno == EINTR || errno == ENOENT) {
        struct fuse_init_out init = {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION};
        struct fuse_attr_out top = {UINT32_MAX, .attr = {FUSE_ROOT_ID, .mode = S_IFDIR | 0111}};
        uint32_t opcode = in.header.opcode;
        if (opcode == FUSE_LOOKUP)
            note_lookup((pid_t)in.header.pid, in.body);
        if (opcode == FUSE_INIT)
            reply(in.header.unique, 0, &init, sizeof init);
        else if (opcode == FUSE_GETATTR)
            reply(in.header.unique, 0, &top, sizeof top);
        else
            reply(in.header.unique, opcode == FUSE_LOOKUP ? ENOENT : ENOSYS, NULL, 0);
    }
    return unused;
}

int missing_open(struct error *err)
{
    char options[128];
    pthread_t thread;
    device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    snprintf(options, sizeof options,
             "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", device);
    if (device < 0 || pipe2(misses, O_CLOEXEC | O_NONBLOCK) < 0 ||
        (mkdir(GUEST_MISSING_FOLDER, 0755) < 0 && errno != EEXIST) ||
        mount("missing", GUEST_MISSING_FOLDER, "fuse", MS_RDONLY | MS_NOSUID | MS_NODEV, options) <
            0)
        return fail_errno(err, "watch for missing programs");
    lister_hold();
    errno = pthread_create(&thread, NULL, serve, NULL);
    int result = errno ? fail_errno(err, "watch for missing programs") : 0;
    lister_release();
    return result;
}

void missing_read(void)
{
    for (struct miss miss; read(misses[0], &miss, sizeof miss) == sizeof miss;) {
        programs_read();
        events_note((struct guest_event){GUEST_EVENT_MISSING, 0, programs_at(miss.thread)},
                    (const char *[]){miss.name, NULL});
    }
}
