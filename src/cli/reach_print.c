#include "cli/reach_print.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define LABEL_WIDTH 11
#define HIDDEN_SHOWN 20
#define CREDENTIALS_SHOWN 20

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* Of an array that a run's own plan, or an older one, may lack. */
static const cJSON *first(const cJSON *object, const char *key)
{
    return cJSON_GetArrayItem(member(object, key), 0);
}

/* Names of files come from the workspace, so every line is escaped. */
PRINTF_LIKE(2) static void row(const char *label, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    AUTO_BUFFER struct buffer line = {0};
    va_list list;
    va_start(list, format);
    if (vasprintf(&text, format, list) < 0)
        text = NULL;
    va_end(list);
    if (text)
        text_escape(&line, text, strlen(text));
    printf("%-*s%s\n", LABEL_WIDTH, label, buffer_text(&line));
}

/* Returns the first `most` strings of an array as one, kept in `out`; `none` if there are none. */
static const char *join(struct buffer *out, const cJSON *list, const char *between, int most,
                        const char *none)
{
    out->size = 0;
    for (const cJSON *item = list ? list->child : NULL; item && most-- > 0; item = item->next)
        buffer_printf(out, "%s%s", out->size ? between : "", item->valuestring);
    return out->size ? out->data : none;
}

struct quantity {
    const char *key, *label;
    enum {
        AS_COUNT,
        AS_SIZE,
        AS_TIME
    } form;
};

static const char *join_quantities(struct buffer *out, const cJSON *object,
                                   const struct quantity *table)
{
    out->size = 0;
    for (; table->key; table++) {
        double value = json_number(object, table->key, -1);
        if (value < 0)
            continue;
        buffer_printf(out, "%s%s", out->size && *table->label != '/' ? ", " : "", table->label);
        if (table->form == AS_COUNT)
            buffer_printf(out, "%.0f", value);
        else if (table->form == AS_SIZE)
            buffer_add_text(out, text_size((uint64_t)value).text);
        else
            buffer_add_text(out, text_duration((uint64_t)(value * (double)SECOND + 0.5)).text);
    }
    return out->size ? out->data : "none";
}

static void print_workspace(const cJSON *reach)
{
    AUTO_BUFFER struct buffer text = {0};
    const cJSON *files = member(reach, "files");
    const char *path = json_text(reach, "workspace", NULL), *fate = json_text(reach, "at_exit", "");
    if (!path) {
        row("workspace", "none");
        return;
    }
    if (files)
        buffer_printf(&text, "%.0f files and folders; ", json_number(files, "shown", 0));
    row("workspace", "%s: %s%s", path, buffer_text(&text),
        json_flag(reach, "read_only") ? "read-only"
        : strcmp(fate, "apply") == 0  ? "writes are applied if the command succeeds"
        : strcmp(fate, "keep") == 0   ? "writes are staged for review"
                                      : "writes are discarded");
    static const char *const flags[] = {"only", "hide", "allow"};
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        if (join(&text, member(reach, flags[i]), " ", INT32_MAX, NULL))
            row("", "--%s %s", flags[i], text.data);
    if (json_flag(reach, "follow"))
        row("", "--follow: the guest sees your edits as you make them");
    if (json_flag(reach, "same_path"))
        row("", "--same-path: it is at that path in the guest too");
    double more = json_number(files, "hidden_count", 0) - HIDDEN_SHOWN;
    if (files)
        row("hidden", "%s", join(&text, member(files, "hidden"), ", ", HIDDEN_SHOWN, "nothing"));
    if (more > 0)
        row("", "and %.0f more", more);
}

static void print_other_folders(const cJSON *reach)
{
    const cJSON *git = member(reach, "git");
    const char *folder = json_text(git, "folder", NULL), *tree = json_text(git, "work_tree", NULL);
    const char *history = json_text(reach, "history", NULL),
               *earlier = json_text(reach, "continues", NULL);
    if (folder)
        row("repo", "%s: git's own files, with all history; %s", folder,
            json_flag(reach, "read_only") ? "read-only" : "commits are staged for apply --branch");
    if (tree)
        row("", "%s: the files that git tracks, read-only", tree);
    if (json_flag(reach, "identity") && git)
        row("identity", "%s <%s>", json_text(git, "name", "no name"),
            json_text(git, "email", "no address"));
    for (const cJSON *mount = first(reach, "mounts"); mount; mount = mount->next)
        row("mount", "%s, read-only, at %s; untracked .env files are hidden",
            json_text(mount, "host", ""), json_text(mount, "guest", ""));
    if (history)
        row("history", "%s is kept with the stage for --continue, and never applied", history);
    if (earlier)
        row("continues", "run %s, with what it staged", earlier);
}

