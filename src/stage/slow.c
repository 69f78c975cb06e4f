/* Decides which reads and copies become errands, and takes in what those have done. Whenever an
 * errand cannot be had, the work is done on the spot. */
#include "stage/node.h"

#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"

void stage_allow_delay(struct stage *stage, uint64_t *ticket)
{
    stage->ticket = ticket;
    if (ticket)
        *ticket = 0;
}

/* A copy that failed leaves the node as it was, so the repeated call meets the error itself. */
static void finish(struct stage *stage, struct errand *errand)
{
    int result = errand_join(errand);
    close_fd(&errand->from);
    errand->ticket = 0;
    if (!errand->node)
        return;
    errand->node->copying = false;
    stage->bytes -= errand->reserved;
    stage->files--;
    content_adopt(stage, errand->node, errand->number, errand->to, result);
}

static struct errand *find_ticket(struct stage *stage, uint64_t ticket)
{
    for (size_t i = 0; i < ERRANDS_MAX; i++)
        if (stage->errands[i].ticket == ticket)
            return &stage->errands[i];
    return NULL;
}

static struct errand *find_copy(struct stage *stage, const struct node *node)
{
    for (size_t i = 0; i < ERRANDS_MAX; i++)
        if (stage->errands[i].ticket && stage->errands[i].node == node)
            return &stage->errands[i];
    return NULL;
}

bool stage_is_ready(struct stage *stage, uint64_t ticket)
{
    if (ticket == STAGE_TICKET_WANTED)
        return stage->wanted_count > 0 || news_waits(stage->setup.news);
    struct errand *errand = find_ticket(stage, ticket);
    if (!errand || !errand->done)
        return !errand;
    finish(stage, errand);
    if (errand->node)
        node_settle(stage, errand->node);
    return true;
}

void slow_finish_all(struct stage *stage)
{
    for (size_t i = 0; i < ERRANDS_MAX; i++)
        if (stage->errands[i].ticket)
            finish(stage, &stage->errands[i]);
}

int slow_await_copy(struct stage *stage, const struct node *node)
{
    struct errand *errand = node->copying ? find_copy(stage, node) : NULL;
    if (errand && stage->ticket) {
        *stage->ticket = errand->ticket;
        return -EINPROGRESS;
    }
    if (errand)
        finish(stage, errand);
    return 0;
}

/* The errand gets descriptors of its own, since the stage closes those that it has not used lately.
 */
static bool send_out(struct stage *stage, struct errand plan)
{
    struct errand *errand = stage->ticket ? find_ticket(stage, 0) : NULL;
    if (!errand)
        return false;
    *errand = plan;
    errand->bell = stage->setup.news->bell;
    errand->from = fcntl(plan.from, F_DUPFD_CLOEXEC, 0);
    errand->to = plan.node ? fcntl(plan.to, F_DUPFD_CLOEXEC, 0) : -1;
    if (errand->from < 0 || (plan.node && errand->to < 0) || !errand_start(errand)) {
        close_fd(&errand->from);
        close_fd(&errand->to);
        return false;
    }
    *stage->ticket = errand->ticket = ++stage->last_ticket;
    return true;
}

int slow_copy(struct stage *stage, struct node *node, uint64_t number, int from, int to,
              uint64_t size)
{
    uint64_t bytes = min_u64(size, node->attributes.bytes_used);
    struct errand plan = {
        .node = node, .number = number, .reserved = bytes, .from = from, .to = to, .size = size};
    if (bytes < STAGE_SLOW_COPY || !send_out(stage, plan))
        return host_copy(from, to, size) < 0 ? -errno : 0;
    node->copying = true;
    stage->bytes += bytes;
    stage->files++;
    return -EINPROGRESS;
}

ssize_t slow_read(struct stage *stage, int fd, const struct iovec *parts, int count,
                  uint64_t offset, uint64_t file_size)
{
    if (stage->ticket && !stage->cannot_tell) {
        uint64_t size = 0;
        for (int i = 0; i < count; i++)
            size += parts[i].iov_len;
        size = min_u64(size, file_size - min_u64(offset, file_size));
        ssize_t got = preadv2(fd, parts, count, (off_t)offset, RWF_NOWAIT);
        if (got >= (ssize_t)size)
            return got;
        stage->cannot_tell = got < 0 && errno == EOPNOTSUPP;
        if (!stage->cannot_tell &&
            send_out(stage, (struct errand){.from = fd, .offset = offset, .size = size}))
            return -EINPROGRESS;
    }
    ssize_t got = preadv(fd, parts, count, (off_t)offset);
    return got < 0 ? -errno : got;
}
