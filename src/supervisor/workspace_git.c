#include "supervisor/workspace_git.h"

#include <string.h>

#include "base/text.h"
#include "guest_protocol.h"
#include "stage/glob.h"

static bool may_have_git(const struct plan *plan)
{
    for (size_t i = 0; i < plan->tools.count; i++)
        if (strcmp(path_last_name(plan->tools.items[i]), "git") == 0)
            return true;
    return plan->image && strcmp(plan->image, "base") != 0 && strcmp(plan->image, "nothing") != 0;
}

/* Adds " FLAG WORD", with the word quoted for a shell if it needs to be. */
static void add_flag(struct buffer *out, const char *flag, const char *start, const char *path)
{
    AUTO_BUFFER struct buffer word = {0};
    buffer_printf(&word, "%s%s", start, path);
    buffer_printf(out, " %s ", flag);
    text_add_shell_word(out, buffer_text(&word));
}

/* The guest gets the folder that holds both the work tree and the repository, and of it only those
 * two. A linked worktree's .git file names a host path, so the variables stand in for it. */
static void add_flags_for_both(struct buffer *out, const struct repository_place *repository)
{
    char common[PATH_MAX], shared[PATH_MAX];
    text_copy(shared, sizeof shared, repository->git_dir);
    char *own = strrchr(shared, '/');
    char *parent = own ? memrchr(shared, '/', (size_t)(own - shared)) : NULL;
    if (parent && text_starts_with(parent, "/worktrees/"))
        *parent = '\0';
    text_copy(common, sizeof common, repository->top);
    while (!path_is_within(shared, common))
        path_go_up(common);
    size_t size = strlen(common);
    add_flag(out, "--workspace", size ? "" : "/", common);
    if (repository->top[size]) {
        add_flag(out, "--only", "", repository->top + size);
        add_flag(out, "--only", "", shared + size);
    }
    add_flag(out, "--env", "GIT_DIR=" GUEST_WORKSPACE, repository->git_dir + size);
    add_flag(out, "--env", "GIT_WORK_TREE=" GUEST_WORKSPACE, repository->top + size);
}

void workspace_advise_git(const struct plan *plan, const struct repository_place *repository)
{
    if (plan->quiet || !may_have_git(plan) || path_is_within(repository->git_dir, plan->workspace))
        return;
    for (size_t i = 0; i < plan->environment.count; i++)
        if (text_starts_with(plan->environment.items[i], "GIT_DIR="))
            return;
    AUTO_BUFFER struct buffer flags = {0};
    if (path_is_within(repository->git_dir, repository->top))
        add_flag(&flags, "--workspace", "", repository->top);
    else
        add_flags_for_both(&flags, repository);
    say("this folder's git repository is outside the workspace. For git to work, pass:%s",
        buffer_text(&flags));
}
