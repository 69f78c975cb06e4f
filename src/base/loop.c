#include "base/loop.h"

#include <errno.h>
#include <stddef.h>

#include "base/clock.h"
#include "base/fd.h"

#define POLL_TIME (MILLISECOND / 4)
#define REST_MAX 255

int loop_open(struct loop *loop, struct error *err)
{
    *loop = (struct loop){.fd = epoll_create1(EPOLL_CLOEXEC)};
    return loop->fd < 0 ? fail_errno(err, "create an event loop") : 0;
}

void loop_close(struct loop *loop)
{
    close_fd(&loop->fd);
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    if (events == watch->events)
        return 0;
    if (events == 0)
        for (int i = 0; i < loop->batch_size; i++)
            if (loop->batch[i].data.ptr == watch)
                loop->batch[i].data.ptr = NULL;
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int result = epoll_ctl(loop->fd, operation, watch->fd, &event);
    if (result == 0 || events == 0)
        watch->events = events;
    return result;
}

void loop_drop(struct loop *loop, struct watch *watch)
{
    loop_watch(loop, watch, 0);
    close_fd(&watch->fd);
}

/* Each poll that finds nothing doubles the rest before the next, so that it costs little when
 * events are sparse, or when their sender needs this CPU. */
static int poll_briefly(struct loop *loop)
{
    if (loop->rest > 0) {
        loop->rest--;
        return 0;
    }
    int count = 0;
    for (uint64_t end = clock_now() + POLL_TIME; count == 0 && clock_now() < end;)
        count = epoll_wait(loop->fd, loop->batch, LOOP_BATCH, 0);
    loop->rest = count ? 0 : loop->next_rest;
    loop->next_rest = count ? loop->next_rest / 2 : (2 * loop->next_rest + 1) & REST_MAX;
    return count;
}

int loop_step(struct loop *loop, int timeout_ms)
{
    int count = loop->eager && timeout_ms < 0 ? poll_briefly(loop) : 0;
    if (count == 0)
        count = epoll_wait(loop->fd, loop->batch, LOOP_BATCH, timeout_ms);
    if (count < 0)
        return errno == EINTR ? 0 : -1;
    loop->batch_size = count;
    for (int i = 0; i < count; i++) {
        struct watch *watch = loop->batch[i].data.ptr;
        if (watch)
            watch->ready(watch, loop->batch[i].events);
    }
    loop->batch_size = 0;
    return count;
}
