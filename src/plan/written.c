/* A plan as words, and back. One list of its fields serves both ways, so they cannot drift apart.
 * Kept snapshots store it, so a field that is added must be one that can be absent: a text, a
 * list or a LATER_FLAG. */
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "plan/draft.h"
#include "plan/preset.h"

#define VERSION 1

struct passage {
    bool loads, failed;
    struct strings *words, *secrets;
    size_t next_word, next_secret;
};

/* Writes `value`, or reads the next. Returns the value that holds, or NULL for none. */
static const char *pass(struct passage *passage, const char *key, const char *value, bool is_secret)
{
    if (!passage->loads) {
        if (value)
            strings_printf(passage->words, "%s=%s", key, is_secret ? "" : value);
        if (value && is_secret)
            strings_add(passage->secrets, value);
        return value;
    }
    const char *word =
        passage->next_word < passage->words->count ? passage->words->items[passage->next_word] : "";
    if (!text_starts_with(word, key) || word[strlen(key)] != '=')
        return NULL;
    passage->next_word++;
    if (!is_secret)
        return word + strlen(key) + 1;
    passage->failed |= passage->next_secret == passage->secrets->count;
    return passage->failed ? NULL : passage->secrets->items[passage->next_secret++];
}

static uint64_t pass_number(struct passage *passage, const char *key, uint64_t value, uint64_t most)
{
    char digits[24];
    struct error ignored;
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    const char *text = pass(passage, key, digits, false);
    if (text && text_parse_count(text, 0, most, &value, &ignored) == 0)
        return value;
    passage->failed = true;
    return 0;
}

static void pass_later_flag(struct passage *passage, const char *key, bool *flag)
{
    if (pass(passage, key, *flag ? "1" : NULL, false) && passage->loads)
        *flag = true;
}

static void pass_text(struct passage *passage, const char *key, char **text, bool is_secret)
{
    const char *value = pass(passage, key, *text, is_secret);
    if (passage->loads && value && !(*text = strdup(value)))
        passage->failed = true;
}

static void pass_chars(struct passage *passage, const char *key, char *text, size_t capacity,
                       bool is_secret)
{
    const char *value = pass(passage, key, text[0] ? text : NULL, is_secret);
    if (passage->loads && value && text_store(text, capacity, value, &(struct error){0}) < 0)
        passage->failed = true;
}

static void pass_list(struct passage *passage, const char *key, struct strings *list,
                      bool is_secret)
{
    const char *value;
    for (size_t i = 0;
         (value = pass(passage, key, i < list->count ? list->items[i] : NULL, is_secret)); i++)
        if (passage->loads)
            strings_add(list, value);
    passage->failed |= list->failed;
}

