#include "watch.h"

#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "events.h"
#include "modules.h"
#include "watch_calls.h"
#include "watch_files.h"
#include "watch_missing.h"
#include "watch_programs.h"
#include "watch_waits.h"

/* What waits in the kernel's queues is lost if the run is killed, so it does not wait long. */
#define CATCH_UP_EVERY (WAITS_TICK_MS * MILLISECOND)

static void (*on_tick)(void);

void watch_catch_up(void)
{
    if (!events_are_on())
        return;
    files_read();
    programs_read();
    missing_read();
    events_send();
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    uint64_t ticks;
    if (read(watch->fd, &ticks, sizeof ticks) <= 0)
        return;
    on_tick();
    watch_catch_up();
}

static int start_timer(struct loop *loop, struct error *err)
{
    static struct watch timer;
    struct itimerspec each = {clock_timespec(CATCH_UP_EVERY), clock_timespec(CATCH_UP_EVERY)};
    timer = (struct watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), on_timer};
    if (timer.fd < 0 || timerfd_settime(timer.fd, 0, &each, NULL) < 0 ||
        loop_watch(loop, &timer, EPOLLIN) < 0)
        return fail_errno(err, "start the watch's timer");
    return 0;
}

int watch_start(struct loop *loop, char *body, size_t size, void (*tick)(void), struct error *err)
{
    struct guest_watch request;
    if (events_are_on())
        return 0;
    if (size < sizeof request || (size > sizeof request && body[size - 1] != '\0'))
        return fail(err, "the request to watch is misshapen");
    memcpy(&request, body, sizeof request);
    on_tick = tick;
    waits_begin(request.patience_ms);
    calls_open(loop);
    if ((request.bars_modules && modules_bar(err) < 0) || programs_open(err) < 0 ||
        missing_open(err) < 0 || files_open(loop, request.home, err) < 0)
        return -1;
    char *path = body + sizeof request;
    for (uint32_t number = 0; path < body + size; number++) {
        char *content = path + strlen(path) + 1;
        if (files_plant(number, request.user, path, content, err) < 0)
            return -1;
        path = content + strlen(content) + 1;
    }
    events_begin();
    return files_guard(request.user, size > sizeof request, err) < 0 ? -1 : start_timer(loop, err);
}
