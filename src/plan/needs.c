/* The table of needs, and setting one from its text. */
#include "plan/draft.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/door.h"

struct setting {
    const struct need *need;
    struct plan *plan;
    void *field;
    const char *value, *base;
};

struct need {
    int (*set)(const struct setting *setting, struct error *err);
    size_t offset;
    uint64_t least, most;
    bool is_list; /* each value adds to those before it */
};

static int set_flag(const struct setting *s, struct error *err)
{
    (void)err;
    *(bool *)s->field = true;
    return 0;
}

static int clear_flag(const struct setting *s, struct error *err)
{
    (void)err;
    *(bool *)s->field = false;
    return 0;
}

static int set_wish(const struct setting *s, struct error *err)
{
    (void)err;
    *(enum wish *)s->field = (enum wish)s->need->least;
    return 0;
}

static int set_repo(const struct setting *s, struct error *err)
{
    s->plan->identity = true;
    if (!s->plan->same_path)
        s->plan->same_path = WISH_IF_POSSIBLE;
    return set_flag(s, err);
}

static int clear_text(const struct setting *s, struct error *err)
{
    (void)err;
    free(take_pointer(s->field));
    return 0;
}

static int set_text(const struct setting *s, struct error *err)
{
    char **field = s->field;
    free(*field);
    return (*field = strdup(s->value)) ? 0 : fail_memory(err);
}

int plan_check_name(const char *name, struct error *err)
{
    bool valid = strlen(name) <= PLAN_NAME_MAX && isalnum((unsigned char)name[0]);
    for (const char *at = name; *at; at++)
        valid = valid && (isalnum((unsigned char)*at) || strchr("._-", *at));
    if (!valid)
        return fail(err,
                    "'%s' is not a name. Use up to %d letters, digits, dots, dashes and "
                    "underscores, starting with a letter or digit",
                    name, PLAN_NAME_MAX);
    return 0;
}

static int set_name(const struct setting *s, struct error *err)
{
    return plan_check_name(s->value, err) < 0 ? -1 : set_text(s, err);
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

/* Spaces of every width, and the marks that come along with pasted text. */
static bool has_unseen(const char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length ? length : 1) {
        uint32_t c;
        if ((length = text_decode(text + at, size - at, &c)) &&
            (c <= ' ' || c == 0xa0 || (c >= 0x2000 && c <= 0x200f) || c == 0x202f || c == 0x2060 ||
             c == 0x3000 || c == 0xfeff || !text_is_harmless(c)))
            return true;
    }
    return false;
}

static int add_variable(const struct setting *s, struct error *err)
{
    if (s->value[0] == '=')
        return fail(err, "the variable has no name. Write NAME=VALUE, or NAME to copy the host's");
    if (has_unseen(s->value, strcspn(s->value, "=")))
        return fail(err, "the variable's name has a space or another unseen character. Remove it");
    AUTO_BUFFER struct buffer assignment = {0};
    buffer_add_text(&assignment, s->value);
    if (!strchr(s->value, '=')) {
        const char *value = getenv(s->value);
        if (!value)
            return fail(err, "%s is not set on the host. Export it, or write %s=VALUE", s->value,
                        s->value);
        buffer_printf(&assignment, "=%s", value);
    }
    strings_add(&s->plan->environment, buffer_text(&assignment));
    return assignment.failed || s->plan->environment.failed ? fail_memory(err) : 0;
}

static int add_pair(const struct setting *s, struct error *err)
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
    struct strings *pairs = s->field;
    strings_add(pairs, path);
    strings_add(pairs, colon + 1);
    return pairs->failed ? fail_memory(err) : 0;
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

#define NEED(...) (&(const struct need){__VA_ARGS__})

