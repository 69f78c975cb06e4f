/* A Dockerfile's build, as a run. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "guest_protocol.h"
#include "plan/draft.h"

#define COPIED_FILE "/tmp/Dockerfile" /* of one that is not in the workspace */

/* Whether the way to `path` has a symlink that lies in `top`. */
static bool has_link_within(const char *path, const char *top)
{
    char part[PATH_MAX], folder[PATH_MAX];
    struct stat status;
    text_copy(part, sizeof part, path);
    for (char *slash; *part;) {
        bool is_link = lstat(part, &status) == 0 && S_ISLNK(status.st_mode);
        *((slash = strrchr(part, '/')) ? slash : part) = '\0';
        if (is_link &&
            realpath(*part   ? part
                     : slash ? "/"
                             : ".",
                     folder) &&
            path_is_within(folder, top))
            return true;
    }
    return false;
}

int recipe_locate(const char *top, const char *path, char **real, struct error *err)
{
    AUTO_FREE char *found = realpath(path, NULL);
    if (!found)
        return fail_errno(err, "%s", path);
    if (top && !path_is_within(found, top) && has_link_within(path, top))
        return fail(err, "%s leads out of the workspace by a symlink. Name the file itself", path);
    free(*real);
    *real = take_pointer(&found);
    return 0;
}

void recipe_add_guest_path(struct strings *out, const struct recipe *recipe, const char *real)
{
    const char *below = path_below(real, recipe->top);
    strings_printf(out, "%s%s", below ? GUEST_WORKSPACE : COPIED_FILE, below ? below : "");
}

void recipe_clear(struct recipe *recipe)
{
    free(recipe->top);
    free(recipe->file);
    free(recipe->context);
    free(recipe->target);
    strings_free(&recipe->arguments);
    *recipe = (struct recipe){0};
}

static void move_strings(struct strings *to, struct strings *from)
{
    *to = *from;
    *from = (struct strings){0};
}

/* What a Dockerfile can read may end up in an image, so only what is named here is taken over. */
static int fill(struct plan *plan, struct plan *from, const struct recipe *recipe,
                struct error *err)
{
    *plan = (struct plan){
        .read_only = true,
        .no_workspace = !recipe->top,
        .stage_bytes = from->stage_bytes,
        .stage_files = from->stage_files,
        .doors = take_pointer(&from->doors),
        .ask = from->ask,
        .tripwire = from->tripwire,
        .sinkhole = from->sinkhole,
        .watch = from->watch,
        .decoys = from->decoys,
        .root = true,
        .containers = true,
        .cpus = from->cpus,
        .memory = from->memory,
        .disk = from->disk,
        .log_bytes = from->log_bytes,
        .timeout = from->timeout,
        .cpu_time = from->cpu_time,
        .require_drill = from->require_drill,
        .kill_file = take_pointer(&from->kill_file),
        .engine = from->engine,
        .no_template = from->no_template,
        .quiet = from->quiet,
        .verbose = from->verbose,
        .has_command = true,
    };
    from->ask = (struct asking){0};
    /* The lease and the name of a dev container's run are not the build's. */
    if (!from->devcontainer.path) {
        plan->lease = from->lease;
        plan->name = take_pointer(&from->name);
    } else if (from->lease && !from->timeout &&
               plan_set(plan, "timeout", PLAN_LASTING_TIMEOUT, NULL, err) < 0) {
        return -1;
    }
    if (recipe->top && from->workspace && strcmp(recipe->top, from->workspace) == 0) {
        move_strings(&plan->hide, &from->hide);
        move_strings(&plan->only, &from->only);
    }
    if (!path_is_within(recipe->file, recipe->top)) {
        strings_add(&plan->copies, recipe->file);
        strings_add(&plan->copies, COPIED_FILE);
    }
    if ((recipe->top && plan_set(plan, "workspace", recipe->top, NULL, err) < 0) ||
        plan_set(plan, "tool", "buildah", NULL, err) < 0)
        return -1;
    return plan_finish(plan, err);
}

const struct plan *plan_for_recipe(const struct plan *plan, const struct recipe *recipe,
                                   char *const *command, struct error *err)
{
    AUTO_PLAN_VALUES struct plan from = {0}, draft = {0};
    if (plan_copy(&from, plan, err) < 0 || fill(&draft, &from, recipe, err) < 0)
        return NULL;
    for (; *command; command++)
        strings_add(&draft.command, *command);
    if (!draft.command.failed && !draft.copies.failed)
        return plan_seal(&draft, err);
    error_set(err, "out of memory");
    return NULL;
}
