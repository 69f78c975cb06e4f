/* Hears of the host's changes through inotify. Only folders that the guest has been shown are
 * watched, so following costs nothing at the start. A report only says where to look. */
#include "stage/node.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define WATCHED                                                                                    \
    (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_ONLYDIR |       \
     IN_DONT_FOLLOW | IN_EXCL_UNLINK)
#define DELAY (500 * MILLISECOND)
#define READ_STEP (16 * KIB)

struct deferred {
    uint64_t due;
    struct node *folder;
    uint32_t heard;
    char name[NAME_MAX + 1];
};

void hear_unwatch(struct stage *stage, struct node *folder)
{
    if (folder->folder->watch)
        table_remove(&stage->setup.news->watches, &folder->folder->watch_link);
    folder->folder->watch = 0;
}

void hear_watch(struct stage *stage, struct node *folder)
{
    struct news *news = stage->setup.news;
    char inside[PATH_MAX], path[PATH_MAX];
    if (!stage->setup.path || node_host_path(folder, inside) < 0 ||
        host_path_join(path, stage->setup.path, *inside ? inside : ".") < 0)
        return;
    int watch = inotify_add_watch(news->inotify, path, WATCHED);
    if (watch < 0 && (errno == ENOSPC || errno == ENOMEM))
        stage_notice(stage, &stage->told_unwatched, STAGE_NOTICE_UNWATCHED, *inside ? inside : ".");
    hear_unwatch(stage, folder);
    if (watch <= 0)
        return;
    folder->folder->watch = watch;
    table_add(&news->watches, &folder->folder->watch_link, table_hash_number((uint64_t)watch));
}

static void set_timer(const struct news *news, uint64_t due)
{
    timerfd_settime(news->timer, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = clock_timespec(due)}, NULL);
}

void hear_later(struct node *folder, const char *name, uint32_t heard)
{
    struct news *news = folder->folder->stage->setup.news;
    struct deferred deferred = {clock_read(CLOCK_MONOTONIC) + DELAY, folder, heard | HEARD_LATE};
    text_copy(deferred.name, sizeof deferred.name, name);
    if (news->deferred.size == 0)
        set_timer(news, deferred.due);
    if (news->deferred.size > NEWS_BACKLOG_MAX)
        news->missed = true;
    else
        buffer_add(&news->deferred, &deferred, sizeof deferred);
}

/* The stages that have been disturbed, and need their pass and their journal written. */
struct round {
    struct stage *stages[NEWS_STAGES_MAX];
    size_t count;
};

static void enter(struct round *round, struct stage *stage)
{
    for (size_t i = 0; i < round->count; i++)
        if (round->stages[i] == stage)
            return;
    round->stages[round->count++] = stage;
    stage_allow_delay(stage, NULL);
}

static void hear_deferred(struct news *news, struct round *round)
{
    size_t done = 0;
    for (struct deferred next; done < news->deferred.size; done += sizeof next) {
        memcpy(&next, news->deferred.data + done, sizeof next);
        if (next.due > clock_read(CLOCK_MONOTONIC)) {
            set_timer(news, next.due);
            break;
        }
        enter(round, next.folder->folder->stage);
        const struct entry *entry = folder_find(next.folder->folder->stage, next.folder, next.name);
        if (!entry || (entry->node && entry->node->in_journal))
            follow_name(next.folder, next.name, next.heard);
    }
    buffer_drop_front(&news->deferred, done);
}

/* Several nodes can stand for one folder, and looking at one can change the table. */
static void hear_event(struct news *news, struct round *round, const struct inotify_event *event)
{
    struct folder *folders[NEWS_STAGES_MAX];
    size_t count = 0;
    uint64_t hash = table_hash_number((uint64_t)event->wd);
    for (struct table_link *link = NULL;
         count < ARRAY_SIZE(folders) && (link = table_find(&news->watches, hash, link));)
        folders[count++] = CONTAINER_OF(link, struct folder, watch_link);
    for (size_t i = 0; i < count; i++) {
        enter(round, folders[i]->stage);
        if (event->mask & IN_IGNORED)
            hear_unwatch(folders[i]->stage, folders[i]->node);
        else if (event->len && host_name_is_valid(event->name, strlen(event->name)))
            follow_name(folders[i]->node, event->name, event->mask);
    }
}

void stage_hear(struct news *news)
{
    struct round round = {0};
    _Alignas(struct inotify_event) char batch[READ_STEP];
    for (ssize_t got; (got = read(news->inotify, batch, sizeof batch)) > 0;) {
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (const void *)(batch + at);
            at += (ssize_t)(sizeof *event + event->len);
            news->missed |= (event->mask & IN_Q_OVERFLOW) || news->queue.size > NEWS_BACKLOG_MAX;
            if (!news->missed)
                hear_event(news, &round, event);
        }
    }
    hear_deferred(news, &round);
    for (size_t i = 0; i < round.count; i++) {
        follow_pass(round.stages[i]);
        stage_flush(round.stages[i]);
    }
}