static void print_devcontainer(const cJSON *file)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!cJSON_IsObject(file))
        return;
    row("dev file", "%s", json_text(file, "file", ""));
    if (json_text(file, "dockerfile", NULL))
        row("", "builds %s, in a guest that has these doors and limits to itself",
            json_text(file, "dockerfile", ""));
    if (json_text(file, "user", NULL))
        row("", "asks for the user %s", json_text(file, "user", ""));
    if (join(&text, member(file, "variables"), ", ", INT32_MAX, NULL))
        row("", "sets %s", text.data);
    for (const cJSON *line = member(file, "commands")->child; line; line = line->next)
        row("", "runs in the guest: %s", line->valuestring);
    row("", "left out: %s", join(&text, member(file, "left_out"), ", ", INT32_MAX, "nothing"));
}

static void print_guest(const cJSON *reach)
{
    AUTO_BUFFER struct buffer text = {0};
    const cJSON *shell = member(reach, "shell");
    row("image", "%s%s", json_text(reach, "image", ""),
        !shell                ? ""
        : cJSON_IsNull(shell) ? ", which is not stored yet, and may have a shell"
        : cJSON_IsTrue(shell) ? ", with a shell"
                              : ", with no shell");
    row("tools", "%s", join(&text, member(reach, "tools"), ", ", INT32_MAX, "none"));
    row("variables", "%s", join(&text, member(reach, "variables"), ", ", INT32_MAX, "none"));
    for (const cJSON *copy = member(reach, "copies")->child; copy; copy = copy->next)
        row("copy", "%s, one way, to %s", json_text(copy, "host", ""),
            json_text(copy, "guest", ""));
    const char *user = json_text(reach, "user", NULL), *folder = json_text(reach, "workdir", NULL);
    row("user", "%s%s",
        json_flag(reach, "root") ? "root, in the guest only"
        : user                   ? user
                                 : "unprivileged",
        json_flag(reach, "sudo") ? "; sudo gives root, in the guest only" : "");
    if (folder)
        row("workdir", "%s", folder);
    if (json_flag(reach, "containers"))
        row("containers", "the guest's own, which reach its doors and nothing else");
    print_devcontainer(member(reach, "devcontainer"));
}

static void print_credential(const cJSON *credential)
{
    if (!cJSON_IsObject(credential))
        return;
    const char *print = json_text(credential, "fingerprint", NULL);
    const char *variable = json_text(credential, "placeholder_in", NULL);
    row("", "credential: %s header, from the %s %s%s%s%s%s", json_text(credential, "header", ""),
        json_text(credential, "source", ""), json_text(credential, "from", ""),
        print ? ", sha256 " : "", print ? print : "",
        variable ? "; the guest has a placeholder in " : "", variable ? variable : "");
}

static void print_door(const cJSON *door)
{
    static const struct quantity budgets[] = {
        {"requests", "requests "}, {"up", "up ", AS_SIZE},         {"down", "down ", AS_SIZE},
        {"rate", "rate "},         {"rate_seconds", "/", AS_TIME}, {0}};
    AUTO_BUFFER struct buffer text = {0};
    const char *preset = json_text(door, "preset", NULL), *to = json_text(door, "to", NULL);
    char label[LABEL_WIDTH];
    snprintf(label, sizeof label, "door %.0f", json_number(door, "door", 0));
    row(label, "%s%s%s%s%s", json_text(door, "origin", ""), preset ? ", preset " : "",
        preset ? preset : "", json_flag(door, "inspected") ? "" : ", not inspected",
        json_flag(door, "added") ? ", added by the operator" : "");
    for (const cJSON *rule = member(door, "rules")->child; rule; rule = rule->next) {
        const char *query = json_text(rule, "query", "");
        row("", "%s %s%s%s%s", join(&text, member(rule, "methods"), ",", INT32_MAX, ""),
            json_text(rule, "path", ""), *query ? "?" : "", query,
            json_flag(rule, "exact") ? "" : " and below");
    }
    if (json_flag(door, "websocket"))
        row("", "carries WebSocket");
    if (to)
        row("", "%s %s",
            strcmp(json_text(door, "kind", ""), "inward") ? "pinned to" : "leads to the guest's",
            to);
    else if (json_flag(door, "may_be_private"))
        row("", "from your own settings, so its address may be private");
    if (json_text(door, "ca", NULL))
        row("", "trusts only %s", json_text(door, "ca", ""));
    print_credential(member(door, "credential"));
    row("", "budget: %s", join_quantities(&text, member(door, "budget"), budgets));
}

