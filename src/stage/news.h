/* What the guest has yet to hear of the host's changes, for all the stages of one mount, and the
 * means by which those hear of them. It serves the same thread as they do. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "stage/table.h"

/* While more than this waits, what the host reports is dropped, and all is compared afterwards. */
#define NEWS_BACKLOG_MAX MIB
#define NEWS_STAGES_MAX 24

struct news {
    int bell;    /* an eventfd: there is news, or slow work has ended */
    int inotify; /* these two are -1 unless the host is followed; call stage_hear when they are
                    ready */
    int timer;
    struct buffer queue; /* of struct guest_fs_change, each followed by its name */
    size_t sent;         /* of that */
    struct table watches;
    struct buffer deferred;
    bool missed;       /* some of the host's reports were dropped */
    uint64_t requests; /* to be told when the guest has heard all */
};

int news_open(struct news *news, bool follows, struct error *err);
void news_close(struct news *news);
/* `events` are inotify's. `node` is 0 unless the guest must drop what it has cached of that. */
void news_add(struct news *news, uint64_t folder, uint64_t node, uint32_t events, const char *name);
bool news_waits(const struct news *news);
/* Moves as many whole changes to `out` as fit, and returns their size. */
size_t news_take(struct news *news, char *out, size_t room);
