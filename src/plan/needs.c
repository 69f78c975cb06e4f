/* The table of needs, and setting one from its text. */
#include "plan/plan.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/door.h"

const struct option_spec plan_options[] = {
    {"workspace", "DIR", "the one folder that the guest sees (default: the current one)"},
    {"no-workspace", NULL, "mount no folder"},
    {"read-only", NULL, "refuse writes to the workspace rather than stage them"},
    {"hide", "GLOB", "leave matching files out of the workspace; !GLOB brings them back"},
    {"only", "GLOB", "leave out all but matching files"},
    {"apply", NULL, "apply the staged changes if the command exits with 0"},
    {"allow", "GLOB", "let --apply write matching held or ignored files"},
    {"discard", NULL, "drop the staged changes at exit"},
    {"stage-size", "SIZE", "the most that the stage holds (default: 16G)"},
    {"stage-files", "N", "the most files that it holds (default: 1000000)"},
    {"image", "NAME", "the root: base (BusyBox; the default), nothing, or an imported one"},
    {"tool", "NAME", "add one of the host's programs, with what it needs to run"},
    {"door", "SPEC", "a way out: '[METHODS ]URL[,key=value...]', or a preset's name"},
    {"publish", "PORT[:GUEST_PORT]", "a way in, from the host's loopback"},
    {"tripwire", NULL, "stop the run at the first refused request, undeclared name or decoy used"},
    {"watch", NULL, "log the programs, names, connections and files, for `scant report`"},
    {"decoys", NULL, "plant fake credentials, and watch what becomes of them"},
    {"sinkhole", NULL, "answer undeclared HTTP and HTTPS names, log the requests, forward none"},
    {"env", "NAME[=VALUE]", "set a variable, or copy it from the host"},
    {"copy", "HOST_PATH:GUEST_PATH", "copy a file or folder to the guest's own disk, one way"},
    {"root", NULL, "run as root in the guest rather than as an unprivileged user"},
    {"cpus", "N", "virtual CPUs (default: 2)"},
    {"memory", "SIZE", "guest memory (default: 1G)"},
    {"disk", "SIZE", "free space on the guest's own disk (default: 8G)"},
    {"log-size", "SIZE", "stop the run when its log is this large (default: 256M)"},
    {"timeout", "TIME", "stop the run after this long (default: none)"},
    {"cpu-time", "TIME", "stop the run when the VM has used this much CPU time"},
    {"lease", "TIME", "stop the run unless `scant renew` comes this often"},
    {"kill-file", "PATH", "stop the run when this path appears"},
    {"require-drill", "TIME", "refuse to start unless `scant drill` passed this recently"},
    {"engine", "NAME", "kvm, qemu, libvirt, or auto (the default): kvm if it works, else qemu"},
    {"no-template", NULL, "boot the kernel rather than resume a saved guest"},
    {"name", "NAME", "a name to call the run by"},
    {"quiet", NULL, "print only errors and warnings of scant's own", 'q'},
    {"verbose", NULL, "also print the guest kernel's log and the log's last hash", 'v'},
    {"manifest", "FILE", "read needs from a JSON file; flags override it"},
    {0},
};

struct setting {
    const struct need *need;
    struct plan *plan;
    void *field;
    const char *value, *base;
};

struct need {
    const char *name;
    int (*set)(const struct setting *setting, struct error *err);
    size_t offset;
    uint64_t least, most;
};

static int set_flag(const struct setting *s, struct error *err)
{
    (void)err;
    *(bool *)s->field = true;
    return 0;
}

static int set_text(const struct setting *s, struct error *err)
{
    char **field = s->field;
    free(*field);
    return (*field = strdup(s->value)) ? 0 : fail_memory(err);
}

