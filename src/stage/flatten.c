/* From a journal's tree to a list of changes. It lists what the host had and what the guest left as
 * separate halves, sorts them, and joins the two halves of each path. */
#include "stage/changes.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/glob.h"
#include "stage/history.h"

struct walk {
    struct history *history;
    const struct view *view;
    const struct changes *applied;
    struct changes *out;
    /* Shared by all levels, to keep the recursion's frames small. */
    char path[PATH_MAX], origin[PATH_MAX], target[PATH_MAX];
};

static bool enter(struct walk *walk, const char *name)
{
    bool fits = host_path_join(walk->path, walk->path, name) == 0;
    walk->out->too_long += !fits;
    return fits;
}

/* Adds the guest's half for the host's file at `origin`, whose content the guest left alone. */
static int add_unwritten(struct walk *walk, const char *origin, uint32_t mode, uint64_t copy,
                         struct error *err)
{
    struct change change = {walk->path, .mode = mode, .content = S_ISREG(mode) ? copy : 0,
                            .text = S_ISREG(mode) ? (char *)origin : NULL};
    change.moved = !S_ISDIR(mode);
    if (S_ISLNK(mode)) {
        /* If the host has removed or replaced it, there is nothing left to move. */
        if (host_read_link(walk->view->top, origin, walk->target) < 0)
            return 0;
        change.text = walk->target;
    }
    return changes_add(walk->out, &change, err);
}

static int collect(void *context, const char *name, mode_t type)
{
    (void)type;
    strings_add(context, name);
    return 0;
}

static int walk_moved(struct walk *walk, const struct past_node *folder, struct error *err);

static int fail_unless_closed(const struct walk *walk, struct error *err)
{
    if (errno != EACCES)
        return fail_errno(err, "look at %s", walk->origin);
    say("%s cannot be moved, since you may not read it", walk->origin);
    return 0;
}

static int add_moved(struct walk *walk, struct error *err)
{
    struct stat status;
    /* The journal says what became of these, even if the host has them only since an apply. */
    const struct past_host *host = history_find_host(walk->history, walk->origin);
    if ((host && host->seen.mode) || changes_find(walk->applied, walk->origin))
        return 0;
    if (host_status(walk->view->top, walk->origin, &status) < 0)
        return errno == ENOENT ? 0 : fail_unless_closed(walk, err);
    if (view_judge(walk->view, walk->origin, S_ISDIR(status.st_mode)) != VIEW_SHOWN)
        return 0;
    if (changes_add(walk->out, &(struct change){walk->origin, host_state_of(&status)}, err) < 0 ||
        add_unwritten(walk, walk->origin, status.st_mode, 0, err) < 0)
        return -1;
    return S_ISDIR(status.st_mode) ? walk_moved(walk, NULL, err) : 0;
}

/* Moves along all in the host's folder `walk->origin` of which the journal says nothing. */
static int walk_moved(struct walk *walk, const struct past_node *folder, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    AUTO_CLOSE int fd = host_open_folder(walk->view->top, walk->origin);
    if (fd < 0 && host_is_gone(errno))
        return 0;
    if (fd < 0 || host_list(fd, collect, &names) < 0)
        return fail_unless_closed(walk, err);
    close_fd(&fd);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if ((folder && history_find(walk->history, folder, name)) || !enter(walk, name))
            continue;
        if (host_path_join(walk->origin, walk->origin, name) < 0)
            return fail_errno(err, "look into %s", walk->origin);
        if (add_moved(walk, err) < 0)
            return -1;
        path_go_up(walk->origin);
        path_go_up(walk->path);
    }
    return names.failed ? fail_memory(err) : 0;
}

static int add_node(struct walk *walk, struct past_node *node, struct error *err)
{
    if (node->host && !node->content)
        return add_unwritten(walk, node->host->path, node->mode, node->copy, err);
    struct change change = {walk->path, .mode = node->mode, .content = node->content,
                            .text = S_ISLNK(node->mode) ? node->target : NULL};
    return changes_add(walk->out, &change, err);
}

