/* Where in the guest the host's folders go, and what else of the host's it is told. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "plan/draft.h"

bool plan_has_mount(const struct plan *plan)
{
    return plan->workspace || plan->mounts.count > 0 || plan->history;
}

const char *plan_guest_workspace(const struct plan *plan)
{
    return plan->same_path ? plan->workspace : GUEST_WORKSPACE;
}

static const char *place_problem(const char *path)
{
    static const char *const own[] = {"/proc", "/sys", "/dev", "/run/scant"};
    static const char *const needed[] = {GUEST_WORKSPACE, GUEST_HOME,  "/root",   "/tmp", "/var",
                                         "/etc",          "/bin",      "/sbin",   "/lib", "/lib64",
                                         "/usr/bin",      "/usr/sbin", "/usr/lib"};
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (path_is_within(path, own[i]) || path_is_within(own[i], path))
            return "the guest has its own files there";
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (path_is_within(needed[i], path))
            return "it would cover files that the guest needs";
    return NULL;
}

const char *plan_own_path_problem(const char *path)
{
    return path_is_within(path, GUEST_WORKSPACE) ? "that is inside " GUEST_WORKSPACE
                                                 : place_problem(path);
}

static int settle_guest_path(const struct plan *plan, char **path, struct error *err)
{
    AUTO_BUFFER struct buffer plain = {0};
    const char *at = *path;
    if (text_starts_with(at, "~/"))
        buffer_add_text(&plain, plan->root ? "/root" : GUEST_HOME);
    else if (*at != '/')
        return fail(err, "'%s' is no path in the guest. Start it with / or ~/", *path);
    for (at += *at == '~'; *(at += strspn(at, "/")); at += strcspn(at, "/")) {
        int size = (int)strcspn(at, "/");
        if (size == 2 && text_starts_with(at, ".."))
            return fail(err, "write %s without '..'", *path);
        if (size > 1 || *at != '.')
            buffer_printf(&plain, "/%.*s", size, at);
    }
    const char *problem = place_problem(buffer_text(&plain));
    if (problem || plain.failed)
        return problem ? fail(err, "nothing can go to %s: %s. Choose another path", *path, problem)
                       : fail_memory(err);
    free(*path);
    *path = take_pointer(&plain.data);
    return 0;
}

static int settle_host_folder(const struct plan *plan, char **path, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = realpath(*path, NULL);
    if (!real || stat(real, &status) < 0 ||
        access(real, S_ISDIR(status.st_mode) ? R_OK | X_OK : F_OK) < 0)
        return fail_errno(err, "%s", *path);
    if (!S_ISDIR(status.st_mode))
        return fail(err, "%s is not a folder. Mount the one that holds it, or use --copy", *path);
    bool hides = plan->workspace && (plan->hide.count > 0 || plan->only.count > 0);
    if (hides && (path_is_within(real, plan->workspace) || path_is_within(plan->workspace, real)))
        return fail(err,
                    "%s overlaps the workspace, and would show what --hide or --only leaves out. "
                    "Mount a folder beside it",
                    real);
    free(*path);
    *path = take_pointer(&real);
    return 0;
}

static int settle_mounts(struct plan *plan, struct error *err)
{
    char **pairs = plan->mounts.items;
    if (plan->mounts.count / 2 > PLAN_MOUNTS_MAX)
        return fail(err, "a run has at most %d. Mount a folder that holds several",
                    PLAN_MOUNTS_MAX);
    for (size_t i = 0; i < plan->mounts.count; i += 2) {
        if (settle_host_folder(plan, &pairs[i], err) < 0 ||
            settle_guest_path(plan, &pairs[i + 1], err) < 0)
            return -1;
        bool is_taken = (plan->same_path && strcmp(pairs[i + 1], plan->workspace) == 0) ||
                        (plan->history && strcmp(pairs[i + 1], plan->history) == 0);
        for (size_t earlier = 0; earlier < i; earlier += 2)
            is_taken |= strcmp(pairs[earlier + 1], pairs[i + 1]) == 0;
        if (is_taken)
            return fail(err, "two folders cannot both be at %s. Choose another path for one",
                        pairs[i + 1]);
    }
    return 0;
}

static int settle_same_path(struct plan *plan, struct error *err)
{
    const char *path = plan->workspace, *problem = NULL;
    if (path && strcmp(path, GUEST_WORKSPACE) != 0)
        problem = plan_own_path_problem(path);
    if (problem && plan->same_path == WISH_FIRM)
        return fail(
            err, "--same-path cannot put the workspace at %s: %s. Leave it out, or move the folder",
            path, problem);
    if (problem || !path)
        plan->same_path = WISH_NONE;
    return 0;
}

int plan_settle_places(struct plan *plan, struct error *err)
{
    if (settle_same_path(plan, err) < 0)
        return -1;
    if (plan->history && settle_guest_path(plan, &plan->history, err) < 0)
        return fail_within(err, "--history");
    return settle_mounts(plan, err) < 0 ? fail_within(err, "--mount") : 0;
}

int plan_find_identity(const struct plan *plan, struct strings *out, struct error *err)
{
    AUTO_BUFFER struct buffer output = {0};
    char *argv[] = {"scant-review", "identity", plan->workspace, NULL};
    if (process_run_helper(argv, &output, err) < 0)
        return -1;
    const char *name = buffer_text(&output);
    strings_add(out, name);
    strings_add(out, strlen(name) < output.size ? name + strlen(name) + 1 : "");
    return out->failed ? fail_memory(err) : 0;
}
