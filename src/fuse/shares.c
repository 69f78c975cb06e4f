/* The server as a whole: its shares, and what concerns them all. */
#include "fuse/request.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "guest_protocol.h"
#include "stage/tracked.h"

_Static_assert(FUSE_TICKET_IDLE == STAGE_TICKET_WANTED, "only that request waits for no work");
_Static_assert(1 + FUSE_SHARES_MAX <= NEWS_STAGES_MAX, "the news serve every share");

/* What the supervisor says of hidden files and of reads holds only for the workspace. */
static void pass_notice(void *context, const char *kind, const char *text)
{
    const struct share *share = context;
    const struct fuse_server *server = share->server;
    if (server->notice && !(share->view.is_extra && strcmp(kind, STAGE_NOTICE_SECRET) == 0))
        server->notice(server->context, kind, text);
}

static int open_stage(struct share *share, const struct fuse_setup *whole, int folder,
                      const char *path, struct error *err)
{
    const struct fuse_settings *settings = whole->settings;
    struct fuse_server *server = share->server;
    struct stage_setup setup = {.view = &share->view,
                                .folder = folder,
                                .owner = settings->owner,
                                .bytes_max = settings->stage_bytes,
                                .files_max = settings->stage_files,
                                .notice = pass_notice,
                                .context = share,
                                .tells_reads = settings->tells_reads && !share->view.is_extra,
                                .news = &server->news,
                                .path = settings->follows ? path : NULL,
                                .id_bits = share->id_bits,
                                .descriptors = settings->descriptors,
                                .last_file = settings->last_file};
    share->has_folder = folder >= 0;
    if (fuse_find_saved(whole, share, &setup, err) < 0)
        return -1;
    return (share->stage = stage_open(&setup, err)) ? 0 : -1;
}

/* Returns whether the index has changed since it was last read. */
static bool read_index(struct fuse_server *server)
{
    struct stat status;
    AUTO_CLOSE int index = server->work_tree && server->index
                               ? host_open_file(server->git_folder, server->index, &status)
                               : -1;
    if (index < 0)
        return false;
    struct host_state state = host_state_of(&status);
    if (host_state_same(&server->index_state, &state))
        return false;
    server->index_state = state;
    strings_free(&server->work_tree->view.tracked);
    tracked_list(index, &server->work_tree->view.tracked);
    return true;
}

static int open_share(struct share *share, const struct fuse_share *spec,
                      const struct fuse_setup *setup, struct error *err)
{
    struct view *view = &share->view;
    share->kind = spec->kind;
    *view = (struct view){.top = spec->top, .index = -1, .is_extra = true};
    switch (spec->kind) {
    case SHARE_MOUNT:
        view->index = tracked_open_inner_index(spec->top, "");
        break;
    case SHARE_GIT:
        view_add_git_names(&view->only);
        share->server->git_folder = spec->top;
        share->server->index = spec->detail;
        break;
    case SHARE_WORK_TREE:
        view->around = spec->detail;
        share->server->work_tree = share;
        break;
    default:
        strings_add(&view->hide, "*");
    }
    if (view->only.failed || view->hide.failed)
        return fail_memory(err);
    return open_stage(share, setup, spec->stage, spec->kind == SHARE_HISTORY ? NULL : spec->path,
                      err);
}

static int open_shares(struct fuse_server *server, const struct fuse_setup *setup,
                       struct error *err)
{
    const struct fuse_settings *settings = setup->settings;
    struct share *workspace = server->shares;
    server->share_count = 1 + setup->share_count;
    for (size_t i = 0; i < server->share_count; i++)
        server->shares[i] =
            (struct share){server, .view.index = -1, .kind = SHARE_WORKSPACE,
                           .id_bits = setup->share_count ? (i + 1) << FUSE_SHARE_SHIFT : 0};
    workspace->view = (struct view){.top = setup->workspace, .index = setup->extra};
    if (news_open(&server->news, settings->follows, err) < 0)
        return -1;
    fuse_restore_news(setup, &server->news);
    if (setup->workspace >= 0 &&
        (view_unpack(&workspace->view, settings->patterns, sizeof settings->patterns, err) < 0 ||
         open_stage(workspace, setup, setup->stage, setup->path, err) < 0))
        return -1;
    for (size_t i = 0; i < setup->share_count; i++)
        if (open_share(&server->shares[1 + i], &setup->shares[i], setup, err) < 0)
            return -1;
    read_index(server);
    return 0;
}