static void print_limits(const cJSON *reach)
{
    static const struct quantity sizes[] = {{"cpus", "CPUs "},
                                            {"memory_bytes", "memory ", AS_SIZE},
                                            {"disk_bytes", "disk ", AS_SIZE},
                                            {"stage_bytes", "stage ", AS_SIZE},
                                            {"stage_files", "staged files "},
                                            {"log_bytes", "log ", AS_SIZE},
                                            {0}};
    static const struct quantity times[] = {{"timeout_seconds", "timeout ", AS_TIME},
                                            {"cpu_seconds", "CPU time ", AS_TIME},
                                            {"lease_seconds", "lease ", AS_TIME},
                                            {0}};
    AUTO_BUFFER struct buffer text = {0};
    const cJSON *limits = member(reach, "limits"), *engine = member(reach, "engine");
    row("limits", "%s", join_quantities(&text, limits, sizes));
    row("deadlines", "%s", join_quantities(&text, limits, times));
    if (json_text(limits, "kill_file", NULL))
        row("kill file", "%s", json_text(limits, "kill_file", ""));
    if (json_flag(reach, "tripwire"))
        row("tripwire", "a refused request, an undeclared name or a decoy's use stops the run");
    if (json_flag(reach, "watch"))
        row("watch", "programs, names, connections and files are logged%s",
            json_flag(reach, "decoys") ? "; fake credentials are planted" : "");
    if (json_flag(reach, "sinkhole"))
        row("sinkhole", "requests to undeclared names are logged, and go nowhere");
    const cJSON *ask = member(reach, "ask");
    if (cJSON_IsObject(ask))
        row("ask", "you may add doors%s%s; a request that none allows waits %s for you",
            json_text(ask, "policy", NULL) ? " within " : "", json_text(ask, "policy", ""),
            text_duration((uint64_t)(json_number(ask, "wait_seconds", 0) * (double)SECOND)).text);
    if (engine)
        row("engine", "%s: %s", json_text(engine, "name", "none"),
            json_text(engine, "boundary", ""));
    row("cgroup", "%s",
        json_flag(reach, "cgroup")
            ? "one bounds the memory, processes and CPU of the jailed helpers"
            : "none, so only the guest's size bounds the helpers' share of the host");
}

static void print_warnings(const cJSON *warnings)
{
    int files = 0;
    for (const cJSON *warning = cJSON_GetArrayItem(warnings, 0); warning; warning = warning->next) {
        const char *text = json_text(warning, "text", ""), *path = json_text(warning, "path", NULL);
        if (member(warning, "door"))
            row("warning", "door %.0f: %s", json_number(warning, "door", 0), text);
        else if (!path || ++files <= CREDENTIALS_SHOWN)
            row("warning", "%s%s%s", path ? path : "", path ? " " : "", text);
    }
    if (files > CREDENTIALS_SHOWN)
        row("warning", "so do %d more files, which --json lists", files - CREDENTIALS_SHOWN);
}

void reach_print_doors(const cJSON *doors)
{
    if (!doors->child)
        row("doors", "none: the guest has no network");
    for (const cJSON *door = doors->child; door; door = door->next)
        print_door(door);
}

void reach_print(const cJSON *reach)
{
    print_workspace(reach);
    print_other_folders(reach);
    print_guest(reach);
    reach_print_doors(member(reach, "doors"));
    print_limits(reach);
    print_warnings(member(reach, "warnings"));
    if (cJSON_IsArray(member(reach, "exceeds")) && !first(reach, "exceeds"))
        row("within", "yes");
    for (const cJSON *excess = first(reach, "exceeds"); excess; excess = excess->next)
        row("exceeds", "%s", excess->valuestring);
}

void reach_print_used(const cJSON *used)
{
    static const char *const flags[] = {"door", "publish"};
    if (!first(used, "door") && !first(used, "publish"))
        row("used", "no door");
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        for (const cJSON *spec = first(used, flags[i]); spec; spec = spec->next) {
            AUTO_BUFFER struct buffer word = {0};
            text_add_shell_word(&word, spec->valuestring);
            row("used", "--%s %s", flags[i], buffer_text(&word));
        }
    }
    for (const cJSON *name = first(used, "unused"); name; name = name->next)
        row("never used", "%s", name->valuestring);
}