static int set_name(const struct setting *s, struct error *err)
{
    bool valid = strlen(s->value) <= PLAN_NAME_MAX && isalnum((unsigned char)s->value[0]);
    for (const char *at = s->value; *at; at++)
        valid = valid && (isalnum((unsigned char)*at) || strchr("._-", *at));
    if (!valid)
        return fail(err,
                    "'%s' is not a name. Use up to %d letters, digits, dots, dashes and "
                    "underscores, starting with a letter or digit",
                    s->value, PLAN_NAME_MAX);
    return set_text(s, err);
}

static int set_path(const struct setting *s, struct error *err)
{
    if (s->value[0] == '/')
        return set_text(s, err);
    bool needs_current = !s->base || s->base[0] != '/';
    AUTO_FREE char *current = needs_current ? getcwd(NULL, 0) : NULL;
    if (needs_current && !current)
        return fail_errno(err, "find the current folder");
    AUTO_BUFFER struct buffer path = {0};
    if (current)
        buffer_printf(&path, "%s/", current);
    if (s->base)
        buffer_printf(&path, "%s/", s->base);
    buffer_add_text(&path, s->value);
    struct setting whole = *s;
    whole.value = path.data;
    return path.failed ? fail_memory(err) : set_text(&whole, err);
}

static int add_to_list(const struct setting *s, struct error *err)
{
    struct strings *list = s->field;
    strings_add(list, s->value);
    return list->failed ? fail_memory(err) : 0;
}

/* A tool's path in a manifest is relative to the manifest, as every other path there is. */
static int add_tool(const struct setting *s, struct error *err)
{
    if (!s->base || !strchr(s->value, '/'))
        return add_to_list(s, err);
    AUTO_FREE char *path = NULL;
    if (set_path(&(struct setting){.field = &path, .value = s->value, .base = s->base}, err) < 0)
        return -1;
    return add_to_list(&(struct setting){.field = s->field, .value = path}, err);
}

static int add_variable(const struct setting *s, struct error *err)
{
    if (s->value[0] == '=')
        return fail(err, "the variable has no name. Write NAME=VALUE, or NAME to copy the host's");
    AUTO_BUFFER struct buffer assignment = {0};
    buffer_add_text(&assignment, s->value);
    if (!strchr(s->value, '=')) {
        const char *value = getenv(s->value);
        if (!value)
            return fail(err, "%s is not set on the host. Export it, or write %s=VALUE", s->value,
                        s->value);
        buffer_printf(&assignment, "=%s", value);
    }
    strings_set_variable(&s->plan->environment, buffer_text(&assignment));
    return assignment.failed || s->plan->environment.failed ? fail_memory(err) : 0;
}

static int add_copy(const struct setting *s, struct error *err)
{
    const char *colon = strrchr(s->value, ':');
    if (!colon || colon == s->value || (colon[1] != '/' && !text_starts_with(colon + 1, "~/")))
        return fail(err, "'%s' is not HOST_PATH:GUEST_PATH. The guest's path starts with / or ~/",
                    s->value);
    AUTO_FREE char *typed = strndup(s->value, (size_t)(colon - s->value));
    AUTO_FREE char *path = NULL;
    if (!typed)
        return fail_memory(err);
    if (set_path(&(struct setting){.field = &path, .value = typed, .base = s->base}, err) < 0)
        return -1;
    strings_add(&s->plan->copies, path);
    strings_add(&s->plan->copies, colon + 1);
    return s->plan->copies.failed ? fail_memory(err) : 0;
}

static int set_count(const struct setting *s, struct error *err)
{
    return text_parse_count(s->value, s->need->least, s->need->most, s->field, err);
}

static int set_size(const struct setting *s, struct error *err)
{
    uint64_t *bytes = s->field;
    if (text_parse_size(s->value, bytes, err) < 0)
        return -1;
    if (*bytes < s->need->least || *bytes > s->need->most)
        return fail(err, "%s is out of range. Give a size from %s to %s", s->value,
                    text_size(s->need->least).text, text_size(s->need->most).text);
    return 0;
}

static int set_duration(const struct setting *s, struct error *err)
{
    uint64_t *duration = s->field;
    if (text_parse_duration(s->value, duration, err) < 0)
        return -1;
    if (*duration < MILLISECOND)
        return fail(err, "%s is too short. Give at least 1ms, or leave it out for no limit",
                    s->value);
    return 0;
}

