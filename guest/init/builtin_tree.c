/* The tools behind `scant serve`. An entry is "MODE SIZE SECONDS NANOSECONDS USER GROUP", a whole
 * path and a symlink's target, each with a NUL. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/walk.h"
#include "builtin.h"

#define STEP (256 * 1024)
#define WATCHED (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR)

static char *whole_path(char *path)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_FREE char *here = getcwd(NULL, 0);
    bool is_home = path_is_within(path, "~") && getenv("HOME");
    path += is_home ? 1 : strcmp(path, ".") == 0 ? 1 : text_starts_with(path, "./") ? 2 : 0;
    buffer_printf(&whole, "%s%s%s",
                  is_home                 ? getenv("HOME")
                  : *path == '/' || !here ? ""
                                          : here,
                  *path == '/' || !*path ? "" : "/", path + (text_starts_with(path, "//")));
    while (whole.size > 1 && whole.data[whole.size - 1] == '/')
        buffer_resize(&whole, whole.size - 1);
    return whole.data ? take_pointer(&whole.data) : strdup("");
}

static int print_entry(const char *path, struct error *err)
{
    struct stat status;
    char target[PATH_MAX] = "";
    if (lstat(path, &status) < 0 ||
        (S_ISLNK(status.st_mode) && readlink(path, target, sizeof target - 1) < 0))
        return fail_errno(err, "%s", path);
    printf("%u %lld %lld %ld %u %u%c%s%c%s%c", status.st_mode, (long long)status.st_size,
           (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_uid, status.st_gid,
           0, path, 0, target, 0);
    return 0;
}

static int print_place(void *context, const struct walk_place *place, struct error *err)
{
    if (place->depth == 0 &&
        !(place->status && S_ISDIR(place->status->st_mode) && access(place->path, R_OK) == 0)) {
        errno = place->status && !S_ISDIR(place->status->st_mode) ? EINVAL : errno;
        return fail_errno(err, "list the folder %s", place->path);
    }
    if (place->depth > 0)
        print_entry(place->path, &(struct error){0});
    return place->depth < *(unsigned long *)context ? WALK_GO_ON : WALK_SKIP;
}

int builtin_status(char **words, struct error *err)
{
    AUTO_FREE char *path = whole_path(words[0]);
    unsigned long depth = strtoul(words[1], NULL, 10);
    if (depth && access(path, F_OK) < 0)
        return fail_errno(err, "%s", path);
    return depth ? walk_tree(path, print_place, &depth, err) : print_entry(path, err);
}

int builtin_folder(char **words, struct error *err)
{
    AUTO_FREE char *path = whole_path(words[0]);
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return fail(err, "%s is there, and is no folder", path);
    if (builtin_make_parents(path, BUILTIN_SAME_OWNER, err) < 0)
        return -1;
    return mkdir(path, 0755) < 0 ? fail_errno(err, "make the folder %s", path)
                                 : print_entry(path, err);
}

int builtin_move(char **words, struct error *err)
{
    AUTO_FREE char *from = whole_path(words[0]), *to = whole_path(words[1]);
    if (builtin_make_parents(to, BUILTIN_SAME_OWNER, err) < 0)
        return -1;
    return rename(from, to) < 0 ? fail_errno(err, "move %s to %s", from, to) : print_entry(to, err);
}

int builtin_remove(char **words, struct error *err)
{
    AUTO_FREE char *path = whole_path(words[0]);
    return *words[0] ? tree_remove(AT_FDCWD, path, err) : fail(err, "no path was given");
}

static ssize_t copy_some(int from, int to)
{
    static char data[STEP];
    ssize_t got = read(from, data, sizeof data);
    return got > 0 && write_full(to, data, (size_t)got) < 0 ? -1 : got;
}

static int copy_all(int from, int to, const char *path, struct error *err)
{
    ssize_t got;
    while ((got = copy_some(from, to)) > 0)
        continue;
    return got < 0 ? fail_errno(err, "%s", path) : 0;
}

int builtin_give(char **words, struct error *err)
{
    AUTO_FREE char *path = whole_path(words[0]);
    AUTO_CLOSE int file = builtin_open_regular(path, O_RDONLY, err);
    return file < 0 ? -1 : copy_all(file, STDOUT_FILENO, path, err);
}

int builtin_take(char **words, struct error *err)
{
    AUTO_FREE char *path = whole_path(words[0]);
    AUTO_CLOSE int file = builtin_make_parents(path, BUILTIN_SAME_OWNER, err) < 0
                              ? -1
                              : builtin_open_regular(path, O_WRONLY | O_CREAT | O_TRUNC, err);
    return file < 0 || copy_all(STDIN_FILENO, file, path, err) < 0 ? -1 : print_entry(path, err);
}

struct watcher {
    int events;
    bool is_deep;
    size_t top_size;
    struct strings folders; /* by the number of their watch, from 1 */
};

