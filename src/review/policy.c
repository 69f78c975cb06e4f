#include "review/policy.h"

#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "review/decoys.h"
#include "review/git.h"
#include "review/ignore.h"
#include "review/shapes.h"
#include "stage/glob.h"

#define LINK_STEPS_MAX 40

#define REPOSITORY "git takes its folder for a repository, and obeys it"
#define MOVED "the running guest still reads it from its old place; apply it after the run"
#define OUTSIDE "a symlink that leads out of the workspace"
#define UNCERTAIN "a symlink whose end cannot be told for sure"

struct policy {
    struct review *review;
    const struct strings *allow;
    struct ignore *ignore;
    struct strings obeyed; /* ordinary paths that the host has made its tools obey */
    /* The last folder that was looked at, and what holds it. */
    char folder[PATH_MAX];
    struct hold folder_hold;
    bool top_is_repository;
};

/* Whether the host has it or the guest made it, since either may be there after an apply. */
static bool may_exist(const struct review *review, const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    if (host_path_join(path, folder, name) < 0)
        return false;
    const struct item *item = review_find(review, path);
    return (item && item->mode) || host_status(review->top, path, &status) == 0;
}

static bool is_repository(const struct review *review, const char *folder)
{
    return may_exist(review, folder, "HEAD") &&
           (may_exist(review, folder, "commondir") ||
            (may_exist(review, folder, "objects") && may_exist(review, folder, "refs")));
}

static struct hold innermost(struct hold one, struct hold other)
{
    return other.size > one.size ? other : one;
}

/* Changes come in order, so most are in the same folder as the one before. */
static struct hold hold_folder(struct policy *policy, const char *path, bool is_folder)
{
    char folder[PATH_MAX];
    text_copy(folder, sizeof folder, path);
    if (!is_folder)
        path_go_up(folder);
    if (strcmp(folder, policy->folder) != 0) {
        text_copy(policy->folder, sizeof policy->folder, folder);
        policy->folder_hold = shape_hold(folder);
        while (*folder && !is_repository(policy->review, folder))
            path_go_up(folder);
        policy->folder_hold =
            innermost(policy->folder_hold, (struct hold){REPOSITORY, strlen(folder)});
    }
    return policy->folder_hold;
}

static struct hold hold_path(struct policy *policy, const char *path, bool is_folder)
{
    const char *own_reason = shape_hold(path_last_name(path)).reason;
    if (own_reason)
        return (struct hold){own_reason, strlen(path)};
    struct hold hold = hold_folder(policy, path, is_folder);
    size_t first = strcspn(path, "/");
    if (policy->top_is_repository && shape_is_repository_part(path, first))
        hold = innermost(hold, (struct hold){REPOSITORY, first});
    for (size_t i = 0; i < policy->obeyed.count; i++)
        if (path_is_within(path, policy->obeyed.items[i]))
            hold = innermost(hold, (struct hold){"the host has made it a git hook, or linked a "
                                                 "file that tools obey to it",
                                                 strlen(policy->obeyed.items[i])});
    return hold;
}

/* After a name, ".." leads wherever that name leads, which a later change could alter. */
static bool goes_up_after_name(const char *target)
{
    bool named = false;
    for (size_t size; *target; target += size + strspn(target + size, "/")) {
        size = strcspn(target, "/");
        bool dots = size <= 2 && strspn(target, ".") >= size;
        if (named && dots && size == 2)
            return true;
        named |= !dots;
    }
    return false;
}

/* Follows the symlink at `link` and then `rest`, through every symlink that is or may come to be on
 * the way. Returns why it is held, or NULL. */
static const char *hold_link(struct policy *policy, const char *link, const char *target,
                             const char *rest, int *steps)
{
    const struct review *review = policy->review;
    char path[PATH_MAX], part[PATH_MAX], found[PATH_MAX];
    text_copy(part, sizeof part, link);
    path_go_up(part);
    if (host_path_follow(path, part, target) < 0 || host_path_join(path, path, rest) < 0)
        return OUTSIDE;
    if (++*steps > LINK_STEPS_MAX || goes_up_after_name(target))
        return UNCERTAIN;
    if (*path && (hold_path(policy, path, true).reason || shape_git_folder(path)))
        return "a symlink into a held path";
    struct stat status;
    if (*path && host_status(review->top, path, &status) == 0 &&
        !view_shows(&review->view, path, S_ISDIR(status.st_mode)))
        return "a symlink to a file that is hidden from the guest";
    const char *reason = NULL;
    for (text_copy(part, sizeof part, path); *part && !reason; path_go_up(part)) {
        const char *beyond = path + strlen(part) + (path[strlen(part)] == '/');
        const struct item *item = review_find(review, part);
        if (item && S_ISLNK(item->mode))
            reason = hold_link(policy, part, item->change->text, beyond, steps);
        if (!reason && host_read_link(review->top, part, found) == 0)
            reason = hold_link(policy, part, found, beyond, steps);
    }
    return reason;
}

/* A pattern must reach the name that earned the hold: allowing a folder for the sake of its build
 * products does not allow an editor's settings planted inside it. */
