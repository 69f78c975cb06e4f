#include "stage/news.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

#include "base/fd.h"
#include "guest_protocol.h"

int news_open(struct news *news, bool follows, struct error *err)
{
    *news =
        (struct news){.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .inotify = -1, .timer = -1};
    if (news->bell < 0)
        return fail_errno(err, "make an event for the workspace");
    if (!follows)
        return 0;
    if ((news->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0 &&
        (news->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) >= 0)
        return 0;
    error_set_errno(err, "follow the host's edits");
    return fail_advise(err, "Raise fs.inotify.max_user_instances, or give --no-follow");
}

static void leave(struct table_link *link)
{
    (void)link;
}

void news_close(struct news *news)
{
    close_fd(&news->bell);
    close_fd(&news->inotify);
    close_fd(&news->timer);
    buffer_free(&news->queue);
    buffer_free(&news->deferred);
    table_clear(&news->watches, leave);
}

void news_add(struct news *news, uint64_t folder, uint64_t node, uint32_t events, const char *name)
{
    if (!news_waits(news))
        eventfd_write(news->bell, 1);
    struct guest_fs_change change = {folder, node, events, (uint32_t)strlen(name)};
    if (!buffer_reserve(&news->queue, sizeof change + change.name_size))
        return;
    buffer_add(&news->queue, &change, sizeof change);
    buffer_add(&news->queue, name, change.name_size);
}

bool news_waits(const struct news *news)
{
    return news->queue.size > 0 || news->requests > 0;
}

size_t news_take(struct news *news, char *out, size_t room)
{
    size_t size = 0;
    for (struct guest_fs_change change; news->sent < news->queue.size;) {
        const char *next = news->queue.data + news->sent;
        memcpy(&change, next, sizeof change);
        size_t step = sizeof change + change.name_size;
        if (step > room - size)
            return size;
        memcpy(out + size, next, step);
        size += step;
        news->sent += step;
    }
    buffer_free(&news->queue);
    news->sent = 0;
    return size;
}
