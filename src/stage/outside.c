#include "stage/outside.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "stage/glob.h"
#include "stage/host.h"

#define SETTINGS_MAX MIB
#define WORK_TREE_KEY "\n\tworktree = "

static bool has(const char *folder, const char *name, mode_t type)
{
    char path[PATH_MAX];
    struct stat status;
    return host_path_join(path, folder, name) == 0 && lstat(path, &status) == 0 &&
           (!type || (status.st_mode & S_IFMT) == type);
}

/* Whether the file `name` in `folder` has, after `key`, a line with a path that leads to `wanted`.
 */
static bool points_to(const char *folder, const char *name, const char *key, const char *wanted)
{
    char path[PATH_MAX], real[PATH_MAX];
    AUTO_BUFFER struct buffer text = {0};
    if (host_path_join(path, folder, name) < 0 ||
        file_read_plain(AT_FDCWD, path, SETTINGS_MAX, &text, &(struct error){0}) < 0 || !text.size)
        return false;
    char *value = strstr(text.data, key);
    if (!value)
        return false;
    value += strlen(key);
    value[strcspn(value, "\r\n")] = '\0';
    return host_path_join(path, *value == '/' ? "" : folder, value) == 0 && realpath(path, real) &&
           strcmp(real, wanted) == 0;
}

/* Finds the shared folder by where the work tree's own lies. Its "commondir" file is not asked. */
static bool find_shared(const struct repository_place *place, struct outside *out)
{
    char dot_git[PATH_MAX], *shared = out->git_folder;
    if (host_path_join(dot_git, place->top, ".git") < 0)
        return false;
    text_copy(shared, PATH_MAX, place->git_dir);
    text_copy(out->index, sizeof out->index, "index");
    if (strcmp(shared, dot_git) == 0 || points_to(shared, "config", WORK_TREE_KEY, place->top))
        return true;
    if (!points_to(shared, "gitdir", "", dot_git) || !path_go_up(shared) ||
        strcmp(path_last_name(shared), "worktrees") != 0 || !path_go_up(shared))
        return false;
    return host_path_join(out->index, place->git_dir + strlen(shared) + 1, "index") == 0;
}

static bool has_same_owner(const char *one, const char *other)
{
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_uid == second.st_uid;
}

static int refuse(const char *folder, struct error *err)
{
    return fail(err,
                "%s/.git leads to no repository that is known to belong to it. If it was moved, "
                "run `git worktree repair` there; or leave out --repo",
                folder);
}

static int find(const char *workspace, struct outside *out, struct error *err)
{
    struct repository_place place;
    char folder[PATH_MAX];
    *out = (struct outside){0};
    bool is_found = tracked_find_repository(workspace, &place);
    text_copy(folder, sizeof folder, workspace);
    for (; *folder && !(is_found && strcmp(folder, place.top) == 0); path_go_up(folder))
        if (has(folder, ".git", 0))
            return refuse(folder, err);
    if (!is_found)
        return fail(err, "%s is in no git repository. Leave out --repo", workspace);
    if (!*place.prefix && path_is_within(place.git_dir, workspace))
        return 0;
    const char *shared = out->git_folder;
    if (!find_shared(&place, out) || !has(shared, "HEAD", S_IFREG) ||
        !has(shared, "objects", S_IFDIR) || !has(shared, "refs", S_IFDIR) ||
        path_is_within(shared, workspace) || path_is_within(workspace, shared))
        return refuse(place.top, err);
    if (!has_same_owner(shared, workspace))
        return fail(err, "the repository %s has another owner than the workspace. Leave out --repo",
                    shared);
    if (*place.prefix)
        text_copy(out->work_tree, sizeof out->work_tree, place.top);
    return 0;
}

int outside_for_plan(const struct plan *plan, struct outside *out, struct error *err)
{
    if (find(plan->workspace, out, err) < 0)
        return -1;
    const char *const paths[] = {out->git_folder, out->work_tree};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        const char *problem = !*paths[i]         ? NULL
                              : !plan->same_path ? "the workspace is not at its own path there"
                                                 : plan_own_path_problem(paths[i]);
        if (problem)
            return fail(err,
                        "--repo cannot put %s at its own path in the guest: %s. Use --same-path, "
                        "or make the repository's top the workspace",
                        paths[i], problem);
    }
    return 0;
}
