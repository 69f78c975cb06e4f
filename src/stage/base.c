/* Bases: the bytes that the guest's change to a file starts from. The host may have changed the
 * file between the guest's reading it and its writing it, so small files are recollected as they
 * are read. A base that cannot be had costs only the merge, so no failure here is an error. */
#include "stage/node.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "stage/changes.h"

#define RECOLLECTED_FILE_MAX MIB
#define RECOLLECTED_MAX (32 * MIB)
/* Bases may take this part of the stage's caps on top of them, and those of files that the guest
 * has not read only a quarter of that, so that removing a large tree leaves room. */
#define SHARE_OF_CAPS 16
#define SHARE_IF_UNREAD 64
#define BLOCK_SIZE 4096

struct recollection {
    TAILQ_ENTRY(recollection) others;
    struct node *node;
    size_t size;
    char bytes[];
};

/* A rename or a change of mode on the host leaves the bytes as they were. */
static bool is_seen(const struct node *node, const struct stat *status)
{
    struct host_state now = host_state_of(status);
    return now.inode == node->seen.inode && now.size == node->seen.size &&
           now.modified == node->seen.modified;
}

/* What else is in git's folder is never merged or applied. */
static bool needs_base(const struct stage *stage, const struct node *node)
{
    return stage->setup.folder >= 0 && !node->base && !node->folder && !node->in_journal &&
           (!node->origin->folder->repository || strcmp(node->name, "index") == 0);
}

void base_forget(struct stage *stage, struct node *node)
{
    AUTO_FREE struct recollection *old = take_pointer(&node->recollection);
    if (old) {
        TAILQ_REMOVE(&stage->recollections, old, others);
        stage->recollected -= sizeof *old + old->size;
    }
}

void base_remember(struct stage *stage, struct node *node, int fd)
{
    size_t size = node->seen.size;
    if (node->remembered || node->held >= 0 || size > RECOLLECTED_FILE_MAX ||
        !needs_base(stage, node))
        return;
    node->remembered = true;
    struct stat status;
    AUTO_FREE struct recollection *fresh = malloc(sizeof *fresh + size);
    if (!fresh || pread_full(fd, fresh->bytes, size, 0) != (ssize_t)size ||
        fstat(fd, &status) < 0 || !is_seen(node, &status))
        return;
    fresh->node = node;
    fresh->size = size;
    stage->recollected += sizeof *fresh + size;
    TAILQ_INSERT_TAIL(&stage->recollections, fresh, others);
    node->recollection = take_pointer(&fresh);
    while (stage->recollected > RECOLLECTED_MAX)
        base_forget(stage, TAILQ_FIRST(&stage->recollections)->node);
}

static bool copy_from_host(const struct stage *stage, const struct node *node, int to)
{
    char path[PATH_MAX], target[PATH_MAX];
    struct stat status;
    int top = stage->setup.view->top;
    if (node->held >= 0)
        return host_copy(node->held, to, node->seen.size) == 0;
    if (node_host_path(node, path) < 0)
        return false;
    if (S_ISLNK(node->seen.mode))
        return host_read_link(top, path, target) == 0 && host_status(top, path, &status) == 0 &&
               is_seen(node, &status) && write_full(to, target, strlen(target)) == 0;
    AUTO_CLOSE int from = host_open_file(top, path, &status);
    return from >= 0 && is_seen(node, &status) && host_copy(from, to, node->seen.size) == 0 &&
           fstat(from, &status) == 0 && is_seen(node, &status);
}

uint64_t base_keep(struct stage *stage, struct node *node)
{
    uint64_t bytes = round_up(node->seen.size, BLOCK_SIZE);
    uint64_t share = node->was_read ? SHARE_OF_CAPS : SHARE_IF_UNREAD;
    if (!needs_base(stage, node) || node->seen.size > CHANGES_BASE_MAX ||
        stage->base_bytes + bytes > stage->setup.bytes_max / share ||
        stage->base_files >= stage->setup.files_max / share)
        return node->base;
    uint64_t number = ++stage->last_file;
    struct content_name name = journal_content_name(number);
    AUTO_CLOSE int fd =
        open_beneath(stage->setup.folder, name.text, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return 0;
    const struct recollection *known = node->recollection;
    if (known ? write_full(fd, known->bytes, known->size) < 0 : !copy_from_host(stage, node, fd)) {
        unlinkat(stage->setup.folder, name.text, 0);
        return 0;
    }
    base_forget(stage, node);
    stage->base_bytes += bytes;
    stage->base_files++;
    return node->base = number;
}

void base_remove(struct stage *stage, uint64_t number)
{
    struct stat status;
    if (!number || stage_flush(stage) < 0)
        return;
    struct content_name name = journal_content_name(number);
    if (number < JOURNAL_OTHERS_FILES &&
        fstatat(stage->setup.folder, name.text, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        stage->base_bytes -=
            min_u64(stage->base_bytes, round_up((uint64_t)status.st_size, BLOCK_SIZE));
        stage->base_files -= stage->base_files > 0;
    }
    stage_remove_file(stage, number);
}

void base_drop(struct stage *stage, struct node *node)
{
    base_forget(stage, node);
    if (node->in_journal)
        return;
    if (!node->shares_base)
        base_remove(stage, node->base);
    node->base = 0;
    node->shares_base = node->remembered = false;
}

void base_catch_up(struct stage *stage, struct node *node)
{
    if (!node->outdated || node->in_journal)
        return;
    base_drop(stage, node);
    node->seen = node->shown;
    node->outdated = false;
}
