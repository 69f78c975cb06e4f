#include "watch_waits.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "events.h"
#include "relay.h"
#include "watch_programs.h"

#define SLEEP_LEAST (5 * SECOND)
#define SKIP_MOST (30 * 86400 * SECOND)
#define SKIPS_MAX 64
#define BUSY_MICROSECONDS 20000 /* in a tick */
#define DOOR_PATIENCE_MS 30000  /* a long wait may be only the limit on a slow answer */
#define GRACE_MS 1000           /* in which a helper may notice that its parent has gone */
#define LINGER_MS 15000

static uint32_t patience;

void waits_begin(uint32_t patience_ms)
{
    patience = patience_ms;
}

bool waits_are_on(void)
{
    return patience > 0;
}

static const char *read_in(const char *folder, const char *name, struct buffer *text)
{
    char path[96];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    file_read(AT_FDCWD, path, MIB, text, &(struct error){0});
    return buffer_text(text);
}

static uint64_t span_at(const char *folder, uint64_t address, bool is_absolute)
{
    char path[64];
    struct timespec time;
    snprintf(path, sizeof path, "%s/mem", folder);
    AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
    if (!address || pread(memory, &time, sizeof time, (off_t)address) != sizeof time)
        return 0;
    uint64_t span = min_u64((uint64_t)time.tv_sec, UINT32_MAX) * SECOND + SECOND;
    uint64_t now = is_absolute ? clock_read(CLOCK_MONOTONIC) : 0;
    return span > now ? span - now - (is_absolute || time.tv_nsec ? 0 : SECOND) : 0;
}

static uint64_t milliseconds(uint64_t word)
{
    return (int)word > 0 ? (uint64_t)(int)word * MILLISECOND : 0;
}

/* For how long the thread has asked to wait, or 0. Skipping cannot end a wait for a date. */
static uint64_t sleep_of(long thread)
{
    AUTO_BUFFER struct buffer text = {0};
    char folder[32], *at;
    uint64_t words[4];
    snprintf(folder, sizeof folder, "/proc/%ld", thread);
    long call = strtol(read_in(folder, "syscall", &text), &at, 10);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = strtoull(at, &at, 16);
    int operation = (int)words[1] & ~FUTEX_PRIVATE_FLAG;
    switch (call) {
    case SYS_nanosleep:
        return span_at(folder, words[0], false);
    case SYS_clock_nanosleep:
        return words[1] && words[0] == CLOCK_REALTIME ? 0 : span_at(folder, words[2], words[1]);
    case SYS_futex:
        return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET
                   ? span_at(folder, words[3], operation == FUTEX_WAIT_BITSET)
                   : 0;
    case SYS_ppoll:
        return span_at(folder, words[2], false);
    case SYS_pselect6:
        return span_at(folder, strtoull(at, NULL, 16), false);
#ifdef SYS_poll
    case SYS_poll:
        return milliseconds(words[2]);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return milliseconds(words[3]);
    default:
        return 0;
    }
}

void waits_skip_sleep(struct waits *waits, const char *cgroup)
{
    AUTO_BUFFER struct buffer usage = {0}, threads = {0};
    uint64_t used = strtoull(strchrnul(read_in(cgroup, "cpu.stat", &usage), ' '), NULL, 10);
    waits->idle = used - waits->used < BUSY_MICROSECONDS ? waits->idle + 1 : 0;
    waits->used = used;
    uint64_t wanted = max_u64(patience, relays_are_open() ? DOOR_PATIENCE_MS : 0) / WAITS_TICK_MS;
    if (waits->idle < wanted || waits->skips == SKIPS_MAX)
        return;
    uint64_t shortest = UINT64_MAX;
    long sleeper = 0;
    char *at = (char *)read_in(cgroup, "cgroup.threads", &threads);
    for (long thread; (thread = strtol(at, &at, 10)) > 0;) {
        uint64_t span = sleep_of(thread);
        if (span >= SLEEP_LEAST && span < shortest) {
            shortest = span;
            sleeper = thread;
        }
    }
    waits->idle -= 2;
    struct timespec then =
        clock_timespec(clock_read(CLOCK_MONOTONIC) + min_u64(shortest, SKIP_MOST));
    if (!sleeper)
        return;
    waits->skips++;
    events_note((struct guest_event){GUEST_EVENT_SLEEP, 0, programs_at((pid_t)sleeper),
                                     (uint32_t)(shortest / SECOND)},
                NULL);
    clock_settime(CLOCK_MONOTONIC, &then);
}

bool waits_linger(struct waits *waits, const char *cgroup)
{
    AUTO_BUFFER struct buffer text = {0};
    char *at = (char *)read_in(cgroup, "cgroup.procs", &text);
    unsigned waited = waits->lingered++ * WAITS_TICK_MS;
    bool is_over = waited == LINGER_MS;
    programs_read();
    for (long process; (waited == GRACE_MS || is_over) && (process = strtol(at, &at, 10)) > 0;)
        events_note(
            (struct guest_event){GUEST_EVENT_SURVIVOR, 0, programs_at((pid_t)process), is_over},
            NULL);
    return text.size > 0 && !is_over;
}
