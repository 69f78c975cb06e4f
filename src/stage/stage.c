/* The stage as a whole: its life, its caps and its journal. */
#include "stage/node.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

#define UNWRITTEN_MAX (32 * KIB)
#define SKEW_SECONDS_MAX UINT64_C(60)
#define TIME_STEP 1000 /* nanoseconds; some programs keep only microseconds */

_Static_assert(STAGE_TOP == JOURNAL_TOP_NODE, "the journal names nodes by their ids");

struct stage *stage_open(const struct stage_setup *setup, struct error *err)
{
    struct stat status;
    if (fstat(setup->view->top, &status) < 0) {
        error_set_errno(err, "look at the workspace");
        return NULL;
    }
    struct stage *stage = malloc(sizeof *stage);
    struct node *top = NULL;
    if (stage) {
        *stage = (struct stage){.setup = *setup,
                                .seed = table_seed(),
                                .device = status.st_dev,
                                .journal = -1,
                                .last_file = setup->last_file};
        TAILQ_INIT(&stage->recollections);
        STAILQ_INIT(&stage->folders);
        top = node_from_host(stage, NULL, "", &status);
    }
    if (top) {
        top->folder->parent = top;
        top->in_journal = true;
        if ((setup->saved ? load_stage(stage, err) : inherit_changes(stage, err)) == 0)
            return stage;
    } else {
        error_set(err, "out of memory");
    }
    stage_close(stage);
    return NULL;
}

static void destroy(struct table_link *link)
{
    free(link); /* the first member of an entry and of a claim */
}

void stage_close(struct stage *stage)
{
    if (!stage)
        return;
    slow_finish_all(stage);
    stage_flush(stage);
    for (size_t i = 0; i < OPEN_FILES_MAX; i++)
        if (stage->open_files[i].node)
            close_fd(&stage->open_files[i].fd);
    for (struct folder *folder = STAILQ_FIRST(&stage->folders); folder;
         folder = STAILQ_NEXT(folder, later))
        hear_unwatch(stage, folder->node);
    table_clear(&stage->entries, destroy);
    table_clear(&stage->claims, destroy);
    table_clear(&stage->nodes, node_destroy);
    buffer_free(&stage->unwritten);
    buffer_free(&stage->removed);
    close_fd(&stage->journal);
    free(stage);
}

void stage_follow_clock(struct stage *stage, struct timespec guest, bool was_set)
{
    uint64_t host = clock_read(CLOCK_REALTIME);
    if ((uint64_t)guest.tv_sec - host / SECOND + SKEW_SECONDS_MAX > 2 * SKEW_SECONDS_MAX)
        return;
    uint64_t now = (uint64_t)guest.tv_sec * SECOND + (uint64_t)guest.tv_nsec;
    stage->skew = now - host;
    if (was_set && stage->last_time > now + SECOND)
        stage->last_time = now;
}

/* Always later than the time before, so that make sees changes in the order they were made. */
struct timespec stage_now(struct stage *stage)
{
    stage->last_time =
        max_u64(clock_read(CLOCK_REALTIME) + stage->skew, stage->last_time + TIME_STEP);
    return clock_timespec(stage->last_time);
}

void stage_notice(struct stage *stage, bool *told, const char *kind, const char *text)
{
    if (!*told && stage->setup.notice)
        stage->setup.notice(stage->setup.context, kind, text);
    *told = true;
}

struct stage_usage stage_usage(const struct stage *stage)
{
    return (struct stage_usage){stage->bytes + stage->memory, stage->setup.bytes_max, stage->files,
                                stage->setup.files_max};
}

static int refuse_full(struct stage *stage, const char *cap)
{
    stage_notice(stage, &stage->told_full, STAGE_NOTICE_FULL, cap);
    return -ENOSPC;
}

int stage_admit(struct stage *stage, uint64_t bytes, uint64_t files)
{
    if (stage->setup.folder < 0)
        return -EROFS;
    if (stage->broken)
        return -EIO;
    struct stage_usage usage = stage_usage(stage);
    if (bytes > usage.bytes_max - min_u64(usage.bytes, usage.bytes_max))
        return refuse_full(stage, "bytes");
    if (files > usage.files_max - min_u64(usage.files, usage.files_max))
        return refuse_full(stage, "files");
    return 0;
}

int stage_admit_memory(struct stage *stage, uint64_t bytes)
{
    return stage->memory + bytes > STAGE_MEMORY_MAX ? -ENOSPC : stage_admit(stage, bytes, 0);
}

/* The journal is made by the first change, so a run that makes none leaves an empty folder. */
static int write_journal(struct stage *stage, struct error *err)
{
    uint64_t limit = max_u64(stage->setup.bytes_max, STAGE_JOURNAL_LEAST);
    if (stage->unwritten.failed)
        return fail_memory(err);
    if (stage->journal_size + stage->unwritten.size > limit)
        return fail(err, "its journal of changes has reached %s", text_size(limit).text);
    if (stage->journal < 0)
        stage->journal =
            open_beneath(stage->setup.folder, JOURNAL_NAME, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (stage->journal < 0 ||
        write_full(stage->journal, stage->unwritten.data, stage->unwritten.size) < 0)
        return fail_errno(err, "write its journal");
    stage->journal_size += stage->unwritten.size;
    buffer_resize(&stage->unwritten, 0);
    return 0;
}

int stage_flush(struct stage *stage)
{
    struct error err;
    if (!stage->broken && (stage->unwritten.size || stage->unwritten.failed) &&
        write_journal(stage, &err) < 0)
        stage_notice(stage, &stage->broken, STAGE_NOTICE_BROKEN, err.text);
    return stage->broken ? -EIO : 0;
}

void stage_remove_file(struct stage *stage, uint64_t number)
{
    if (stage->is_pinned && (number <= stage->last_pinned || number >= JOURNAL_OTHERS_FILES))
        buffer_add(&stage->removed, &number, sizeof number);
    else
        unlinkat(stage->setup.folder, journal_content_name(number).text, 0);
}

void stage_unpin(struct stage *stage)
{
    const uint64_t *numbers = (const void *)stage->removed.data;
    stage->is_pinned = false;
    for (size_t i = 0; i < stage->removed.size / sizeof *numbers; i++)
        stage_remove_file(stage, numbers[i]);
    buffer_free(&stage->removed);
}

void stage_record(struct stage *stage, const struct journal_record *record)
{
    bool is_orphans =
        (record->type == JOURNAL_MODE || record->type == JOURNAL_CONTENT) && !record->node;
    if (stage->broken || is_orphans)
        return;
    if (stage->journal_size == 0 && stage->unwritten.size == 0)
        journal_encode_start(&stage->unwritten);
    journal_encode(&stage->unwritten, record);
    if (stage->unwritten.size >= UNWRITTEN_MAX)
        stage_flush(stage);
}
