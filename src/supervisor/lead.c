/* The lead: the plan's own command. When it ends, so does the run, and with its status. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/state.h"

static const char *const output_names[] = {"stdout", "stderr"};

char *const *lead_arguments(const struct run *run)
{
    static char *const none[] = {NULL};
    const struct plan *plan = run->plan;
    const struct strings *words = plan->command.count ? &plan->command : &run->image.command;
    if (run->workspace.has_history && plan->resuming.count > 0)
        words = &plan->resuming;
    return !plan->has_command ? NULL : words->count ? words->items : none;
}

static void on_exited(struct run_command *command, const struct guest_exit *how)
{
    struct run *run = CONTAINER_OF(command, struct run, lead.command);
    run->lead.exited = true;
    run->lead.how = *how;
    run->status = (int)how->status;
}

static int open_kept(struct run *run, struct error *err)
{
    for (size_t i = 0; run->plan->keep_output && i < ARRAY_SIZE(output_names); i++) {
        run->lead.kept[i].file =
            open_beneath(run->record.dir, output_names[i], O_WRONLY | O_CREAT | O_EXCL, 0600);
        if (run->lead.kept[i].file < 0)
            return fail_errno(err, "keep the command's %s in the record", output_names[i]);
    }
    return 0;
}

int lead_start(struct run *run, uint32_t flags, struct guest_window window, const char *terminal,
               int streams[3], struct error *err)
{
    AUTO_STRINGS struct strings defaults = {0};
    if (flags & GUEST_EXEC_TERMINAL)
        strings_printf(&defaults, "TERM=%s", terminal);
    if (defaults.failed)
        return fail_memory(err);
    struct run_command *command = &run->lead.command;
    *command = (struct run_command){.arguments = lead_arguments(run),
                                    .defaults = &defaults,
                                    .flags = flags | GUEST_EXEC_LAST,
                                    .window = window,
                                    .exited = on_exited};
    int result = open_kept(run, err) < 0 ? -1 : run_start_command(run, command, streams, err);
    command->defaults = NULL;
    return result;
}

cJSON *lead_describe_output(const struct run *run)
{
    cJSON *output = run->plan->keep_output ? cJSON_CreateObject() : NULL;
    for (size_t i = 0; output && i < ARRAY_SIZE(output_names); i++) {
        const struct kept_output *kept = &run->lead.kept[i];
        cJSON *stream = cJSON_AddObjectToObject(output, output_names[i]);
        AUTO_BUFFER struct buffer path = {0};
        buffer_printf(&path, "%s/%s", run->record.path, output_names[i]);
        json_set_text(stream, "path", buffer_text(&path));
        json_set_number(stream, "bytes", (double)kept->size);
        cJSON_AddBoolToObject(stream, "cut", kept->cut);
        if (kept->cut)
            say("only the start of the command's %s is kept with the record", output_names[i]);
    }
    return output;
}
