/* `scant run`: one command on this process's own streams, in a run of its own. */
#include "base/memory.h"
#include "base/message.h"
#include "supervisor/copy.h"
#include "terminal/streams.h"

struct foreground {
    struct run *run;
    struct run_command command;
    bool exited;
    struct guest_exit how;
};

static void on_exited(struct run_command *command, const struct guest_exit *how)
{
    struct foreground *foreground = CONTAINER_OF(command, struct foreground, command);
    foreground->exited = true;
    foreground->how = *how;
    foreground->run->status = (int)how->status;
}

static void tell(void *context, uint32_t type, const void *body, size_t size)
{
    struct foreground *foreground = context;
    run_tell_command(foreground->run, &foreground->command, type, body, size);
}

static void on_kill_keys(void *context)
{
    run_stop(((struct foreground *)context)->run, TRIGGER_KEYS, NULL);
}

static void on_decoy(void *context, int fd, size_t decoy, enum decoy_encoding encoding)
{
    watching_note_output(((struct foreground *)context)->run, fd, decoy, encoding);
}

static void save_disk(struct run *run, int file)
{
    if (message_send(run->guest.controls[0], "", 1, &(struct message_fds){{file}, 1}, 0) < 0)
        run_stop(run, TRIGGER_FAILURE, "the VMM could not be asked for the guest's disk");
    while (!run->disk_saved && !run_is_over(run))
        run_step(run, -1);
}

static int prepare(struct run *run, const struct run_options *options, struct error *err)
{
    for (const char *const *pair = options->files; pair && *pair; pair += 2)
        if (run_send_setting(run, pair[0], pair[1], err) < 0)
            return -1;
    return options->keep_output ? streams_keep(run->record.dir, err) : 0;
}

static void record_output(struct run *run)
{
    static const char *const names[] = {"stdout", "stderr"};
    cJSON *output = cJSON_AddObjectToObject(run->record.json, "output");
    for (int i = 0; i < 2; i++) {
        bool cut;
        cJSON *stream = cJSON_AddObjectToObject(output, names[i]);
        AUTO_BUFFER struct buffer path = {0};
        buffer_printf(&path, "%s/%s", run->record.path, names[i]);
        json_set_text(stream, "path", buffer_text(&path));
        json_set_number(stream, "bytes", (double)streams_kept(i + 1, &cut));
        cJSON_AddBoolToObject(stream, "cut", cut);
        if (cut)
            say("only the start of the command's %s is kept with the record", names[i]);
    }
}

static int carry_out(struct foreground *foreground, int keep_disk, struct error *err)
{
    struct run *run = foreground->run;
    struct run_command *command = &foreground->command;
    AUTO_STRINGS struct strings variables = {0};
    command->flags = GUEST_EXEC_LAST | (keep_disk >= 0 ? GUEST_EXEC_SYNC_DISK : 0) |
                     streams_describe(&command->window, &variables);
    command->defaults = &variables;
    int connections[3];
    struct streams_handlers handlers = {foreground, tell, on_kill_keys,
                                        run->plan->decoys ? &run->watching.decoys : NULL, on_decoy};
    if (run_start_command(run, command, connections, err) < 0 ||
        streams_start(&run->loop, connections, command->flags, &handlers, err) < 0)
        return -1;
    while (!run_is_over(run) && !(foreground->exited && streams_are_done()))
        run_step(run, -1);
    if (!run_is_over(run) && keep_disk >= 0 && run->status == 0)
        save_disk(run, keep_disk);
    return 0;
}

int run_foreground(const struct plan *plan, char *const *command, const struct run_options *options,
                   struct error *err)
{
    struct run *run = run_open(plan, command, err);
    if (!run)
        return -1;
    struct foreground foreground = {
        .run = run,
        .command = {.arguments = command[0] ? command : run->image.command.items,
                    .exited = on_exited},
    };
    if (!run_is_over(run) &&
        (prepare(run, options, err) < 0 || carry_out(&foreground, options->keep_disk, err) < 0))
        run_stop(run, TRIGGER_FAILURE, err->text);
    run_end(run);
    bool ended_by_itself = switch_trigger(&run->kill_switch) == TRIGGER_EXIT;
    if (streams_stop(err) < 0 && ended_by_itself) {
        say("%s", err->text);
        run->status = EXIT_REFUSED;
    } else if (ended_by_itself &&
               run_explain_exit(&foreground.how, foreground.command.arguments[0], err)) {
        say("%s", err->text);
    }
    if (options->keep_output)
        record_output(run);
    return run_close(run, options->result);
}
