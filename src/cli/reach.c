#include "plan/reach.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/reach_print.h"
#include "engine/engine.h"
#include "image/root.h"
#include "image/store.h"
#include "jail/cgroup.h"
#include "plan/manifest.h"
#include "reach/files.h"
#include "reach/history.h"
#include "stage/outside.h"

#define REACH_VERSION 1
#define EXIT_BEYOND 1

static const struct option_spec options[] = {
    {"agent", "NAME", "start from the needs of `scant agent NAME`"},
    {"json", NULL, "print it as JSON"},
    {"within", "MANIFEST", "exit with 1 if the needs go beyond this manifest's"},
    {"used", "RUN", "print the least doors and budgets that would have served that run"},
    {"emit", NULL, "print the needs as a manifest instead"},
    {"schema", NULL, "print the JSON Schema of manifests instead"},
    {0},
};

/* Takes `json`. */
static int print_document(cJSON *json, struct error *err)
{
    AUTO_JSON cJSON *own = json;
    return json_print_document(own, err);
}

/* An image that a run would pull is not pulled. A tool can bring a shell to an image with none, and
 * only its image, which a run would then find in the cache, can tell. */
static int add_shell(cJSON *reach, const struct plan *plan, struct error *err)
{
    struct image_name name;
    AUTO_LABEL struct label label = {0};
    if (store_parse_name(plan->image, &name, err) < 0)
        return -1;
    AUTO_CLOSE int fd = store_open(&name, &label, err);
    if (fd < 0 && err->code != ENOENT)
        return -1;
    bool has_shell = json_flag(label.json, "shell");
    if (fd >= 0 && !has_shell && plan->tools.count > 0) {
        struct root_image image;
        if (root_image_open(&image, plan, -1, err) < 0)
            return -1;
        has_shell = image.has_shell;
        root_image_close(&image);
    }
    return json_set(reach, "shell", fd < 0 ? cJSON_CreateNull() : cJSON_CreateBool(has_shell))
               ? 0
               : fail_memory(err);
}

/* What --repo and --identity come to on this host. */
static int add_git(cJSON *reach, const struct plan *plan, struct error *err)
{
    struct outside outside = {0};
    AUTO_STRINGS struct strings identity = {0};
    if ((plan->repo && outside_for_plan(plan, &outside, err) < 0) ||
        (plan->identity && plan_find_identity(plan, &identity, err) < 0))
        return -1;
    const char *const keys[] = {"folder", "work_tree", "name", "email"};
    const char *const values[] = {outside.git_folder, outside.work_tree,
                                  plan->identity ? identity.items[0] : "",
                                  plan->identity ? identity.items[1] : ""};
    cJSON *git = cJSON_AddObjectToObject(reach, "git");
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!json_set_text(git, keys[i], *values[i] ? values[i] : NULL))
            return fail_memory(err);
    return 0;
}

static bool add_engine(cJSON *reach, const struct plan *plan)
{
    struct error problem;
    AUTO_ENGINE struct engine *engine = engine_choose(plan->engine, &problem);
    cJSON *item = cJSON_AddObjectToObject(reach, "engine");
    return json_set_text(item, "name",
                         engine ? plan_engine_text(engine_facts(engine).name) : NULL) &&
           json_set_text(item, "boundary", engine ? engine_facts(engine).boundary : problem.text);
}

static int add_cgroup(cJSON *reach, struct error *err)
{
    char path[PATH_MAX];
    if (cgroup_find(path, err) < 0)
        return -1;
    return cJSON_AddBoolToObject(reach, "cgroup", *path != '\0') ? 0 : fail_memory(err);
}

static int add_excesses(cJSON *reach, const struct plan *plan, const char *path, struct error *err)
{
    if (!path)
        return json_set_text(reach, "exceeds", NULL) ? 0 : fail_memory(err);
    AUTO_PLAN const struct plan *allowed =
        plan_resolve(&(struct plan_sources){.manifest = path, .is_bound = true}, err);
    if (!allowed)
        return fail_within(err, "--within");
    AUTO_STRINGS struct strings excesses = {0};
    reach_excesses(&excesses, plan, allowed);
    if (excesses.failed || !json_set_strings(reach, "exceeds", &excesses))
        return fail_memory(err);
    return excesses.count > 0 ? EXIT_BEYOND : 0;
}

