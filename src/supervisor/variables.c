/* The variables of a run's commands. */
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "supervisor/state.h"

#define REFERENCE "${containerEnv:"

static const char *value_of(const struct run *run, const char *name, size_t size)
{
    for (char **at = run->environment.items; at && *at; at++)
        if (strncmp(*at, name, size) == 0 && (*at)[size] == '=')
            return *at + size + 1;
    return NULL;
}

void variables_expand(const struct run *run, const char *text, struct buffer *out)
{
    for (const char *start, *end; (start = strstr(text, REFERENCE)) && (end = strchr(start, '}'));
         text = end + 1) {
        const char *name = start + strlen(REFERENCE), *rest = name + strcspn(name, ":}");
        const char *value = value_of(run, name, (size_t)(rest - name));
        buffer_add(out, text, (size_t)(start - text));
        /* Each variable could double the one before it. */
        out->failed |= out->size > GUEST_FRAME_MAX;
        if (value)
            buffer_add_text(out, value);
        else if (rest < end)
            buffer_add(out, rest + 1, (size_t)(end - rest - 1));
    }
    buffer_add_text(out, text);
}

static void set(struct strings *list, const char *start, const char *middle, const char *end)
{
    AUTO_BUFFER struct buffer assignment = {0};
    buffer_printf(&assignment, "%s%s%s", start, middle, end);
    strings_set_variable(list, buffer_text(&assignment));
    list->failed |= assignment.failed;
}

static void put_first_on_path(struct run *run, const char *folder, const char *below)
{
    const char *old = value_of(run, "PATH", strlen("PATH"));
    AUTO_BUFFER struct buffer start = {0};
    buffer_printf(&start, "PATH=%s%s", folder, below);
    set(&run->environment, buffer_text(&start), old ? ":" : "", old ? old : "");
}

/* Their own folders are root's. pip falls back to ~/.local by itself, where it is let to. */
static void let_user_install(struct run *run)
{
    const char *home = run->image.account.home;
    bool has_npm = json_flag(run->image.label, "npm"), has_pip = json_flag(run->image.label, "pip");
    if (has_npm)
        set(&run->user_defaults, "NPM_CONFIG_PREFIX=", home, "/.local");
    if (has_pip)
        strings_add(&run->user_defaults, "PIP_BREAK_SYSTEM_PACKAGES=1");
    if (has_npm || has_pip)
        put_first_on_path(run, home, "/.local/bin");
}

int variables_begin(struct run *run, struct error *err)
{
    const struct account *account = &run->image.account;
    const struct strings *of_file = &run->plan->devcontainer.variables;
    size_t bytes = 0;
    strings_add(&run->environment, "LANG=C.UTF-8");
    run_set_variables(&run->environment, &run->image.environment);
    set(&run->environment, "HOME=", account->home, "");
    set(&run->environment, "USER=", account->name, "");
    for (size_t i = 0; i < of_file->count; i++) {
        AUTO_BUFFER struct buffer assignment = {0};
        variables_expand(run, of_file->items[i], &assignment);
        if (assignment.failed || (bytes += assignment.size) > GUEST_FRAME_MAX)
            return fail(err, "the dev container's variables are larger than %s",
                        text_size(GUEST_FRAME_MAX).text);
        strings_set_variable(&run->environment, assignment.data);
    }
    if (account->ids.id != 0)
        let_user_install(run);
    return run->environment.failed || run->user_defaults.failed ? fail_memory(err) : 0;
}

int variables_finish(struct run *run, const struct strings *of_doors, struct error *err)
{
    run_set_variables(&run->environment, of_doors);
    run_set_variables(&run->environment, &run->plan->environment);
    if (run->plan->sudo)
        put_first_on_path(run, GUEST_HELPERS, "");
    return run->environment.failed || of_doors->failed ? fail_memory(err) : 0;
}
