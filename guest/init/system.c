#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "disk.h"
#include "modules.h"
#include "shares.h"
#include "sudo.h"

#define NEW_ROOT "/root"
#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define WARM_BYTES_MAX (4 * MIB)
#define FULL_DISK_BLOCKS 256 /* with fewer free than this, the disk counts as full */

static const struct folder {
    const char *path;
    mode_t mode;
    uid_t owner;
    const char *type; /* what to mount there, or NULL */
    unsigned long flags;
    const char *options;
} folders[] = {
    {"/proc", 0555, 0, "proc", PLAIN},
    {"/sys", 0555, 0, "sysfs", PLAIN},
    {SYSTEM_CGROUPS, 0555, 0, "cgroup2", PLAIN},
    {"/dev", 0755, 0, "devtmpfs", MS_NOSUID},
    {"/dev/pts", 0755, 0, "devpts", MS_NOSUID | MS_NOEXEC, "mode=0620,ptmxmode=0666"},
    {"/dev/shm", 01777, 0, "tmpfs", MS_NOSUID | MS_NODEV},
    {"/tmp", 01777},
    {"/root", 0700},
    {"/home", 0755},
    {GUEST_HOME, 0755, GUEST_UID},
    {GUEST_WORKSPACE, 0755, GUEST_UID},
};

static const char *const links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

static int make_folder(const struct folder *folder, struct error *err)
{
    if (mkdir(folder->path, folder->mode) == 0) {
        if (chown(folder->path, folder->owner, folder->owner) < 0)
            return fail_errno(err, "give %s its owner", folder->path);
    } else if (errno != EEXIST) {
        return fail_errno(err, "make %s", folder->path);
    }
    if (folder->type &&
        mount(folder->type, folder->path, folder->type, folder->flags, folder->options) < 0)
        return fail_errno(err, "mount %s", folder->path);
    return 0;
}

/* There is no console device. What init prints goes to the kernel's log, and so to the host. */
static int open_standard_streams(struct error *err)
{
    if (mkdir("/dev", 0755) < 0 && errno != EEXIST)
        return fail_errno(err, "make /dev");
    if (mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) < 0)
        return fail_errno(err, "mount /dev");
    close_range(0, 2, 0);
    if (open("/dev/null", O_RDWR) != 0 || open("/dev/kmsg", O_WRONLY) != 1 || dup2(1, 2) < 0)
        return fail_errno(err, "open the standard streams");
    return 0;
}

static int enter_root(uint64_t groups, struct error *err)
{
    if (mkdir(NEW_ROOT, 0755) < 0 && errno != EEXIST)
        return fail_errno(err, "make a place for the root");
    if (disk_mount(NEW_ROOT, groups, err) < 0)
        return -1;
    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_errno(err, "move into the root image");
    return 0;
}

static int raise_loopback(struct error *err)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return fail_errno(err, "bring up loopback");
    return 0;
}

/* Nearly every run starts one of these. In a template, all runs share their pages. */
static void warm_cache(void)
{
    static const char *const usual[] = {
        "/bin/sh", "/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1",
        "/lib/x86_64-linux-gnu/libc.so.6", "/lib/aarch64-linux-gnu/libc.so.6"};
    for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
        AUTO_BUFFER struct buffer content = {0};
        (void)file_read_plain(AT_FDCWD, usual[i], WARM_BYTES_MAX, &content, &(struct error){0});
    }
}

int system_boot(uint64_t disk_groups, uint64_t free_bytes, struct error *err)
{
    umask(0);
    if (open_standard_streams(err) < 0 || enter_root(disk_groups, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (make_folder(&folders[i], err) < 0)
            return -1;
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i][0], links[i][1]) < 0)
            return fail_errno(err, "make %s", links[i][1]);
    struct rlimit files = {65536, 1048576};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(err, "raise the limit on open files");
    shares_open();
    if (getenv(GUEST_FOR_TEMPLATE))
        warm_cache();
    return disk_limit(free_bytes, err) < 0 || modules_offer(err) < 0 ? -1 : raise_loopback(err);
}

static int seed_generator(const struct guest_setup *setup, struct error *err)
{
    struct {
        int bits, size;
        uint8_t seed[sizeof setup->seed];
    } entropy = {8 * sizeof entropy.seed, sizeof entropy.seed};
    memcpy(entropy.seed, setup->seed, sizeof entropy.seed);
    AUTO_CLOSE int device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (device < 0 || ioctl(device, RNDADDENTROPY, &entropy) < 0 ||
        ioctl(device, RNDRESEEDCRNG) < 0)
        return fail_errno(err, "seed the random number generator");
    return 0;
}

int system_set_clock(uint64_t time, struct error *err)
{
    struct timespec now = clock_timespec(time);
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_errno(err, "set the clock");
    return shares_tell_time(err);
}

int system_renew(const struct guest_setup *setup, struct error *err)
{
    return seed_generator(setup, err) < 0 ? -1 : system_set_clock(setup->time, err);
}

int system_setup(const struct guest_setup *setup, char *places, size_t size, struct error *err)
{
    if (system_renew(setup, err) < 0 || ((setup->flags & GUEST_HAS_SUDO) && sudo_install(err) < 0))
        return -1;
    return shares_mount(setup, places, size, err);
}

int system_write_file(const struct guest_file *file, char *path, const void *content, size_t size,
                      struct error *err)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        int result = make_folder(&(struct folder){path, 0755, file->owner}, err);
        *slash = '/';
        if (result < 0)
            return -1;
    }
    bool appends = file->flags & GUEST_FILE_APPEND;
    AUTO_CLOSE int fd =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (appends ? O_APPEND : O_TRUNC), file->mode);
    if (fd < 0 || write_full(fd, content, size) < 0 ||
        (!appends && (fchown(fd, file->owner, file->owner) < 0 || fchmod(fd, file->mode) < 0)))
        return fail_errno(err, "write %s", path);
    return 0;
}

unsigned long system_counter(const char *name)
{
    /* Static, because this is needed when there is no memory to be had. */
    static char counters[8192];
    char key[64];
    AUTO_CLOSE int fd = open("/proc/vmstat", O_RDONLY | O_CLOEXEC);
    ssize_t size = read_full(fd, counters, sizeof counters - 1);
    counters[size > 0 ? size : 0] = '\0';
    snprintf(key, sizeof key, "\n%s ", name);
    const char *line = strstr(counters, key);
    return line ? strtoul(line + strlen(key), NULL, 10) : 0;
}

uint32_t system_shortages(void)
{
    static unsigned long kills_seen;
    uint32_t flags = 0;
    unsigned long kills = system_counter("oom_kill");
    if (kills > kills_seen)
        flags |= GUEST_OUT_OF_MEMORY;
    kills_seen = kills;
    struct statfs space;
    if (statfs("/", &space) == 0 && (space.f_bavail < FULL_DISK_BLOCKS || space.f_ffree == 0))
        flags |= GUEST_OUT_OF_DISK;
    return flags;
}