static int show(const struct plan *plan, const struct arguments *arguments, struct error *err)
{
    AUTO_JSON cJSON *reach = plan_describe(plan);
    cJSON *warnings = cJSON_AddArrayToObject(reach, "warnings");
    if (!warnings || !json_set_number(reach, "version", REACH_VERSION) ||
        !reach_add_fingerprints(cJSON_GetObjectItemCaseSensitive(reach, "doors"), plan) ||
        !reach_warn_of_doors(warnings, plan) || !add_engine(reach, plan))
        return fail_memory(err);
    int status = add_excesses(reach, plan, arguments_value(arguments, "within"), err);
    if (status < 0 || add_shell(reach, plan, err) < 0 || add_git(reach, plan, err) < 0 ||
        add_cgroup(reach, err) < 0 || reach_files(reach, warnings, plan, err) < 0)
        return -1;
    if (arguments_has(arguments, "json"))
        return json_print(reach, err) < 0 ? -1 : status;
    reach_print(reach);
    return fflush(stdout) != 0 ? fail_errno(err, "write to standard output") : status;
}

static int show_used(const cJSON *replayed, const struct arguments *arguments, struct error *err)
{
    AUTO_JSON cJSON *used = reach_used(replayed);
    const cJSON *name;
    if (!used || !json_set_number(used, "version", REACH_VERSION))
        return fail_memory(err);
    if (arguments_has(arguments, "emit")) {
        cJSON_ArrayForEach (name, cJSON_GetObjectItemCaseSensitive(used, "unused"))
            say("never used, and left out unless its preset was used: %s", name->valuestring);
        return print_document(reach_used_manifest(replayed, used), err);
    }
    if (arguments_has(arguments, "json"))
        return json_print(used, err);
    reach_print_used(used);
    return 0;
}

static int show_run(const char *name, const struct arguments *arguments, struct error *err)
{
    bool wants_used = arguments_has(arguments, "used");
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *option = arguments->options[i].spec->name;
        if (fnmatch(wants_used ? "@(used|json|emit)" : "json", option, FNM_EXTMATCH) != 0)
            return fail(err, "--%s does not go with a run, which has its needs. Leave it out",
                        option);
    }
    AUTO_RECORD struct record record = RECORD_NONE;
    AUTO_JSON cJSON *reach =
        record_find(&record, name, err) < 0 ? NULL : reach_replay(&record, err);
    if (!reach)
        return -1;
    if (wants_used)
        return show_used(reach, arguments, err);
    cJSON_DeleteItemFromObjectCaseSensitive(reach, "all_doors");
    if (!json_set_number(reach, "version", REACH_VERSION))
        return fail_memory(err);
    if (arguments_has(arguments, "json"))
        return json_print(reach, err);
    reach_print(reach);
    return 0;
}

static int run(const struct arguments *arguments, struct error *err)
{
    const char *used = arguments_value(arguments, "used");
    if (used && arguments->word_count > 0)
        return fail(err, "name one run, after --used");
    if (used || arguments->word_count > 0)
        return show_run(used ? used : arguments->words[0], arguments, err);
    bool emits = arguments_has(arguments, "emit");
    if (emits + arguments_has(arguments, "schema") + arguments_has(arguments, "within") > 1)
        return fail(err, "--emit, --schema and --within each print something else. Give one");
    if (arguments_has(arguments, "schema"))
        return print_document(manifest_schema(), err);
    const char *agent = arguments_value(arguments, "agent");
    if (emits && (agent || arguments_has(arguments, "manifest")))
        return fail(err, "--emit writes a manifest from flags alone. Leave out --%s",
                    agent ? "agent" : "manifest");
    if (agent && plan_find_agent(agent, err) < 0)
        return -1;
    /* A manifest may be written before the files that it names are. */
    struct plan_sources sources = {.agent = agent, .arguments = arguments, .is_bound = emits};
    AUTO_PLAN const struct plan *plan = plan_resolve(&sources, err);
    if (!plan)
        return -1;
    return emits ? print_document(manifest_from_arguments(arguments), err)
                 : show(plan, arguments, err);
}

const struct command command_reach = {
    .name = "reach",
    .usage = "[NEEDS] | RUN | --used RUN",
    .summary = "show all that a run with these needs could touch, without starting one",
    .options = options,
    .details = "With a run, it shows that one as it now stands.",
    .takes_needs = true,
    .words_max = 1,
    .run = run,
};