static int set_fate(const struct setting *s, struct error *err)
{
    enum stage_fate fate = (enum stage_fate)s->need->least;
    if (s->plan->fate != STAGE_KEEP && s->plan->fate != fate)
        return fail(err, "--apply and --discard contradict each other. Give one");
    s->plan->fate = fate;
    return 0;
}

static int set_engine(const struct setting *s, struct error *err)
{
    for (enum engine_name engine = ENGINE_AUTO; engine <= ENGINE_LIBVIRT; engine++) {
        if (strcmp(s->value, plan_engine_text(engine)) == 0) {
            s->plan->engine = engine;
            return 0;
        }
    }
    return fail(err, "there is no engine '%s'. Use auto, kvm, qemu or libvirt", s->value);
}

static int add_door(const struct setting *s, struct error *err)
{
    return door_list_add(&s->plan->doors, s->value, s->base, err);
}

static int add_published_port(const struct setting *s, struct error *err)
{
    return door_list_publish(&s->plan->doors, s->value, err);
}

#define FIELD(name) offsetof(struct plan, name)

static const struct need needs[] = {
    {"workspace", set_path, FIELD(workspace)},
    {"no-workspace", set_flag, FIELD(no_workspace)},
    {"read-only", set_flag, FIELD(read_only)},
    {"hide", add_to_list, FIELD(hide)},
    {"only", add_to_list, FIELD(only)},
    {"apply", set_fate, 0, STAGE_APPLY},
    {"allow", add_to_list, FIELD(allow)},
    {"discard", set_fate, 0, STAGE_DISCARD},
    {"stage-size", set_size, FIELD(stage_bytes), MIB, 4096 * GIB},
    {"stage-files", set_count, FIELD(stage_files), 1, 100000000},
    {"image", set_text, FIELD(image)},
    {"tool", add_tool, FIELD(tools)},
    {"door", add_door},
    {"publish", add_published_port},
    {"tripwire", set_flag, FIELD(tripwire)},
    {"watch", set_flag, FIELD(watch)},
    {"decoys", set_flag, FIELD(decoys)},
    {"sinkhole", set_flag, FIELD(sinkhole)},
    {"env", add_variable},
    {"copy", add_copy},
    {"root", set_flag, FIELD(root)},
    {"cpus", set_count, FIELD(cpus), 1, PLAN_CPUS_MAX},
    {"memory", set_size, FIELD(memory), 64 * MIB, 512 * GIB},
    {"disk", set_size, FIELD(disk), 16 * MIB, 192 * GIB},
    {"log-size", set_size, FIELD(log_bytes), 4 * KIB, 1024 * GIB},
    {"timeout", set_duration, FIELD(timeout)},
    {"cpu-time", set_duration, FIELD(cpu_time)},
    {"lease", set_duration, FIELD(lease)},
    {"kill-file", set_path, FIELD(kill_file)},
    {"require-drill", set_duration, FIELD(require_drill)},
    {"engine", set_engine},
    {"no-template", set_flag, FIELD(no_template)},
    {"name", set_name, FIELD(name)},
    {"quiet", set_flag, FIELD(quiet)},
    {"verbose", set_flag, FIELD(verbose)},
};

static const struct need *find_need(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
        if (strcmp(needs[i].name, name) == 0)
            return &needs[i];
    return NULL;
}

bool plan_has_need(const char *name)
{
    return find_need(name) != NULL;
}

int plan_set(struct plan *plan, const char *name, const char *value, const char *base,
             struct error *err)
{
    const struct need *need = find_need(name);
    if (!need)
        return fail(err, "there is no need called '%s'", name);
    if (!value[0] && need->set != set_flag && need->set != set_fate)
        return fail(err, "the value is empty. Give one, or leave the option out");
    struct setting setting = {need, plan, (char *)plan + need->offset, value, base};
    return need->set(&setting, err);
}
