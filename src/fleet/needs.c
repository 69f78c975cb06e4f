#include "fleet/needs.h"

#include <ctype.h>
#include <fnmatch.h>

#include "audit/job.h"
#include "audit/recipes.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/manifest.h"
#include "plan/reach.h"

#define INHERITED                                                                                  \
    "cpus|memory|disk|log-size|stage-size|stage-files|timeout|cpu-time|read-only|hide|only|image|" \
    "tripwire|watch|decoys|sinkhole|no-template"
#define GRANTED "tool|door|env|root|sudo|containers|user|workdir|discard|publish"

static bool is_among(const char *pattern, const char *flag)
{
    return fnmatch(pattern, flag, FNM_EXTMATCH) == 0;
}

static int add_flags(cJSON *flags, const struct strings *words, struct error *err)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (!is_among("--@(" INHERITED "|" GRANTED ")?(=*)", word))
            return fail(err, "%.*s is not for a run in a pod. Leave it out",
                        (int)strcspn(word, "="), word);
        if (is_among("--env=*([!=])", word))
            return fail(err, "%s would copy a variable of the pod's. Write NAME=VALUE", word);
        AUTO_JSON cJSON *text = json_bytes(word, strlen(word));
        if (!text || strcmp(text->valuestring, word) != 0)
            return fail(err, "%s is not UTF-8", word);
        cJSON_AddItemToArray(flags, take_pointer(&text));
    }
    return words->failed ? fail_memory(err) : 0;
}

int needs_add_json(cJSON *flags, const cJSON *manifest, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    return manifest_to_flags(manifest, &words, err) < 0 ? -1 : add_flags(flags, &words, err);
}

int needs_add_file(cJSON *flags, const char *path, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    if (manifest_load_flags(path, &words, err) < 0)
        return -1;
    return add_flags(flags, &words, err) < 0 ? fail_within(err, "%s", path) : 0;
}

int needs_add_given(cJSON *flags, const struct arguments *arguments, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    for (size_t i = 0; i < arguments->option_count; i++) {
        const struct option_given *given = &arguments->options[i];
        const struct option_spec *need = plan_options;
        while (need->name && need != given->spec)
            need++;
        if (text_same(need->name, "manifest") && needs_add_file(flags, given->value, err) < 0)
            return -1;
        if (need->name && !is_among("@(manifest|name|lease|quiet)", need->name))
            strings_printf(&words, "--%s%s%s", need->name, need->value ? "=" : "", given->value);
    }
    return add_flags(flags, &words, err);
}

void needs_add_inherited(cJSON *flags, const cJSON *policy)
{
    const cJSON *flag;
    cJSON_ArrayForEach (flag, policy)
        if (is_among("--@(" INHERITED ")?(=*)", flag->valuestring))
            cJSON_AddItemToArray(flags, cJSON_Duplicate(flag, false));
}

void needs_free(struct needs *needs)
{
    strings_free(&needs->words);
    arguments_free(&needs->arguments);
}

int needs_parse(struct needs *needs, const cJSON *first, const cJSON *second, struct error *err)
{
    static const struct option_spec output[] = {PLAN_OUTPUT, {0}};
    const cJSON *lists[] = {first, second}, *flag;
    strings_add(&needs->words, "--quiet");
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        cJSON_ArrayForEach (flag, lists[i])
            strings_add(&needs->words, cJSON_IsString(flag) ? flag->valuestring : "");
    return needs->words.failed
               ? fail_memory(err)
               : arguments_parse(&needs->arguments, needs->words.items,
                                 (const struct option_spec *[]){plan_options, output, NULL}, 0,
                                 err);
}

/* A tool can be any folder, and a secret any file. The pod's token is neither in /usr nor in /opt.
 */
int needs_check_files(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->tools.count; i++) {
        const char *tool = plan->tools.items[i];
        if (strchr(tool, '/') && (!is_among("/@(usr|opt)/*", tool) || strstr(tool, "/..")))
            return fail(err,
                        "--tool %s is not in the pod's image. Give a name, or a path in /usr or "
                        "/opt",
                        tool);
    }
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++) {
        const struct door_entry *entry = &plan->doors->entries[i];
        if (entry->secret.source == DOOR_FROM_FILE || entry->secret.source == DOOR_FROM_COMMAND)
            return fail(err,
                        "the door to %s cannot have a secret-file or a secret-command in a pod. "
                        "Write secret=VARIABLE, and name a Secret that has it with --secret",
                        entry->door.at.host);
    }
    return 0;
}

/* The workspace is yet to be fetched. Any folder does for comparing what is hidden in it. */
static const struct plan *resolve(const cJSON *first, const cJSON *second,
                                  const char *const *defaults, struct error *err)
{
    AUTO_NEEDS struct needs needs = {0};
    if (needs_parse(&needs, first, second, err) < 0)
        return NULL;
    struct plan_sources sources = {.defaults = defaults,
                                   .arguments = &needs.arguments,
                                   .overrides = (const char *[]){"workspace", "/", NULL},
                                   .is_bound = true};
    AUTO_PLAN const struct plan *plan = plan_resolve(&sources, err);
    return plan && needs_check_files(plan, err) == 0 ? take_pointer(&plan) : NULL;
}

const struct plan *needs_policy(const cJSON *settings, struct error *err)
{
    const struct plan *policy = resolve(member(settings, "policy"), NULL, NULL, err);
    if (!policy)
        error_prefix(err, "the policy");
    return policy;
}

const struct plan *needs_check(const cJSON *settings, const struct plan *policy, const cJSON *task,
                               struct error *err)
{
    AUTO_STRINGS struct strings defaults = {0}, excesses = {0};
    const char *source = json_text(task, "source", NULL);
    struct subject subject = {0};
    if (source && !member(task, "problem") && subject_parse(&subject, source, err) < 0)
        return NULL;
    strings_add(&defaults, "timeout");
    strings_add(&defaults, member(task, "command") ? PLAN_LASTING_TIMEOUT : AUDIT_TIMEOUT);
    for (const struct audit_recipe *recipe = audit_recipes; recipe->name; recipe++) {
        const char *const pairs[] = {"cpus", "1", "door", recipe->door};
        for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
            if (subject.kind == SUBJECT_PACKAGE && recipe_fits(recipe, &subject, NULL))
                strings_add(&defaults, pairs[i]);
    }
    if (subject.kind == SUBJECT_GIT) {
        strings_add(&defaults, "door");
        strings_printf(&defaults, "git:%s", subject.name);
    }
    AUTO_PLAN const struct plan *plan = resolve(member(settings, "needs"), member(task, "needs"),
                                                (const char *const *)defaults.items, err);
    if (!plan)
        return NULL;
    reach_excesses(&excesses, plan, policy);
    if (excesses.count == 0 && !excesses.failed && !defaults.failed)
        return take_pointer(&plan);
    error_set(err, "it is beyond the policy");
    for (size_t i = 0; i < excesses.count; i++)
        error_append(err, "%c%s", toupper((unsigned char)*excesses.items[i]),
                     excesses.items[i] + 1);
    return NULL;
}
