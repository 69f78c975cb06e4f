/* Brings the guest's view in line with the host, wherever the guest has not changed it. Until the
 * guest has heard the news it acts on what it has cached, so a name that it may know is only marked
 * here, and changes when the guest next asks for it. */
#include "stage/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define PASSED_ON (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVED_TO)
#define WRITTEN (IN_MODIFY | IN_CLOSE_WRITE)

/* One name of a host folder, as the host has it now. */
struct sight {
    struct stage *stage;
    struct node *folder;
    const char *name;
    uint32_t heard;
    struct host_state now; /* mode 0 if there is nothing that the guest may see */
    char path[PATH_MAX];
};

/* `fd` is the host's folder, or -1 if that is gone. Fails if the host does not say. */
static bool see(struct sight *sight, int fd)
{
    struct stat status;
    sight->now = (struct host_state){0};
    if (!node_path_of_name(sight->folder, sight->name, sight->path))
        return false;
    if (fd < 0 || fstatat(fd, sight->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fd < 0 || host_is_gone(errno);
    if (folder_admits(sight->stage, sight->folder, sight->path, status.st_mode))
        sight->now = host_state_of(&status);
    return true;
}

static bool open_folder(const struct stage *stage, const struct node *folder, int *fd)
{
    char path[PATH_MAX];
    return node_host_path(folder, path) == 0 &&
           ((*fd = host_open_folder(stage->setup.view->top, path)) >= 0 || host_is_gone(errno));
}

static void tell(struct node *folder, const char *name, const struct node *node, uint32_t events)
{
    const struct stage_setup *setup = &folder->folder->stage->setup;
    uint64_t id = node && node->holds ? setup->id_bits | node->id : 0;
    if (id || folder->holds || !folder->origin)
        news_add(setup->news, setup->id_bits | folder->id, id, events, name);
}

static void tell_of_entry(struct entry *entry, uint32_t events)
{
    tell(entry->folder, entry->name, entry->node, events);
}

static uint64_t hash_name(const char *name)
{
    return table_hash_bytes(0, name, strlen(name));
}

/* A folder is in the journal for the sake of what it holds. */
static bool is_hosts(const struct entry *entry)
{
    return !entry->node ||
           (node_is_at(entry->node, entry->folder, entry->name) &&
            (entry->node->folder || !(entry->node->in_journal || entry->node->copying)));
}

static uint32_t events_of_new(const struct sight *sight)
{
    uint32_t events = sight->heard & IN_MOVED_TO ? IN_MOVED_TO : IN_CREATE;
    if (S_ISDIR(sight->now.mode))
        return events | IN_ISDIR;
    bool is_whole = sight->heard != IN_CREATE;
    return events | (S_ISREG(sight->now.mode) && is_whole ? WRITTEN : 0);
}

/* A program that saves a hidden file writes it under another name first. */
static bool must_wait(const struct sight *sight)
{
    const struct folder *own = sight->folder->folder;
    return sight->heard && !(sight->heard & HEARD_LATE) && own->has_hidden &&
           !S_ISDIR(sight->now.mode) && own->lost_name != hash_name(sight->name);
}

static void see_new(const struct sight *sight)
{
    struct stage *stage = sight->stage;
    struct node *folder = sight->folder;
    if (!sight->now.mode || claim_find(stage, sight->path) ||
        text_starts_with(sight->name, HOST_TEMPORARY_PREFIX) ||
        repository_freezes(stage, folder, sight->name, false))
        return;
    if (must_wait(sight)) {
        hear_later(folder, sight->name, sight->heard);
        return;
    }
    struct entry *entry = folder_add(stage, folder, sight->name);
    if (!entry)
        return;
    entry->unseen = true;
    if (S_ISDIR(sight->now.mode))
        folder_count_subfolder(folder, 1);
    node_touch(stage, folder, true);
    tell_of_entry(entry, events_of_new(sight));
    if (folder->folder->repository)
        repository_take(stage, entry);
}

/* For a name that the host has removed, or has given to something that needs another node. */
static void see_replaced(const struct sight *sight, struct entry *entry)
{
    struct stage *stage = sight->stage;
    struct node *node = entry->node;
    bool was_folder = node ? node->folder != NULL : sight->heard & IN_ISDIR;
    node_touch(stage, sight->folder, true);
    sight->folder->folder->lost_name = hash_name(sight->name);
    bool is_swap = node && sight->now.mode && S_ISDIR(sight->now.mode) == was_folder;
    if (!entry->doubt)
        tell(sight->folder, sight->name, NULL,
             is_swap ? IN_MOVED_TO : IN_DELETE | (was_folder ? IN_ISDIR : 0));
    if (sight->now.mode && (!is_swap || entry->doubt))
        tell(sight->folder, sight->name, NULL, events_of_new(sight));
    entry->doubt = node != NULL;
    /* git's files are held, so whoever has one open can go on reading it. */
    if (node && !node->folder && sight->folder->folder->repository) {
        claim_vacate(stage, entry);
        entry->doubt = false;
        repository_take(stage, entry);
    } else if (!node) {
        folder_drop(stage, entry);
    }
}

static bool needs_other_node(const struct node *node, const struct host_state *now)
{
    return (node->attributes.mode & S_IFMT) != (now->mode & S_IFMT) ||
           (S_ISLNK(now->mode) && now->modified != node->shown.modified) ||
           (node->held >= 0 && now->inode != node->shown.inode);
}

static void see_hosts(const struct sight *sight, struct entry *entry)
{
    struct node *node = entry->node;
    const struct host_state *now = &sight->now;
    uint32_t events = sight->heard & PASSED_ON;
    bool differs = node && !host_state_same(&node->shown, now);
    if (node && node->folder && (sight->heard & ~(uint32_t)(IN_ATTRIB | IN_ISDIR)))
        node->folder->due = sight->stage->has_due = true;
    if (!(differs || events || entry->doubt || !now->mode) ||
        repository_freezes(sight->stage, sight->folder, sight->name, !now->mode))
        return;
    if (!now->mode || (node && needs_other_node(node, now))) {
        see_replaced(sight, entry);
        return;
    }
    if (entry->doubt)
        events |= events_of_new(sight);
    entry->doubt = false;
    if (S_ISDIR(now->mode)) {
        tell(sight->folder, sight->name, NULL, events | IN_ISDIR);
        return;
    }
    if ((events & IN_MOVED_TO) || (differs && !events))
        events |= WRITTEN;
    if (node && S_ISREG(now->mode))
        node->stale = true;
    tell_of_entry(entry, events);
}

/* What the guest has only rewritten as it was is the host's again once the host changes it. */
static bool see_guests(const struct sight *sight, struct entry *entry)
{
    struct stage *stage = sight->stage;
    entry->covers = sight->now.mode != 0;
    if (entry->node->folder) {
        if (S_ISDIR(sight->now.mode))
            claim_adopt(stage, entry, sight->path, sight->now);
        return false;
    }
    const struct claim *claim = claim_find(stage, sight->path);
    if (!claim || host_state_same(&claim->seen, &sight->now) ||
        view_judge(stage->setup.view, sight->path, false) != VIEW_SHOWN ||
        !claim_is_unchanged(stage, entry, claim))
        return false;
    struct node *repository = sight->folder->folder->repository;
    if (!repository) {
        claim_release(stage, entry, claim);
        return is_hosts(entry);
    }
    uint64_t base = claim_is_lent(stage, claim, entry) ? 0 : claim->base;
    see_replaced(sight, entry);
    base_remove(stage, base);
    repository->folder->due = stage->has_due = true;
    return false;
}

static void compare(struct node *folder, int fd, const char *name, uint32_t heard)
{
    struct sight sight = {folder->folder->stage, folder, name, heard};
    struct entry *entry = folder_find(sight.stage, folder, name);
    if (!see(&sight, fd))
        return;
    if (!entry)
        see_new(&sight);
    else if (is_hosts(entry) || see_guests(&sight, entry))
        see_hosts(&sight, entry);
}

static void tell_if_shown(struct node *folder, const char *name, uint32_t events)
{
    char path[PATH_MAX];
    if (node_path_of_name(folder, name, path) &&
        folder_admits(folder->folder->stage, folder, path, events & IN_ISDIR ? S_IFDIR : S_IFREG))
        tell(folder, name, NULL, events);
}

void follow_name(struct node *folder, const char *name, uint32_t heard)
{
    struct stage *stage = folder->folder->stage;
    AUTO_CLOSE int fd = -1;
    bool was_listed = folder->folder->listed;
    if (!folder->folder->parent || (!was_listed && !folder->holds && folder->origin) ||
        folder_take_in(stage, folder) < 0 || !open_folder(stage, folder, &fd))
        return;
    struct entry *entry = folder_find(stage, folder, name);
    /* The guest may watch a folder that it has never listed. */
    if (!was_listed && entry && !entry->node && (heard & (IN_CREATE | IN_MOVED_TO)))
        folder_drop(stage, entry);
    else if (!was_listed && !entry && (heard & (IN_DELETE | IN_MOVED_FROM)))
        tell_if_shown(folder, name, IN_DELETE | (heard & IN_ISDIR));
    compare(folder, fd, name, heard);
}

struct listing {
    struct node *folder;
    int fd;
};

static int compare_if_new(void *context, const char *name, mode_t type)
{
    (void)type;
    const struct listing *listing = context;
    if (!folder_find(listing->folder->folder->stage, listing->folder, name))
        compare(listing->folder, listing->fd, name, 0);
    return 0;
}

static int note_spelling(void *context, const char *name, mode_t type)
{
    (void)type;
    struct node *folder = context;
    struct entry *entry = folder_find(folder->folder->stage, folder, name);
    if (entry)
        entry->listed_in = (uint32_t)folder->folder->stage->pass;
    return 0;
}

/* A name that the guest chose is looked up only if the host lists that very spelling. Where case
 * is ignored, another would find a hidden file. */
static void compare_all(struct stage *stage, struct node *folder)
{
    struct folder *own = folder->folder;
    AUTO_CLOSE int fd = -1;
    hear_watch(stage, folder);
    if (!own->listed || !open_folder(stage, folder, &fd))
        return;
    bool has_listed = fd < 0;
    for (size_t i = 0; i < own->slot_count; i++) {
        const struct entry *entry = own->slots[i].entry;
        char name[NAME_MAX + 1];
        if (!entry)
            continue;
        if (!is_hosts(entry) && !has_listed) {
            if (host_list(fd, note_spelling, folder) < 0 || lseek(fd, 0, SEEK_SET) < 0)
                return;
            has_listed = true;
        }
        text_copy(name, sizeof name, entry->name);
        compare(folder, is_hosts(entry) || entry->listed_in == (uint32_t)stage->pass ? fd : -1,
                name, 0);
    }
    if (fd >= 0)
        host_list(fd, compare_if_new, &(struct listing){folder, fd});
}

void follow_pass(struct stage *stage)
{
    while (stage->has_due) {
        stage->has_due = false;
        stage->pass++;
        for (struct folder *own = STAILQ_FIRST(&stage->folders); own;
             own = STAILQ_NEXT(own, later)) {
            const struct node *origin = own->node->origin;
            if (!own->due && !(origin && origin->folder->pass == stage->pass))
                continue;
            own->due = false;
            own->pass = stage->pass;
            if (own->parent)
                compare_all(stage, own->node);
        }
    }
}

void stage_sync(struct stage *stage)
{
    stage_allow_delay(stage, NULL);
    STAILQ_FIRST(&stage->folders)->due = stage->has_due = true;
    follow_pass(stage);
    stage_flush(stage);
}

/* Takes all that is the host's away. A folder stays for the sake of what the guest has put in it.
 */
static void take_away(struct stage *stage, struct entry *entry)
{
    struct folder *own = entry->node->folder;
    for (size_t i = 0; own && i < own->slot_count; i++) {
        struct entry *inner = own->slots[i].entry;
        if (!inner || !is_hosts(inner))
            continue;
        tell_of_entry(inner, 0);
        if (inner->node)
            take_away(stage, inner);
        if (!inner->node)
            folder_drop(stage, inner);
    }
    if (!own || own->entry_count == 0)
        claim_vacate(stage, entry);
}

void follow_hide(struct stage *stage)
{
    char path[PATH_MAX];
    for (struct folder *own = STAILQ_FIRST(&stage->folders); own; own = STAILQ_NEXT(own, later)) {
        for (size_t i = 0; i < own->slot_count; i++) {
            struct entry *entry = own->slots[i].entry;
            if (!entry || !entry->node || !is_hosts(entry) ||
                !node_path_of_name(own->node, entry->name, path) ||
                view_judge(stage->setup.view, path, entry->node->folder) == VIEW_SHOWN)
                continue;
            take_away(stage, entry);
            if (!entry->node)
                folder_drop(stage, entry);
        }
    }
}

static __attribute__((noinline)) bool is_replaced(struct stage *stage, const struct entry *entry)
{
    struct sight sight = {stage, entry->folder, entry->name};
    AUTO_CLOSE int fd = -1;
    return open_folder(stage, entry->folder, &fd) && see(&sight, fd) &&
           needs_other_node(entry->node, &sight.now);
}

void follow_settle(struct stage *stage, struct entry *entry)
{
    bool doubt = entry->doubt;
    entry->doubt = entry->unseen = false;
    if (!doubt || !entry->node || !is_hosts(entry))
        return;
    if (is_replaced(stage, entry)) {
        take_away(stage, entry);
    } else if (S_ISREG(entry->node->attributes.mode)) {
        entry->node->stale = true;
        tell_of_entry(entry, 0);
    }
}
