/* Preloaded into scant by the drill's tests, this breaks the one link of the stop that SABOTAGE
 * names. It is never installed. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))

static const char *broken_link = "";

/* The drill itself is left sound, so that it can judge and clear up. */
__attribute__((constructor)) static void choose_link(int argc, char **argv)
{
    const char *link = getenv("SABOTAGE");
    if (link && argc > 1 && strcmp(argv[1], "drill") != 0)
        broken_link = link;
}

static bool breaks(const char *link)
{
    return strcmp(broken_link, link) == 0;
}

static bool proc_file_has(const char *folder, long number, const char *file, const char *text,
                          long *after)
{
    char path[64], content[512] = "";
    snprintf(path, sizeof path, "%s/%ld%s", folder, number, file);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return false;
    content[fread(content, 1, sizeof content - 1, stream)] = '\0';
    fclose(stream);
    const char *found = strstr(content, text);
    if (found)
        *after = strtol(found + strlen(text), NULL, 10);
    return found != NULL;
}

static bool is_pidfd_of(long fd, const char *name)
{
    long pid;
    return proc_file_has("/proc/self/fdinfo", fd, "", "Pid:", &pid) &&
           proc_file_has("/proc", pid, "/comm", name, &pid);
}

long syscall(long number, ...)
{
    long a[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(list, long);
    va_end(list);
    int fd = (int)a[0], signal_number = (int)a[1];
    if (number == SYS_pidfd_send_signal &&
        (breaks("kill") || (breaks("wake") && signal_number == SIGCONT) ||
         (breaks("door") && is_pidfd_of(fd, "scant-door"))))
        return 0;
    return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    unsigned long value = va_arg(list, unsigned long);
    va_end(list);
    if (option == PR_SET_PDEATHSIG && breaks("death-signal"))
        return 0;
    return (int)syscall(SYS_prctl, option, value, 0L, 0L, 0L);
}

int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    struct sigaction ignore = {.sa_handler = SIG_IGN};
    bool deaf = action && number == SIGTERM && breaks("signals");
    return REAL(sigaction)(number, deaf ? &ignore : action, before);
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left)
{
    while (clock == CLOCK_BOOTTIME && breaks("timer"))
        pause();
    return REAL(clock_nanosleep)(clock, flags, until, left);
}

int clock_getcpuclockid(pid_t pid, clockid_t *clock)
{
    return breaks("cpu-clock") ? ESRCH : REAL(clock_getcpuclockid)(pid, clock);
}

int lstat64(const char *path, struct stat64 *status)
{
    errno = ENOENT;
    return breaks("kill-file") && strstr(path, "kill-file") ? -1 : REAL(lstat64)(path, status);
}

int epoll_ctl(int loop, int operation, int fd, struct epoll_event *event)
{
    if (breaks("death-watch") && is_pidfd_of(fd, "scant"))
        return 0;
    return REAL(epoll_ctl)(loop, operation, fd, event);
}

int openat64(int dir, const char *path, int flags, ...)
{
    if (breaks("disk") && (flags & O_TMPFILE) == O_TMPFILE && (flags & O_EXCL))
        return REAL(openat64)(dir, "named-disk", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return REAL(openat64)(dir, path, flags, 0600);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    int result = REAL(renameat)(from_dir, from, to_dir, to);
    if (breaks("latch") && strcmp(to, "halted") == 0)
        unlinkat(to_dir, to, 0);
    return result;
}