static int watch_place(void *context, const struct walk_place *place, struct error *err)
{
    struct watcher *watcher = context;
    if (place->depth > 0 && !(place->status && S_ISDIR(place->status->st_mode)))
        return WALK_SKIP;
    int number = inotify_add_watch(watcher->events, place->path, WATCHED);
    if (number < 0 && (watcher->folders.count == 0 || errno == ENOSPC))
        return errno == ENOTDIR ? fail(err, "%s is no folder", place->path)
                                : fail_errno(err, "watch %s", place->path);
    if (number > (int)watcher->folders.count) {
        strings_add(&watcher->folders, place->path);
    } else if (number > 0) {
        free(watcher->folders.items[number - 1]);
        watcher->folders.items[number - 1] = strdup(place->path);
    }
    return watcher->is_deep ? WALK_GO_ON : WALK_SKIP;
}

static int tell_event(struct watcher *watcher, const struct inotify_event *event, struct error *err)
{
    char path[2 * PATH_MAX];
    uint32_t mask = event->mask;
    if (mask & IN_Q_OVERFLOW)
        return fail(err, "there were more changes than could be watched");
    if (event->len == 0 || event->wd > (int)watcher->folders.count)
        return 0;
    snprintf(path, sizeof path, "%s/%s", watcher->folders.items[event->wd - 1], event->name);
    bool is_new = mask & (IN_CREATE | IN_MOVED_TO);
    if (is_new && watcher->is_deep && (mask & IN_ISDIR) &&
        walk_tree(path, watch_place, watcher, err) < 0)
        return -1;
    printf("%c%s%c",
           is_new                 ? 'c'
           : mask & IN_MODIFY     ? 'w'
           : mask & IN_DELETE     ? 'd'
           : mask & IN_MOVED_FROM ? 'r'
                                  : 'a',
           path + watcher->top_size + 1, 0);
    return 0;
}

/* A NUL says that it is ready. Each event is a letter, a path from the folder, and a NUL. */
int builtin_watch(char **words, struct error *err)
{
    static char events[STEP] __attribute__((aligned(8)));
    AUTO_FREE char *top = whole_path(words[0]);
    struct watcher watcher = {inotify_init(), *words[1] == 'r', strlen(top)};
    if (access(top, F_OK) < 0)
        return fail_errno(err, "%s", top);
    if (walk_tree(top, watch_place, &watcher, err) < 0)
        return -1;
    putchar('\0');
    for (ssize_t got;
         fflush(stdout) == 0 && (got = read(watcher.events, events, sizeof events)) > 0;) {
        const struct inotify_event *event;
        for (char *at = events; at < events + got; at += sizeof *event + event->len)
            if (tell_event(&watcher, event = (void *)at, err) < 0)
                return -1;
    }
    return 0;
}

static int connect_to(int family, const void *address, socklen_t size)
{
    AUTO_CLOSE int server = socket(family, SOCK_STREAM, 0);
    return connect(server, address, size) < 0 ? -1 : take_fd(&server);
}

int builtin_connect(char **words, struct error *err)
{
    uint16_t port = htons((uint16_t)strtoul(words[0], NULL, 10));
    struct sockaddr_in four = {AF_INET, port, {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, port, 0, IN6ADDR_LOOPBACK_INIT};
    int server = connect_to(AF_INET, &four, sizeof four);
    if (server < 0 && (server = connect_to(AF_INET6, &six, sizeof six)) < 0)
        return fail(err, "nothing listens on port %s", words[0]);
    for (struct pollfd ends[] = {{server, POLLIN}, {STDIN_FILENO, POLLIN}};
         poll(ends, 2, -1) > 0;) {
        if (ends[0].revents && copy_some(server, STDOUT_FILENO) <= 0)
            break;
        if (ends[1].revents && copy_some(STDIN_FILENO, server) <= 0)
            ends[1].fd = -1;
    }
    return 0;
}

static unsigned long long number_after(const char *path, const char *word, int skipped)
{
    AUTO_BUFFER struct buffer text = {0};
    file_read(AT_FDCWD, path, MIB, &text, &(struct error){0});
    const char *at = strstr(buffer_text(&text), word);
    unsigned long long number = 0;
    char *end;
    for (at = at ? at + strlen(word) : NULL; at && skipped-- >= 0; at = end)
        number = strtoull(at, &end, 10);
    return number;
}

/* Idle ticks of all CPUs in a tenth of a second; KiB of memory in all, available and cached; and
 * bytes of disk in all and free. */
int builtin_usage(char **words, struct error *err)
{
    (void)words;
    struct statvfs disk;
    unsigned long long idle = number_after("/proc/stat", "cpu", 3);
    clock_sleep(100 * MILLISECOND);
    if (statvfs("/", &disk) < 0)
        return fail_errno(err, "measure the disk");
    printf("%llu %llu %llu %llu %llu %llu", number_after("/proc/stat", "cpu", 3) - idle,
           number_after("/proc/meminfo", "MemTotal:", 0),
           number_after("/proc/meminfo", "MemAvailable:", 0),
           number_after("/proc/meminfo", "\nCached:", 0),
           (unsigned long long)disk.f_blocks * disk.f_frsize,
           (unsigned long long)disk.f_bfree * disk.f_frsize);
    return 0;
}
