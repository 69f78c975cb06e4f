/* A dev container's create commands, which run in the guest before any other. Their output is not
 * the run's, so it goes to stderr as lines of text, each after the key that it came from. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/state.h"

#define LINE_MAX_BYTES 800
#define QUIET_LINES 20 /* the last ones, which a quiet run shows of a command that fails */

struct output {
    struct watch watch;
    struct step *step;
    char line[LINE_MAX_BYTES + 1];
    size_t size;
};

struct step {
    struct run *run;
    const char *key;
    struct run_command command;
    struct output outputs[2];
    char last_lines[QUIET_LINES][LINE_MAX_BYTES + 1];
    size_t line_count;
    bool exited;
    struct guest_exit how;
};

static void end_line(struct output *output)
{
    struct step *step = output->step;
    output->line[output->size] = '\0';
    output->size = 0;
    memcpy(step->last_lines[step->line_count++ % QUIET_LINES], output->line, sizeof output->line);
    if (!step->run->plan->quiet)
        say("%s | %s", step->key, output->line);
}

static void on_output(struct watch *watch, uint32_t events)
{
    (void)events;
    struct output *output = CONTAINER_OF(watch, struct output, watch);
    char data[4096];
    ssize_t got = recv(watch->fd, data, sizeof data, MSG_DONTWAIT);
    for (ssize_t i = 0; i < got; i++) {
        if (data[i] != '\n' && data[i] != '\r')
            output->line[output->size++] = data[i];
        if (output->size > 0 &&
            (data[i] == '\n' || data[i] == '\r' || output->size == LINE_MAX_BYTES))
            end_line(output);
    }
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    if (output->size > 0)
        end_line(output);
    loop_drop(&output->step->run->loop, watch);
}

static void on_exited(struct run_command *command, const struct guest_exit *how)
{
    struct step *step = CONTAINER_OF(command, struct step, command);
    step->exited = true;
    step->how = *how;
}

static int await_step(struct step *step, const int streams[3], struct error *err)
{
    struct run *run = step->run;
    int result = 0;
    for (int i = 0; i < 2; i++) {
        step->outputs[i] = (struct output){{streams[1 + i], on_output}, step};
        if (loop_watch(&run->loop, &step->outputs[i].watch, EPOLLIN) < 0)
            result = fail_errno(err, "read its output");
    }
    while (result == 0 && !run_is_over(run) &&
           (!step->exited || step->outputs[0].watch.fd >= 0 || step->outputs[1].watch.fd >= 0))
        run_step(run, -1);
    for (int i = 0; i < 2; i++)
        loop_drop(&run->loop, &step->outputs[i].watch);
    return result;
}

static int take_step(struct run *run, const char *key, const char *text, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    struct step step = {run, key};
    int streams[3];
    variables_expand(run, text, &line);
    if (line.failed)
        return fail_memory(err);
    step.command = (struct run_command){
        .arguments = (char *[]){"/bin/sh", "-c", line.data, NULL},
        .folder = run->plan->workspace ? plan_guest_workspace(run->plan) : NULL,
        .exited = on_exited};
    if (run_start_command(run, &step.command, streams, err) < 0)
        return -1;
    close_fd(&streams[0]);
    int result = await_step(&step, streams, err);
    run->commands = NULL;
    if (result < 0 || run_is_over(run) || step.how.status == 0)
        return result;
    for (size_t i = step.line_count - min_u64(step.line_count, QUIET_LINES);
         run->plan->quiet && i < step.line_count; i++)
        say("%s | %s", key, step.last_lines[i % QUIET_LINES]);
    if (step.how.start_errno)
        return fail(err, "/bin/sh cannot run: %s", strerror((int)step.how.start_errno));
    return fail(err, "it ended with status %u. It may need a door, a tool or --sudo",
                step.how.status);
}

void prelude_run(struct run *run)
{
    const struct strings *pairs = &run->plan->devcontainer.commands;
    struct error err;
    for (size_t i = 0; i + 1 < pairs->count && !run_is_over(run); i += 2) {
        if (take_step(run, pairs->items[i], pairs->items[i + 1], &err) == 0)
            continue;
        error_prefix(&err, "the dev container's %s", pairs->items[i]);
        run_stop(run, TRIGGER_FAILURE, err.text);
    }
}