static bool is_allowed(const struct strings *allow, const char *path, bool is_folder, size_t least)
{
    char part[PATH_MAX];
    text_copy(part, sizeof part, path);
    for (; *part && strlen(part) >= least; is_folder = true, path_go_up(part)) {
        const char *rule = glob_last_match(allow, part, is_folder);
        if (rule)
            return *rule != '!';
    }
    return false;
}

static void set_verdict(struct item *item, enum verdict verdict, struct hold hold)
{
    item->verdict = verdict;
    item->reason = hold.reason;
    item->group = hold.size;
}

static bool judge_never(struct item *item)
{
    const char *path = item->change->path;
    size_t git = shape_git_folder(path);
    uint32_t mode = item->mode;
    if (git && path[git] && shape_is_git_bookkeeping(path + git + 1))
        set_verdict(item, VERDICT_GIT, (struct hold){NULL, git});
    else if (git)
        set_verdict(item, VERDICT_NEVER, (struct hold){"git runs or obeys what is in .git", git});
    else if (mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
        set_verdict(item, VERDICT_NEVER, (struct hold){"a device, FIFO or socket", strlen(path)});
    else if (item->verdict == VERDICT_NEVER)
        item->group = strlen(path);
    return item->verdict != VERDICT_APPLY;
}

static int judge(struct policy *policy, struct item *item, struct error *err)
{
    const struct change *change = item->change;
    bool is_folder = S_ISDIR(change->mode ? change->mode : change->before.mode);
    if (judge_never(item))
        return 0;
    item->is_build_file = !is_folder && shape_is_build_file(change->path);
    ssize_t ignored =
        policy->review->take_ignored ? 0 : ignore_match(policy->ignore, change->path, is_folder);
    if (ignored < 0)
        return fail_memory(err);
    if (ignored && !is_allowed(policy->allow, change->path, is_folder, 0)) {
        set_verdict(item, VERDICT_IGNORED, (struct hold){NULL, (size_t)ignored});
        return 0;
    }
    struct hold hold = hold_path(policy, change->path, is_folder);
    int steps = 0;
    const char *link =
        S_ISLNK(change->mode) ? hold_link(policy, change->path, change->text, "", &steps) : NULL;
    if (link)
        hold = (struct hold){link, strlen(change->path)};
    if (hold.reason && !is_allowed(policy->allow, change->path, is_folder, hold.size))
        set_verdict(item, VERDICT_HELD, hold);
    else if (policy->review->live && change->moved)
        set_verdict(item, VERDICT_LATER, (struct hold){MOVED, strcspn(change->path, "/")});
    return 0;
}

/* `path` is absolute, or starts at the absolute folder `start`. */
static void add_obeyed(struct policy *policy, const char *start, const char *path)
{
    char whole[PATH_MAX];
    const char *top = policy->review->workspace + 1;
    if (host_path_follow(whole, *path == '/' ? "" : start + 1, path + strspn(path, "/")) == 0 &&
        path_is_within(whole, top) && whole[strlen(top)])
        strings_add(&policy->obeyed, whole + strlen(top) + (*top != '\0'));
}

struct link_search {
    struct policy *policy;
    const char *folder;
};

static int note_link(void *context, const char *name, mode_t type)
{
    const struct link_search *search = context;
    const struct review *review = search->policy->review;
    char path[PATH_MAX], target[PATH_MAX];
    if (S_ISLNK(type) && host_path_join(path, search->folder, name) == 0 &&
        shape_hold(path).reason && host_read_link(review->top, path, target) == 0 &&
        host_path_join(path, review->workspace, search->folder) == 0)
        add_obeyed(search->policy, path, target);
    return 0;
}

/* A second path to a held file is held too: core.hooksPath, and where the usual symlinks lead. */
static void find_obeyed(struct policy *policy)
{
    static const char *const folders[] = {"", ".git/hooks"};
    const struct review *review = policy->review;
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        AUTO_CLOSE int fd = host_open_folder(review->top, folders[i]);
        if (fd >= 0)
            host_list(fd, note_link, &(struct link_search){policy, folders[i]});
    }
    AUTO_FREE char *hooks =
        review->in_repository ? git_path_setting(&review->repository, "core.hooksPath") : NULL;
    if (hooks)
        add_obeyed(policy, review->repository.top, hooks);
}

int policy_judge(struct review *review, const struct strings *allow, struct error *err)
{
    if (review->count == 0)
        return 0;
    AUTO_IGNORE struct ignore *ignore = ignore_open(review, err);
    if (!ignore || decoys_judge(review, err) < 0)
        return -1;
    struct policy policy = {review, allow, ignore, .top_is_repository = is_repository(review, "")};
    find_obeyed(&policy);
    int result = policy.obeyed.failed ? fail_memory(err) : 0;
    for (size_t i = 0; result == 0 && i < review->count; i++) {
        struct item *item = &review->items[i];
        for (size_t j = 0; j < policy.obeyed.count; j++)
            item->made_obeyed |= path_is_within(item->change->path, policy.obeyed.items[j]);
        result = judge(&policy, item, err);
    }
    strings_free(&policy.obeyed);
    return result;
}