/* Writing changes nothing, since the plan that is written may be shared. */
#define NUMBER(owner, field, most)                                                                 \
    do {                                                                                           \
        uint64_t value = pass_number(passage, #field, (owner)->field, most);                       \
        if (passage->loads)                                                                        \
            (owner)->field = value;                                                                \
    } while (0)
#define AMOUNT(owner, field) NUMBER(owner, field, UINT64_MAX)
#define FLAG(owner, field) NUMBER(owner, field, 1)
#define LATER_FLAG(owner, field) pass_later_flag(passage, #field, &(owner)->field)
#define TEXT(owner, field, is_secret) pass_text(passage, #field, &(owner)->field, is_secret)
#define LIST(owner, field, is_secret) pass_list(passage, #field, &(owner)->field, is_secret)
#define CHARS(owner, field, is_secret)                                                             \
    pass_chars(passage, #field, (owner)->field, sizeof(owner)->field, is_secret)

static void pass_door(struct passage *passage, struct door *door)
{
    NUMBER(door, kind, DOOR_INWARD);
    CHARS(door, at.host, false);
    NUMBER(door, at.port, UINT16_MAX);
    CHARS(door, to.host, false);
    NUMBER(door, to.port, UINT16_MAX);
    NUMBER(door, rule_count, DOOR_RULES_MAX);
    for (struct door_rule *rule = door->rules; rule < door->rules + door->rule_count; rule++) {
        NUMBER(rule, methods, UINT32_MAX);
        FLAG(rule, exact);
        CHARS(rule, path, false);
        CHARS(rule, query, false);
    }
    FLAG(door, websocket);
    FLAG(door, may_be_private);
    CHARS(door, ca, false);
    CHARS(door, header, false);
    CHARS(door, scheme, false);
    CHARS(door, user, false);
    AMOUNT(door, budget.requests);
    AMOUNT(door, budget.up);
    AMOUNT(door, budget.down);
    AMOUNT(door, budget.rate);
    AMOUNT(door, budget.period);
    AMOUNT(door, idle);
}

static void pass_doors(struct passage *passage, struct door_list *list)
{
    NUMBER(list, count, DOORS_MAX);
    for (size_t i = 0; i < list->count; i++) {
        struct door_entry *entry = &list->entries[i];
        pass_door(passage, &entry->door);
        NUMBER(entry, front, i);
        NUMBER(entry, secret.source, DOOR_FROM_SETTINGS);
        CHARS(entry, secret.from, entry->secret.source == DOOR_FROM_COMMAND);
        CHARS(entry, secret.variable, false);
        AMOUNT(entry, secret.refresh);
        CHARS(entry, secret.value, true);
        CHARS(entry, subject, false);
        const char *name =
            pass(passage, "preset", entry->preset ? entry->preset->name : NULL, false);
        if (passage->loads && name && !(entry->preset = preset_named(name)))
            passage->failed = true;
    }
    LIST(list, guest.variables, false);
    LIST(list, guest.files, false);
}

static void pass_any_doors(struct passage *passage, const char *key, struct door_list **list)
{
    if (pass_number(passage, key, *list != NULL, 1) && passage->loads)
        passage->failed |= !(*list = calloc(1, sizeof **list));
    if (*list)
        pass_doors(passage, *list);
}

static void pass_files(struct passage *passage, struct plan *plan)
{
    TEXT(plan, workspace, false);
    TEXT(plan, archive, false);
    FLAG(plan, no_workspace);
    FLAG(plan, read_only);
    LIST(plan, hide, false);
    LIST(plan, only, false);
    NUMBER(plan, fate, STAGE_DISCARD);
    LIST(plan, allow, false);
    AMOUNT(plan, stage_bytes);
    AMOUNT(plan, stage_files);
    FLAG(plan, follow);
    FLAG(plan, repo);
    FLAG(plan, identity);
    NUMBER(plan, same_path, WISH_FIRM);
    LIST(plan, mounts, false);
    TEXT(plan, history, false);
    TEXT(plan, continues, false);
    TEXT(plan, image, false);
    LIST(plan, tools, false);
    LIST(plan, copies, false);
    LIST(plan, settings, false);
}

static void pass_limits(struct passage *passage, struct plan *plan)
{
    NUMBER(plan, cpus, PLAN_CPUS_MAX);
    AMOUNT(plan, memory);
    AMOUNT(plan, disk);
    AMOUNT(plan, log_bytes);
    AMOUNT(plan, timeout);
    AMOUNT(plan, cpu_time);
    AMOUNT(plan, lease);
    AMOUNT(plan, require_drill);
    TEXT(plan, kill_file, false);
    FLAG(plan, tripwire);
    FLAG(plan, sinkhole);
    FLAG(plan, watch);
    FLAG(plan, decoys);
}

static void pass_rights(struct passage *passage, struct plan *plan)
{
    FLAG(plan, root);
    FLAG(plan, sudo);
    FLAG(plan, containers);
    TEXT(plan, user, false);
    TEXT(plan, workdir, false);
    TEXT(plan, devcontainer.path, false);
    FLAG(plan, devcontainer.names_image);
    TEXT(plan, devcontainer.recipe.top, false);
    TEXT(plan, devcontainer.recipe.file, false);
    TEXT(plan, devcontainer.recipe.context, false);
    TEXT(plan, devcontainer.recipe.target, false);
    LIST(plan, devcontainer.recipe.arguments, true);
    TEXT(plan, devcontainer.user, false);
    LIST(plan, devcontainer.variables, true);
    LIST(plan, devcontainer.commands, false);
    LIST(plan, devcontainer.left_out, false);
}

static void pass_plan(struct passage *passage, struct plan *plan)
{
    passage->failed |= pass_number(passage, "version", VERSION, VERSION) != VERSION;
    pass_files(passage, plan);
    pass_limits(passage, plan);
    pass_rights(passage, plan);
    LIST(plan, environment, true);
    NUMBER(plan, engine, ENGINE_LIBVIRT);
    TEXT(plan, name, false);
    FLAG(plan, no_template);
    FLAG(plan, quiet);
    FLAG(plan, verbose);
    FLAG(plan, has_command);
    LIST(plan, command, false);
    LIST(plan, resuming, false);
    FLAG(plan, lasting);
    FLAG(plan, keep_output);
    FLAG(plan, is_audit);
    LATER_FLAG(plan, is_served);
    TEXT(plan, result, false);
    TEXT(plan, hook, true);
    TEXT(plan, from, false);
    TEXT(plan, from_digest, false);
    FLAG(plan, fits_memory);
    pass_any_doors(passage, "has_doors", &plan->doors);
    FLAG(plan, ask.is_on);
    AMOUNT(plan, ask.wait);
    TEXT(plan, ask.hook, true);
    TEXT(plan, ask.policy, false);
    AMOUNT(plan, ask.timeout_max);
    pass_any_doors(passage, "has_policy", &plan->ask.allowed);
}

int door_list_write(const struct door_list *list, struct strings *words, struct strings *secrets,
                    struct error *err)
{
    struct passage passage = {.words = words, .secrets = secrets};
    pass_doors(&passage, (struct door_list *)list);
    return passage.failed || words->failed || secrets->failed ? fail_memory(err) : 0;
}

struct door_list *door_list_load(const struct strings *words, const struct strings *secrets,
                                 struct error *err)
{
    struct passage passage = {true, false, (struct strings *)words, (struct strings *)secrets};
    AUTO_DOOR_LIST struct door_list *list = calloc(1, sizeof *list);
    if (list)
        pass_doors(&passage, list);
    if (list && !passage.failed && passage.next_word == words->count)
        return take_pointer(&list);
    error_set(err, "the doors are damaged, or are of another version of scant than the run's");
    return NULL;
}

int plan_write(const struct plan *plan, struct strings *words, struct strings *secrets,
               struct error *err)
{
    struct passage passage = {.words = words, .secrets = secrets};
    pass_plan(&passage, (struct plan *)plan);
    return passage.failed || words->failed || secrets->failed ? fail_memory(err) : 0;
}

static int load(struct plan *plan, const struct strings *words, const struct strings *secrets,
                struct error *err)
{
    struct passage passage = {true, false, (struct strings *)words, (struct strings *)secrets};
    pass_plan(&passage, plan);
    if (passage.failed || passage.next_word < words->count ||
        passage.next_secret < secrets->count || !plan->image || plan->copies.count % 2 ||
        plan->settings.count % 2 || plan->devcontainer.commands.count % 2 ||
        plan->mounts.count % 2 || plan->mounts.count / 2 > PLAN_MOUNTS_MAX ||
        (plan->same_path && !plan->workspace))
        return fail(err,
                    "the plan is damaged, or is of another version of scant. Install it again");
    return 0;
}

const struct plan *plan_load(const struct strings *words, const struct strings *secrets,
                             struct error *err)
{
    AUTO_PLAN_VALUES struct plan draft = {0};
    return load(&draft, words, secrets, err) < 0 ? NULL : plan_seal(&draft, err);
}

int plan_copy(struct plan *draft, const struct plan *plan, struct error *err)
{
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    return plan_write(plan, &words, &secrets, err) < 0 ? -1 : load(draft, &words, &secrets, err);
}

const struct plan *plan_with_timeout(const struct plan *plan, uint64_t timeout, struct error *err)
{
    AUTO_PLAN_VALUES struct plan draft = {0};
    if (plan_copy(&draft, plan, err) < 0)
        return NULL;
    draft.timeout = timeout;
    return plan_seal(&draft, err);
}

const struct plan *plan_with_archive(const struct plan *plan, const char *archive, const char *tree,
                                     struct error *err)
{
    AUTO_PLAN_VALUES struct plan draft = {0};
    if (plan_copy(&draft, plan, err) < 0)
        return NULL;
    draft.no_workspace = false;
    if (!(draft.workspace = realpath(tree, NULL)) || !(draft.archive = strdup(archive))) {
        error_set_errno(err, "find its files");
        return NULL;
    }
    return plan_check(&draft, err) < 0 ? NULL : plan_seal(&draft, err);
}
