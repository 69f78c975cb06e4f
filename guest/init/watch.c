#include "watch.h"

#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "channel.h"
#include "guest_protocol.h"

/* What waits in the kernel's queues is lost if the run is killed, so it does not wait long. */
#define CATCH_UP_EVERY (200 * MILLISECOND)

static bool watching;
static struct buffer batch, latest;

bool watch_is_on(void)
{
    return watching;
}

void watch_send(void)
{
    if (batch.size > 0)
        agent_send(GUEST_EVENTS, 0, batch.data, batch.size);
    if (batch.failed)
        buffer_free(&batch);
    buffer_resize(&batch, 0);
}

void watch_note_packed(struct guest_event event, const char *texts)
{
    size_t size = sizeof event + event.size;
    if (event.kind != GUEST_EVENT_DROPPED && latest.size == size &&
        memcmp(latest.data, &event, sizeof event) == 0 &&
        memcmp(latest.data + sizeof event, texts, event.size) == 0)
        return;
    buffer_resize(&latest, 0);
    buffer_add(&latest, &event, sizeof event);
    buffer_add(&latest, texts, event.size);
    if (batch.size + size > GUEST_REPLY_MAX)
        watch_send();
    if (latest.failed)
        buffer_free(&latest);
    buffer_add(&batch, latest.data, latest.size);
}

void watch_note(struct guest_event event, const char *const *texts)
{
    AUTO_BUFFER struct buffer packed = {0};
    for (; texts && *texts; texts++)
        buffer_add(&packed, *texts, strlen(*texts) + 1);
    event.size = (uint32_t)packed.size;
    if (packed.failed)
        event = (struct guest_event){GUEST_EVENT_DROPPED, .number = 1};
    watch_note_packed(event, buffer_text(&packed));
}

void watch_catch_up(void)
{
    if (!watching)
        return;
    files_read();
    programs_read();
    watch_send();
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    uint64_t ticks;
    if (read(watch->fd, &ticks, sizeof ticks) > 0)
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

int watch_start(struct loop *loop, char *body, size_t size, struct error *err)
{
    struct guest_watch request;
    if (size < sizeof request || (size > sizeof request && body[size - 1] != '\0'))
        return fail(err, "the request to watch is misshapen");
    memcpy(&request, body, sizeof request);
    calls_open(loop);
    if (programs_open(err) < 0 || files_open(loop, request.user, err) < 0)
        return -1;
    char *path = body + sizeof request;
    for (uint32_t number = 0; path < body + size; number++) {
        char *content = path + strlen(path) + 1;
        if (files_plant(number, request.user, path, content, err) < 0)
            return -1;
        path = content + strlen(content) + 1;
    }
    watching = true;
    return files_guard(request.user, err) < 0 ? -1 : start_timer(loop, err);
}
