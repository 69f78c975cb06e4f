#include "pressure.h"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "system.h"

/* Thrashing is this many seconds in a row with so little cache and so many faults from the disk. */
#define SECONDS_OF_THRASHING 5
#define CACHE_LEAST (8 * MIB)
#define FAULTS_EACH_SECOND 3

static bool is_thrashing(void)
{
    static unsigned long faults_before;
    struct sysinfo memory;
    if (sysinfo(&memory) < 0 || memory.freeram > memory.totalram / 4)
        return false;
    unsigned long faults = system_counter("pgmajfault"), fresh = faults - faults_before;
    unsigned long cache = system_counter("nr_active_file") + system_counter("nr_inactive_file");
    faults_before = faults;
    return fresh >= FAULTS_EACH_SECOND && cache * (unsigned long)getpagesize() < CACHE_LEAST;
}

static void on_second(struct watch *watch, uint32_t events)
{
    (void)events;
    static unsigned seconds;
    uint64_t ticks;
    if (read(watch->fd, &ticks, sizeof ticks) < 0)
        return;
    seconds = is_thrashing() ? seconds + 1 : 0;
    if (seconds < SECONDS_OF_THRASHING)
        return;
    seconds = 0;
    /* The kernel chooses whom to kill, as it would have. */
    AUTO_CLOSE int request = open("/proc/sysrq-trigger", O_WRONLY | O_CLOEXEC);
    (void)write_full(request, "f", 1);
}

int pressure_watch(struct loop *loop, struct error *err)
{
    static struct watch timer;
    struct itimerspec each_second = {{1, 0}, {1, 0}};
    timer = (struct watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), on_second};
    if (timer.fd < 0 || timerfd_settime(timer.fd, 0, &each_second, NULL) < 0 ||
        loop_watch(loop, &timer, EPOLLIN) < 0)
        return fail_errno(err, "watch the guest's memory");
    return 0;
}
