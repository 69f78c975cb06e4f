/* Commands in a run's guest. Each is logged before it is sent. */
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "supervisor/state.h"

#define STATUS_MAX 255

void run_set_variables(struct strings *environment, const struct strings *more)
{
    for (size_t i = 0; more && i < more->count; i++)
        strings_add(environment, more->items[i]);
    strings_merge_variables(environment);
}

static void add_words(struct buffer *body, char *const *words, uint32_t *count)
{
    for (; words && *words; words++, ++*count)
        buffer_add(body, *words, strlen(*words) + 1);
}

/* A run that is started below the top of its workspace starts at the same place in the guest. */
static void add_usual_folder(struct buffer *body, const struct run *run,
                             const struct account *account)
{
    const char *top = run->plan->workspace;
    const char *below = top && run->directory ? path_below(run->directory, top) : NULL;
    buffer_add_text(body, top ? plan_guest_workspace(run->plan) : account->home);
    buffer_add_text(body, below ? below : "");
}

/* The command's own is relative to the plan's, and that to the usual one. */
static void add_folder(struct buffer *body, const struct run *run, const char *wanted,
                       const struct account *account)
{
    const char *steps[] = {run->image.folder, wanted};
    size_t start = body->size;
    add_usual_folder(body, run, account);
    for (size_t i = 0; i < ARRAY_SIZE(steps) && !body->failed; i++) {
        if (steps[i] && steps[i][0] == '/')
            buffer_resize(body, start);
        if (steps[i])
            buffer_printf(body, "%s%s", steps[i][0] == '/' ? "" : "/", steps[i]);
    }
    buffer_add(body, "", 1);
}

static int build_request(const struct run *run, const struct run_command *command,
                         struct buffer *body, struct error *err)
{
    AUTO_STRINGS struct strings variables = {0};
    run_set_variables(&variables, command->defaults);
    run_set_variables(&variables, command->as_root ? NULL : &run->user_defaults);
    run_set_variables(&variables, &run->environment);
    if (command->as_root) {
        strings_set_variable(&variables, "HOME=/root");
        strings_set_variable(&variables, "USER=root");
    }
    run_set_variables(&variables, command->variables);
    const struct account *account = command->as_root ? &account_root : &run->image.account;
    struct guest_exec request = {
        .flags = command->flags, .user = account->ids, .window = command->window};
    /* Its image is of the workspace's choosing, and may have a sudo of its own. */
    if (run->plan->devcontainer.path && !run->plan->sudo && account->ids.id != 0)
        request.flags |= GUEST_EXEC_NO_SET_ID;
    buffer_add(body, &request, sizeof request);
    add_folder(body, run, command->folder, account);
    add_words(body, command->arguments, &request.argument_count);
    add_words(body, variables.items, &request.variable_count);
    if (body->failed || variables.failed)
        return fail_memory(err);
    if (request.argument_count == 0)
        return fail(err, "there is no command to run");
    if (body->size > GUEST_FRAME_MAX)
        return fail(err,
                    "the command and its variables are larger than %s. Pass the data in a file "
                    "or on stdin",
                    text_size(GUEST_FRAME_MAX).text);
    memcpy(body->data, &request, sizeof request);
    return 0;
}

static int log_command(struct run *run, const struct run_command *command, struct error *err)
{
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "command", command->id);
    if (!json_set_words(fields, "arguments", command->arguments)) {
        cJSON_Delete(fields);
        return fail_memory(err);
    }
    if (command->flags & GUEST_EXEC_BUILTIN)
        cJSON_AddTrueToObject(fields, "builtin");
    if (command->as_root)
        cJSON_AddTrueToObject(fields, "root");
    if (command->folder)
        json_set_text(fields, "folder", command->folder);
    return run_log(run, "command", fields) < 0 ? fail(err, "the log cannot be written") : 0;
}

int run_start_command(struct run *run, struct run_command *command, int streams[3],
                      struct error *err)
{
    if (run->lead.exited)
        return fail(err, "the run is ending, since its own command has");
    size_t running = 0;
    for (const struct run_command *other = run->commands; other; other = other->next)
        running++;
    if (running == RUN_COMMANDS_MAX)
        return fail(err, "the run has %d commands running, which is the limit. Wait for one to end",
                    RUN_COMMANDS_MAX);
    AUTO_BUFFER struct buffer body = {0};
    command->id = ++run->last_command;
    if (build_request(run, command, &body, err) < 0 || log_command(run, command, err) < 0)
        return -1;
    for (int fd = 0; fd < 3; fd++) {
        streams[fd] = channel_open_stream(&run->channel, command->id, fd, err);
        if (streams[fd] >= 0 && (fd == 0 || tap_stream(run, command, fd, &streams[fd], err) == 0))
            continue;
        for (; fd >= 0; fd--)
            close_fd(&streams[fd]);
        return -1;
    }
    command->next = run->commands;
    run->commands = command;
    run_tell_command(run, command, GUEST_EXEC, body.data, body.size);
    return 0;
}

void run_tell_command(struct run *run, const struct run_command *command, uint32_t type,
                      const void *body, size_t size)
{
    channel_send(&run->channel, type, command->id, body, size);
    channel_flush(&run->channel);
}

void run_command_exited(struct run *run, uint32_t id, const struct guest_exit *how)
{
    struct run_command **link = &run->commands;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    if (!*link || how->status > STATUS_MAX) {
        run_stop(run, TRIGGER_DEVICE, "the guest reported an exit that cannot be");
        return;
    }
    struct run_command *command = *link;
    *link = command->next;
    cJSON *fields = cJSON_CreateObject();
    json_set_number(fields, "command", id);
    json_set_number(fields, "status", how->status);
    cJSON_AddTrueToObject(fields, "guest_reported");
    run_log(run, "exit", fields);
    command->exited(command, how);
}
