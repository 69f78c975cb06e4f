#include "lister.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "guest_protocol.h"

/* git looks names up from as many as 20 threads, and a listing has to keep up with each. */
#define THREADS_MAX 20
#define STACK_BYTES (128 * KIB)
#define RETRY_MICROSECONDS 10000

static int top;
static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static atomic_int threads, waiting;

static void add_thread(void);

static void list(const char *path)
{
    char names[8192];
    AUTO_CLOSE int folder = open_beneath(top, *path ? path : ".", O_RDONLY | O_DIRECTORY, 0);
    while (folder >= 0 && getdents64(folder, names, sizeof names) > 0)
        continue;
}

/* One thread at a time, so that the changes keep their order, and the host is asked again only when
 * all that it has sent is done. */
static void pass_on_changes(void)
{
    static pthread_mutex_t passing = PTHREAD_MUTEX_INITIALIZER;
    static char changes[GUEST_FS_CHANGES_MAX];
    pthread_mutex_lock(&passing);
    for (ssize_t size;
         (size = fgetxattr(top, GUEST_FS_CHANGES_XATTR, changes, sizeof changes)) > 0;) {
        struct guest_fs_change change;
        for (size_t at = 0; at < (size_t)size; at += sizeof change + change.name_size) {
            memcpy(&change, changes + at, sizeof change);
            ioctl(top, GUEST_FS_CHANGE_IOCTL, changes + at);
        }
    }
    pthread_mutex_unlock(&passing);
}

static void *serve(void *unused)
{
    for (;;) {
        char path[PATH_MAX];
        ssize_t size = fgetxattr(top, GUEST_FS_WANTED_XATTR, path, sizeof path - 1);
        if (size < 0 && errno == EAGAIN) /* the host cannot hold the question open just now */
            usleep(RETRY_MICROSECONDS);
        else if (size < 0 && errno != ENAMETOOLONG)
            break;
        if (size < 0)
            continue;
        path[size] = '\0';
        if (*path == '/') {
            pass_on_changes();
            continue;
        }
        if (--waiting == 0)
            add_thread();
        list(path);
        waiting++;
    }
    waiting--;
    threads--;
    return unused;
}

static void add_thread(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    waiting++;
    lister_hold();
    if (++threads > THREADS_MAX || pthread_create(&thread, &attributes, serve, NULL) != 0) {
        waiting--;
        threads--;
    }
    lister_release();
    pthread_attr_destroy(&attributes);
}

void lister_start(int workspace)
{
    top = workspace;
    add_thread();
}

void lister_hold(void)
{
    pthread_mutex_lock(&growing);
}

void lister_release(void)
{
    pthread_mutex_unlock(&growing);
}