static int walk_folder(struct walk *walk, struct past_node *folder, struct error *err)
{
    if (folder->visited)
        return fail(err, "it has one folder in two places");
    folder->visited = true;
    folder->moved = folder->host && strcmp(folder->host->path, walk->path) != 0;
    if (folder->moved && view_shows(walk->view, folder->host->path, true) &&
        host_path_join(walk->origin, folder->host->path, "") == 0 &&
        walk_moved(walk, folder, err) < 0)
        return -1;
    for (struct past_name *name = LIST_FIRST(&folder->names); name;
         name = LIST_NEXT(name, siblings)) {
        if (!enter(walk, name->text))
            continue;
        if (add_node(walk, name->node, err) < 0 ||
            (S_ISDIR(name->node->mode) && walk_folder(walk, name->node, err) < 0))
            return -1;
        path_go_up(walk->path);
    }
    return 0;
}

static bool is_unchanged(const struct change *change)
{
    const char *source = change_source(change);
    if (S_ISDIR(change->mode))
        return S_ISDIR(change->before.mode);
    return source && change->mode == change->before.mode && strcmp(source, change->path) == 0;
}

static void join_halves(struct changes *changes)
{
    changes_sort(changes);
    size_t kept = 0;
    for (size_t i = 0; i < changes->count; i++) {
        struct change change = changes->items[i];
        struct change *next = i + 1 < changes->count ? &changes->items[i + 1] : NULL;
        bool joins = next && strcmp(next->path, change.path) == 0;
        if (joins) {
            next->before = change.before;
            next->base = change.base;
        }
        if (joins || is_unchanged(&change)) {
            free(change.path);
            free(change.text);
        } else {
            changes->items[kept++] = change;
        }
    }
    changes->count = kept;
}

/* Marks all at or under the old place of something that the guest still reads from there. */
static void mark_moved(struct changes *changes, const struct past_node *node)
{
    if (!node->host ||
        (S_ISDIR(node->mode) ? !node->moved : node->content || node->name_count == 0))
        return;
    for (size_t i = changes_first_from(changes, node->host->path);
         i < changes->count && text_starts_with(changes->items[i].path, node->host->path); i++) {
        changes->items[i].moved |= path_is_within(changes->items[i].path, node->host->path);
        if (!S_ISDIR(node->mode))
            break;
    }
}

/* An applied path that the journal no longer lists has gone back to what the host had at first. */
static int start_from_applied(struct changes *changes, struct history *history,
                              const struct changes *applied, struct error *err)
{
    struct changes listed = *changes;
    for (size_t i = 0; i < applied->count; i++) {
        const struct change *written = &applied->items[i];
        listed.items = changes->items;
        struct change *change = changes_find(&listed, written->path);
        if (change) {
            change->before = written->before;
            change->base = written->base;
            continue;
        }
        const struct past_host *host = history_find_host(history, written->path);
        uint32_t mode = host && S_ISDIR(host->seen.mode) ? host->seen.mode : written->mode;
        struct change back = {written->path, written->before, mode, .base = written->base};
        if ((mode & S_IFMT) != (written->before.mode & S_IFMT) &&
            changes_add(changes, &back, err) < 0)
            return -1;
    }
    if (changes->count > listed.count)
        changes_sort(changes);
    return 0;
}

static void drop_taken(struct changes *applied, uint64_t taken)
{
    size_t kept = 0;
    for (size_t i = 0; i < applied->count; i++) {
        struct change *change = &applied->items[i];
        if (change->round == 0 || change->round > taken) {
            applied->items[kept++] = *change;
        } else {
            free(change->path);
            free(change->text);
        }
    }
    applied->count = kept;
}

int changes_from_journal(struct changes *out, int journal, const struct view *view,
                         struct changes *applied, struct error *err)
{
    AUTO_HISTORY struct history history = {0};
    struct walk walk = {.history = &history, .view = view, .applied = applied, .out = out};
    if (history_read(&history, journal, err) < 0)
        return -1;
    drop_taken(applied, history.taken);
    if (walk_folder(&walk, history.top, err) < 0)
        return -1;
    for (struct past_host *host = LIST_FIRST(&history.all_hosts); host;
         host = LIST_NEXT(host, others))
        if (host->seen.mode &&
            changes_add(out, &(struct change){host->path, host->seen, .base = host->base}, err) < 0)
            return -1;
    join_halves(out);
    if (start_from_applied(out, &history, applied, err) < 0)
        return -1;
    for (struct past_node *node = LIST_FIRST(&history.all_nodes); node;
         node = LIST_NEXT(node, others))
        mark_moved(out, node);
    return 0;
}