struct fuse_server *fuse_server_open(const struct fuse_setup *setup, struct error *err)
{
    /* Its buffers are not cleared, so that their pages cost nothing until they are used. */
    struct fuse_server *server = malloc(sizeof *server);
    if (!server) {
        error_set(err, "out of memory");
        return NULL;
    }
    memset(server, 0, offsetof(struct fuse_server, parts));
    server->notice = setup->notice;
    server->context = setup->context;
    if (open_shares(server, setup, err) == 0)
        return server;
    fuse_server_close(server);
    return NULL;
}

void fuse_server_close(struct fuse_server *server)
{
    if (!server)
        return;
    for (struct share *share = server->shares; share < server->shares + server->share_count;
         share++) {
        stage_close(share->stage);
        if (share->view.is_extra)
            close_fd(&share->view.index);
        view_free(&share->view);
    }
    news_close(&server->news);
    free(server);
}

struct share *fuse_share_of(struct fuse_server *server, uint64_t id)
{
    uint64_t number = (id >> FUSE_SHARE_SHIFT) - (server->share_count > 1);
    return number < server->share_count && server->shares[number].stage ? &server->shares[number]
                                                                        : NULL;
}

struct share *fuse_first_share(struct fuse_server *server)
{
    return &server->shares[server->shares[0].stage ? 0 : 1];
}

static const struct share *past_shares(const struct fuse_server *server)
{
    return server->shares + server->share_count;
}

int fuse_flush(struct fuse_server *server)
{
    int result = 0;
    for (struct share *share = fuse_first_share(server); share < past_shares(server); share++)
        result = stage_flush(share->stage) < 0 ? -EIO : result;
    return result;
}

void fuse_set_clock(struct fuse_server *server, struct timespec guest, bool was_set)
{
    for (struct share *share = fuse_first_share(server); share < past_shares(server); share++)
        stage_follow_clock(share->stage, guest, was_set);
}

void fuse_server_idle(struct fuse_server *server)
{
    fuse_flush(server);
}

bool fuse_server_is_ready(struct fuse_server *server, uint64_t ticket)
{
    if (ticket == STAGE_TICKET_WANTED)
        return stage_is_ready(fuse_first_share(server)->stage, ticket);
    return stage_is_ready(fuse_share_of(server, ticket)->stage, ticket & FUSE_OWN_BITS);
}

int fuse_server_bell(const struct fuse_server *server)
{
    return server->news.bell;
}

static void sync_all(struct fuse_server *server)
{
    server->news.missed = false;
    read_index(server);
    for (struct share *share = fuse_first_share(server); share < past_shares(server); share++)
        stage_sync(share->stage);
}

int fuse_server_sync(struct fuse_server *server, int applied, bool is_from_later, struct error *err)
{
    struct stage *workspace = server->shares[0].stage;
    if (applied >= 0 && workspace && stage_take_applied(workspace, applied, is_from_later, err) < 0)
        return -1;
    sync_all(server);
    server->news.requests++;
    eventfd_write(server->news.bell, 1);
    return 0;
}

void fuse_server_ears(const struct fuse_server *server, int ears[2])
{
    ears[0] = server->news.inotify;
    ears[1] = server->news.timer;
}

void fuse_server_hear(struct fuse_server *server)
{
    stage_hear(&server->news);
    if (server->news.missed && server->news.queue.size == 0)
        sync_all(server);
    else if (read_index(server))
        stage_sync(server->work_tree->stage);
}

size_t fuse_take_changes(struct fuse_server *server, char *out)
{
    struct news *news = &server->news;
    if (news->missed && news->queue.size == 0)
        sync_all(server);
    size_t size = news_take(news, out, GUEST_FS_CHANGES_MAX);
    if (size == 0 && news->requests > 0) {
        char count[24];
        snprintf(count, sizeof count, "%" PRIu64, server->syncs += news->requests);
        news->requests = 0;
        pass_notice(server->shares, STAGE_NOTICE_SYNCED, count);
    }
    return size;
}