const struct option_spec plan_options[] = {
    {"workspace", "DIR", "the one folder that the guest sees (default: the current one)",
     .detail = NEED(set_path, FIELD(workspace)),
     .heading = "Needs: the workspace, and what becomes of its changes"},
    {"no-workspace", NULL, "mount no folder", .detail = NEED(set_flag, FIELD(no_workspace))},
    {"read-only", NULL, "refuse writes to the workspace rather than stage them",
     .detail = NEED(set_flag, FIELD(read_only))},
    {"hide", "GLOB", "leave matching files out of the workspace; !GLOB brings them back",
     .detail = NEED(add_to_list, FIELD(hide), .is_list = true)},
    {"only", "GLOB", "leave out all but matching files",
     .detail = NEED(add_to_list, FIELD(only), .is_list = true)},
    {"apply", NULL, "apply the staged changes if the command exits with 0",
     .detail = NEED(set_fate, 0, STAGE_APPLY)},
    {"allow", "GLOB", "let --apply write matching held or ignored files",
     .detail = NEED(add_to_list, FIELD(allow), .is_list = true)},
    {"discard", NULL, "drop the staged changes at exit",
     .detail = NEED(set_fate, 0, STAGE_DISCARD)},
    {"stage-size", "SIZE", "the most that the stage holds (default: 16G)",
     .detail = NEED(set_size, FIELD(stage_bytes), MIB, 4096 * GIB)},
    {"stage-files", "N", "the most files that it holds (default: 1000000)",
     .detail = NEED(set_count, FIELD(stage_files), 1, 100000000)},
    {"follow", NULL, "show the host's edits as they are made, and tell the guest's watchers",
     .detail = NEED(set_flag, FIELD(follow)),
     .heading = "Needs: your edits, git, other folders and earlier runs"},
    {"no-follow", NULL, "show them only at `scant sync`",
     .detail = NEED(clear_flag, FIELD(follow))},
    {"same-path", NULL, "also put the workspace at its path on the host, and start there",
     .detail = NEED(set_wish, FIELD(same_path), WISH_FIRM)},
    {"no-same-path", NULL, "put it only at /workspace",
     .detail = NEED(set_wish, FIELD(same_path), WISH_NONE)},
    {"repo", NULL, "add what git needs in a subfolder, worktree or submodule, and --identity",
     .detail = NEED(set_repo, FIELD(repo))},
    {"identity", NULL, "give git your name and address, and none of your other settings",
     .detail = NEED(set_flag, FIELD(identity))},
    {"no-identity", NULL, "keep them from the guest", .detail = NEED(clear_flag, FIELD(identity))},
    {"mount", "HOST_PATH:GUEST_PATH", "also show this folder, read-only; up to 16",
     .detail = NEED(add_pair, FIELD(mounts), .is_list = true)},
    {"continue", "RUN", "take over the staged changes and the history of a run that has ended",
     .detail = NEED(set_text, FIELD(continues))},
    {"history", "GUEST_PATH", "keep this folder with the stage, only for --continue",
     .detail = NEED(set_text, FIELD(history))},
    {"no-history", NULL, "keep none", .detail = NEED(clear_text, FIELD(history))},
    {"image", "NAME", "the root: base (BusyBox; the default), nothing, or an imported one",
     .detail = NEED(set_text, FIELD(image)), .heading = "Needs: the root and its programs"},
    {"tool", "NAME", "add one of the host's programs, or `everyday` for its usual ones",
     .detail = NEED(add_tool, FIELD(tools), .is_list = true)},
    {"devcontainer", "FILE", "take the image, variables, user and create commands of this file",
     .detail = NEED(set_path, FIELD(devcontainer.path))},
    {"door", "SPEC", "a way out: '[METHODS ]URL[,key=value...]', or a preset's name",
     .detail = NEED(add_door, .is_list = true), .heading = "Needs: ways out and in"},
    {"publish", "PORT[:GUEST_PORT]", "a way in, from the host's loopback",
     .detail = NEED(add_published_port, .is_list = true)},
    {"ask", NULL, "a request that no door allows waits for `scant door allow`",
     .detail = NEED(set_flag, FIELD(ask.is_on))},
    {"ask-wait", "TIME", "for this long (default: " PLAN_ASK_WAIT ")",
     .detail = NEED(set_duration, FIELD(ask.wait))},
    {"ask-within", "MANIFEST", "refuse any door or timeout that this manifest does not allow",
     .detail = NEED(set_path, FIELD(ask.policy))},
    {"on-ask", "COMMAND", "run this shell command on the host, in /, for each question",
     .detail = NEED(set_text, FIELD(ask.hook))},
    {"tripwire", NULL, "stop the run at the first refused request, undeclared name or decoy used",
     .detail = NEED(set_flag, FIELD(tripwire))},
    {"watch", NULL, "log the programs, names, connections and files, for `scant report`",
     .detail = NEED(set_flag, FIELD(watch)), .heading = "Needs: what is watched"},
    {"decoys", NULL, "plant fake credentials, and watch what becomes of them",
     .detail = NEED(set_flag, FIELD(decoys))},
    {"sinkhole", NULL, "answer undeclared HTTP and HTTPS names, log the requests, forward none",
     .detail = NEED(set_flag, FIELD(sinkhole))},
    {"env", "NAME[=VALUE]", "set a variable, or copy it from the host",
     .detail = NEED(add_variable, .is_list = true),
     .heading = "Needs: variables, files and the user"},
    {"copy", "HOST_PATH:GUEST_PATH", "copy a file or folder to the guest's own disk, one way",
     .detail = NEED(add_pair, FIELD(copies), .is_list = true)},
    {"root", NULL, "run as root in the guest rather than as an unprivileged user",
     .detail = NEED(set_flag, FIELD(root))},
    {"sudo", NULL, "let that user become the guest's root, with sudo",
     .detail = NEED(set_flag, FIELD(sudo))},
    {"containers", NULL, "let the guest run podman or Docker of its own; brings --sudo",
     .detail = NEED(set_flag, FIELD(containers))},
    {"user", "USER[:GROUP]", "run as this user of the image's; `image` for the one that it names",
     .detail = NEED(set_text, FIELD(user))},
    {"workdir", "DIR", "the guest's folder to start in; `image` for the one that the image names",
     .detail = NEED(set_text, FIELD(workdir))},
    {"cpus", "N", "virtual CPUs (default: 2)",
     .detail = NEED(set_count, FIELD(cpus), 1, PLAN_CPUS_MAX), .heading = "Needs: size"},
    {"memory", "SIZE", "guest memory (default: 1G)",
     .detail = NEED(set_size, FIELD(memory), 64 * MIB, 512 * GIB)},
    {"disk", "SIZE", "free space on the guest's own disk (default: 8G)",
     .detail = NEED(set_size, FIELD(disk), 16 * MIB, 192 * GIB)},
    {"log-size", "SIZE", "stop the run when its log is this large (default: 256M)",
     .detail = NEED(set_size, FIELD(log_bytes), 4 * KIB, 1024 * GIB)},
    {"timeout", "TIME", "stop the run after this long (default: none)",
     .detail = NEED(set_duration, FIELD(timeout)), .heading = "Needs: when to stop"},
    {"cpu-time", "TIME", "stop the run when the VM has used this much CPU time",
     .detail = NEED(set_duration, FIELD(cpu_time))},
    {"lease", "TIME", "stop the run unless `scant renew` comes this often",
     .detail = NEED(set_duration, FIELD(lease))},
    {"kill-file", "PATH", "stop the run when this path appears",
     .detail = NEED(set_path, FIELD(kill_file))},
    {"require-drill", "TIME", "refuse to start unless `scant drill` passed this recently",
     .detail = NEED(set_duration, FIELD(require_drill))},
    {"engine", "NAME", "kvm, qemu, libvirt, or auto (the default): kvm if it works, else qemu",
     .detail = NEED(set_engine), .heading = "Needs: the run itself"},
    {"no-template", NULL, "boot the kernel rather than resume a saved guest",
     .detail = NEED(set_flag, FIELD(no_template))},
    {"name", "NAME", "a name to call the run by", .detail = NEED(set_name, FIELD(name))},
    {"quiet", NULL, "print only errors and warnings of scant's own", 'q',
     .detail = NEED(set_flag, FIELD(quiet))},
    {"verbose", NULL, "also print the guest kernel's log and the log's last hash", 'v',
     .detail = NEED(set_flag, FIELD(verbose))},
    {"manifest", "FILE", "read needs from a JSON file; flags override it"},
    {0},
};

