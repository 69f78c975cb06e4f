#include "plan/draft.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/paths.h"
#include "base/text.h"
#include "plan/door.h"

void plan_init(struct plan *plan)
{
    *plan = (struct plan){
        .stage_bytes = 16 * GIB,
        .stage_files = 1000000,
        .cpus = 2,
        .memory = GIB,
        .disk = 8 * GIB,
        .log_bytes = 256 * MIB,
    };
}

void plan_clear(struct plan *plan)
{
    free(plan->workspace);
    free(plan->archive);
    free(plan->image);
    free(plan->kill_file);
    free(plan->name);
    free(plan->result);
    free(plan->hook);
    free(plan->history);
    free(plan->continues);
    free(plan->from);
    free(plan->from_digest);
    free(plan->user);
    free(plan->workdir);
    devcontainer_clear(&plan->devcontainer);
    strings_free(&plan->mounts);
    strings_free(&plan->resuming);
    strings_free(&plan->command);
    strings_free(&plan->settings);
    strings_free(&plan->hide);
    strings_free(&plan->only);
    strings_free(&plan->allow);
    strings_free(&plan->tools);
    strings_free(&plan->environment);
    strings_free(&plan->copies);
    door_list_free(plan->doors);
    free(plan->ask.hook);
    free(plan->ask.policy);
    door_list_free(plan->ask.allowed);
    *plan = (struct plan){0};
}

const struct plan *plan_seal(struct plan *plan, struct error *err)
{
    struct plan *sealed = malloc(sizeof *sealed);
    if (!sealed) {
        error_set(err, "out of memory");
        return NULL;
    }
    *sealed = *plan;
    *plan = (struct plan){0};
    return sealed;
}

void plan_free(const struct plan **plan)
{
    AUTO_FREE struct plan *own = (struct plan *)*plan;
    if (own)
        plan_clear(own);
    *plan = NULL;
}

const char *plan_engine_text(enum engine_name engine)
{
    static const char *const names[] = {"auto", "kvm", "qemu", "libvirt"};
    return names[engine];
}

/* Whether `path`, which need not exist yet, is or would be at or under the real path `folder`. */
static bool lies_under(const char *path, const char *folder)
{
    char part[PATH_MAX], real[PATH_MAX];
    text_copy(part, sizeof part, path);
    while (!realpath(part, real)) {
        char *slash = strrchr(part, '/');
        if (!slash || slash == part)
            return false;
        *slash = '\0';
    }
    return path_is_within(real, folder);
}

static int check_implicit_workspace(const char *folder, struct error *err)
{
    AUTO_FREE char *state = paths_state(NULL, err);
    if (!state)
        return -1;
    const char *home = paths_home(), *problem = NULL;
    if (strcmp(folder, "/") == 0)
        problem = "is the whole machine";
    else if (home && access(home, F_OK) == 0 && lies_under(home, folder))
        problem = "holds your whole home folder";
    else if (lies_under(state, folder))
        problem = "holds scant's own state";
    if (!problem)
        return 0;
    return fail(err,
                "%s %s, so it is not taken as the workspace unasked. Run from a project's "
                "folder, or pass --no-workspace or --workspace DIR",
                folder, problem);
}

static int settle_workspace(struct plan *plan, struct error *err)
{
    AUTO_FREE char *named = take_pointer(&plan->workspace);
    struct stat status;
    plan->workspace = realpath(named ? named : ".", NULL);
    if (plan->workspace && stat(plan->workspace, &status) == 0) {
        if (!S_ISDIR(status.st_mode))
            errno = ENOTDIR;
        else if (access(plan->workspace, R_OK | X_OK) == 0)
            return named ? 0 : check_implicit_workspace(plan->workspace, err);
    }
    error_set_errno(err, "workspace %s", named ? named : ".");
    return fail_advise(err, "Name a folder that you can read with --workspace, or pass "
                            "--no-workspace");
}

static int check_contradictions(const struct plan *plan, struct error *err)
{
    if (plan->no_workspace && plan->workspace)
        return fail(err, "--workspace and --no-workspace contradict each other. Give one");
    if (plan->fate == STAGE_APPLY && (plan->no_workspace || plan->read_only))
        return fail(err, "--apply has nothing to apply with %s. Leave one of them out",
                    plan->read_only ? "--read-only" : "--no-workspace");
    if (plan->no_workspace && (plan->repo || plan->same_path == WISH_FIRM))
        return fail(err, "%s needs a workspace. Leave it or --no-workspace out",
                    plan->repo ? "--repo" : "--same-path");
    if (!plan->ask.is_on && (plan->ask.wait || plan->ask.hook || plan->ask.policy))
        return fail(err,
                    "--ask-wait, --ask-within and --on-ask are for a run with --ask. Add that");
    if (plan->ask.is_on && plan->sinkhole)
        return fail(err,
                    "--ask and --sinkhole both want the requests that no door allows. Give one");
    if (plan->root && plan->user)
        return fail(err,
                    "--root and --user contradict each other. Give one, or --user with --sudo");
    if (plan->allow.count > 0 && plan->fate != STAGE_APPLY)
        return fail(err, "--allow only widens --apply. Add --apply, or give --allow to "
                         "`scant apply` afterwards");
    if (plan->sinkhole && plan->doors && plan->doors->count > DOORS_MAX - DOOR_SINKHOLES)
        return fail(err, "--sinkhole counts as %d doors, and a run has at most %d. Leave some out",
                    DOOR_SINKHOLES, DOORS_MAX);
    return 0;
}

