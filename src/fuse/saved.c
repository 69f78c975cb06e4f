/* The server in a snapshot: a piece for each share, and one for the news that the guest has yet to
 * hear. */
#include "fuse/request.h"

#include <errno.h>
#include <string.h>

#include "guest_protocol.h"
#include "protocol/saved.h"

#define NEWS_KIND 'n'

struct piece {
    uint64_t kind, number, size; /* of the share, and of the bytes that follow */
};

int fuse_server_save(struct fuse_server *server, struct buffer *out, struct buffer *bounds,
                     struct error *err)
{
    const struct news *news = &server->news;
    struct piece piece = {NEWS_KIND, 0, news->queue.size - news->sent};
    buffer_add(out, &piece, sizeof piece);
    buffer_add(out, buffer_text(&news->queue) + news->sent, piece.size);
    for (size_t i = 0; i < server->share_count; i++) {
        const struct share *share = &server->shares[i];
        struct saved_bound bound = {share->kind};
        size_t start = out->size;
        if (!share->stage)
            continue;
        buffer_add(out, &piece, sizeof piece);
        if ((errno = -stage_save(share->stage, out, &bound.journal_size, &bound.last_file)))
            return fail_errno(err, "save the stage");
        piece = (struct piece){share->kind, i, out->size - start - sizeof piece};
        memcpy(out->data + start, &piece, sizeof piece);
        if (share->has_folder)
            buffer_add(bounds, &bound, sizeof bound);
    }
    return 0;
}

void fuse_server_unpin(struct fuse_server *server)
{
    for (size_t i = 0; i < server->share_count; i++)
        if (server->shares[i].stage)
            stage_unpin(server->shares[i].stage);
}

/* With `number` at UINT64_MAX, any of that kind. */
static const char *find_piece(const struct buffer *saved, uint64_t kind, uint64_t number,
                              size_t *size)
{
    struct piece piece;
    for (size_t at = 0; saved && saved->size - at >= sizeof piece; at += piece.size) {
        memcpy(&piece, saved->data + at, sizeof piece);
        at += sizeof piece;
        if ((*size = piece.size) > saved->size - at)
            break;
        if (piece.kind == kind && (piece.number == number || number == UINT64_MAX))
            return saved->data + at;
    }
    return NULL;
}

/* A guest that boots afresh may have other shares, and needs only those that it had changed. */
int fuse_find_saved(const struct fuse_setup *setup, const struct share *share,
                    struct stage_setup *stage, struct error *err)
{
    if (!setup->saved || (setup->is_cold && !share->has_folder))
        return 0;
    uint64_t number = setup->is_cold ? UINT64_MAX : (uint64_t)(share - share->server->shares);
    stage->saved = find_piece(setup->saved, share->kind, number, &stage->saved_size);
    stage->is_cold = setup->is_cold;
    return stage->saved ? 0 : fail(err, "the snapshot lacks one of its stages");
}

void fuse_restore_news(const struct fuse_setup *setup, struct news *news)
{
    size_t left = 0;
    const char *at = setup->is_cold ? NULL : find_piece(setup->saved, NEWS_KIND, 0, &left);
    for (struct guest_fs_change change; at && left >= sizeof change;) {
        char name[NAME_MAX + 1] = "";
        memcpy(&change, at, sizeof change);
        if (change.name_size > min_u64(NAME_MAX, left - sizeof change))
            return;
        memcpy(name, at + sizeof change, change.name_size);
        news_add(news, change.folder, change.node, change.events, name);
        at += sizeof change + change.name_size;
        left -= sizeof change + change.name_size;
    }
}