const struct option_spec *need_named(const char *name)
{
    for (const struct option_spec *spec = plan_options; spec->name; spec++)
        if (spec->detail && strcmp(spec->name, name) == 0)
            return spec;
    return NULL;
}

bool need_is_list(const struct option_spec *spec)
{
    return ((const struct need *)spec->detail)->is_list;
}

bool need_is_path(const struct option_spec *spec)
{
    return ((const struct need *)spec->detail)->set == set_path;
}

int plan_set(struct plan *plan, const char *name, const char *value, const char *base,
             struct error *err)
{
    const struct option_spec *spec = need_named(name);
    if (!spec)
        return fail(err, "there is no need called '%s'", name);
    if (!value[0] && spec->value)
        return fail(err, "the value is empty. Give one, or leave the option out");
    const struct need *need = spec->detail;
    struct setting setting = {need, plan, (char *)plan + need->offset, value, base};
    return need->set(&setting, err);
}

int plan_read_need(struct plan *values, const struct arguments *arguments, const char *name,
                   struct error *err)
{
    for (size_t i = 0; i < arguments->option_count; i++)
        if (strcmp(arguments->options[i].spec->name, name) == 0 &&
            plan_set(values, name, arguments->options[i].value, NULL, err) < 0)
            return fail_within(err, "--%s", name);
    return 0;
}