int plan_finish(struct plan *plan, struct error *err)
{
    if (plan->lasting && !plan->timeout && !plan->lease &&
        plan_set(plan, "timeout", PLAN_LASTING_TIMEOUT, NULL, err) < 0)
        return -1;
    if (plan->ask.is_on && !plan->ask.wait &&
        plan_set(plan, "ask-wait", PLAN_ASK_WAIT, NULL, err) < 0)
        return -1;
    strings_merge_variables(&plan->environment);
    if (plan->environment.failed)
        return fail_memory(err);
    plan->watch |= plan->decoys;
    plan->sudo |= plan->containers;
    plan->memory = round_up(plan->memory, PLAN_MEMORY_UNIT);
    if (check_contradictions(plan, err) < 0 || door_list_finish(plan->doors, err) < 0)
        return -1;
    if (!plan->no_workspace && settle_workspace(plan, err) < 0)
        return -1;
    if (plan_settle_places(plan, err) < 0 ||
        (plan->devcontainer.path && devcontainer_load(plan, err) < 0))
        return -1;
    return plan->image ? 0 : plan_set(plan, "image", "base", NULL, err);
}

static bool describe_limits(cJSON *limits, const struct plan *plan)
{
    const struct {
        const char *key;
        uint64_t value, unit;
    } rows[] = {
        {"cpus", plan->cpus, 1},
        {"memory_bytes", plan->memory, 1},
        {"disk_bytes", plan->disk, 1},
        {"stage_bytes", plan->stage_bytes, 1},
        {"stage_files", plan->stage_files, 1},
        {"log_bytes", plan->log_bytes, 1},
        {"timeout_seconds", plan->timeout, SECOND},
        {"cpu_seconds", plan->cpu_time, SECOND},
        {"lease_seconds", plan->lease, SECOND},
    };
    bool whole = json_set_text(limits, "kill_file", plan->kill_file);
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        double value = (double)rows[i].value / (double)rows[i].unit;
        whole &= json_set(limits, rows[i].key,
                          rows[i].value ? cJSON_CreateNumber(value) : cJSON_CreateNull());
    }
    return whole;
}

static bool describe_pairs(cJSON *list, const struct strings *pairs)
{
    for (size_t i = 0; list && i + 1 < pairs->count; i += 2) {
        cJSON *copy = cJSON_CreateObject();
        if (!cJSON_AddItemToArray(list, copy) || !json_set_text(copy, "host", pairs->items[i]) ||
            !json_set_text(copy, "guest", pairs->items[i + 1]))
            return false;
    }
    return list != NULL;
}

static cJSON *describe_asking(const struct asking *ask)
{
    AUTO_JSON cJSON *json = ask->is_on ? cJSON_CreateObject() : cJSON_CreateNull();
    bool whole =
        !ask->is_on || (json_set_number(json, "wait_seconds", (double)ask->wait / (double)SECOND) &&
                        json_set_text(json, "policy", ask->policy) &&
                        cJSON_AddBoolToObject(json, "hook", ask->hook != NULL));
    return whole ? take_pointer(&json) : NULL;
}

cJSON *plan_describe(const struct plan *plan)
{
    static const char *const fates[] = {"keep", "apply", "discard"};
    AUTO_STRINGS struct strings names = {0};
    for (size_t i = 0; i < plan->environment.count; i++) {
        const char *assignment = plan->environment.items[i];
        strings_printf(&names, "%.*s", (int)strcspn(assignment, "="), assignment);
    }
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    bool whole =
        !names.failed && json_set_text(json, "workspace", plan->workspace) &&
        cJSON_AddBoolToObject(json, "read_only", plan->read_only) &&
        json_set_strings(json, "hide", &plan->hide) &&
        json_set_strings(json, "only", &plan->only) &&
        json_set_text(json, "at_exit", fates[plan->fate]) &&
        json_set_strings(json, "allow", &plan->allow) &&
        cJSON_AddBoolToObject(json, "follow", plan->follow) &&
        cJSON_AddBoolToObject(json, "same_path", plan->same_path != WISH_NONE) &&
        cJSON_AddBoolToObject(json, "repo", plan->repo) &&
        cJSON_AddBoolToObject(json, "identity", plan->identity) &&
        describe_pairs(cJSON_AddArrayToObject(json, "mounts"), &plan->mounts) &&
        json_set_text(json, "continues", plan->continues) &&
        json_set_text(json, "from", plan->from) && json_set_text(json, "history", plan->history) &&
        json_set_text(json, "image", plan->image) &&
        json_set_strings(json, "tools", &plan->tools) &&
        json_set(json, "doors", door_list_describe(plan->doors)) &&
        json_set(json, "ask", describe_asking(&plan->ask)) &&
        cJSON_AddBoolToObject(json, "tripwire", plan->tripwire) &&
        cJSON_AddBoolToObject(json, "watch", plan->watch) &&
        cJSON_AddBoolToObject(json, "decoys", plan->decoys) &&
        cJSON_AddBoolToObject(json, "sinkhole", plan->sinkhole) &&
        json_set_strings(json, "variables", &names) &&
        describe_pairs(cJSON_AddArrayToObject(json, "copies"), &plan->copies) &&
        cJSON_AddBoolToObject(json, "root", plan->root) &&
        cJSON_AddBoolToObject(json, "sudo", plan->sudo) &&
        cJSON_AddBoolToObject(json, "containers", plan->containers) &&
        json_set_text(json, "user", plan->user) && json_set_text(json, "workdir", plan->workdir) &&
        json_set(json, "devcontainer", devcontainer_describe(&plan->devcontainer)) &&
        describe_limits(cJSON_AddObjectToObject(json, "limits"), plan);
    return whole ? take_pointer(&json) : NULL;
}
