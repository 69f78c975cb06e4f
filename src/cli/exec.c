#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cli/command.h"
#include "cli/interact.h"
#include "plan/plan.h"
#include "terminal/streams.h"

#define JSON_VERSION 1
#define JSON_OUTPUT_MAX (16 * MIB) /* of each stream */
#define USAGE "RUN [OPTIONS] [--] COMMAND [ARG...]"

static const struct option_spec options[] = {
    {"timeout", "TIME", "kill the command and all that it started after this long"},
    {"env", "NAME[=VALUE]", "set a variable, or copy it from the host"},
    {"directory", "DIR", "the guest's folder to start in", 'C'},
    {"root", NULL, "run it as the guest's root; the log and the report say so"},
    {"tty", NULL, "give the command a terminal even if scant has none", 't'},
    {"json", NULL, "print the status and the output as one JSON object"},
    {0},
};

/* The status for a wait that has failed. */
static int report_loss(const struct error *err)
{
    if (err->code != ESRCH)
        return -1;
    say("%s", err->text);
    return EXIT_TRIPPED;
}

static int run_on_streams(struct scant_vm *vm, struct scant_process *process, uint32_t flags,
                          struct error *err)
{
    struct interaction interaction;
    struct scant_exit how;
    if (interact(vm, process, flags, false, &interaction, err) < 0)
        return -1;
    if (interaction.signal_number)
        return EXIT_SIGNAL_BASE + interaction.signal_number;
    if (scant_wait(process, &how, PUBLIC(err)) < 0)
        return report_loss(err);
    if (how.note[0])
        say("%s", how.note);
    return how.status;
}

static void *pass_input(void *argument)
{
    AUTO_CLOSE int stream = *(int *)argument;
    char data[65536];
    for (ssize_t got; (got = read(STDIN_FILENO, data, sizeof data)) > 0;)
        if (write_full(stream, data, (size_t)got) < 0)
            break;
    return NULL;
}

static int run_for_json(struct scant_process *process, struct error *err)
{
    static int input; /* the thread may outlast this call */
    pthread_t thread;
    if (!isatty(STDIN_FILENO)) {
        input = scant_take_stream(process, STDIN_FILENO);
        if (thread_start(&thread, pass_input, &input, err) < 0)
            return -1;
    }
    struct scant_output output[2];
    if (scant_collect(process, NULL, 0, JSON_OUTPUT_MAX, output, PUBLIC(err)) < 0)
        return -1;
    AUTO_FREE char *out = output[0].data, *errors = output[1].data;
    struct scant_exit how = {.status = EXIT_TRIPPED};
    bool ended = scant_wait(process, &how, PUBLIC(err)) < 0;
    if (ended && err->code != ESRCH)
        return -1;
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    bool whole = json_set_number(json, "version", JSON_VERSION) &&
                 json_set_number(json, "status", how.status) &&
                 cJSON_AddBoolToObject(json, "timed_out", how.timed_out) &&
                 cJSON_AddBoolToObject(json, "vm_ended", ended) &&
                 json_set_text(json, "note",
                               ended         ? err->text
                               : how.note[0] ? how.note
                                             : NULL) &&
                 json_set_bytes(json, "stdout", out, output[0].size) &&
                 json_set_number(json, "stdout_dropped", (double)output[0].dropped) &&
                 json_set_bytes(json, "stderr", errors, output[1].size) &&
                 json_set_number(json, "stderr_dropped", (double)output[1].dropped);
    return !whole ? fail_memory(err) : json_print(json, err) < 0 ? -1 : how.status;
}

static int run(const struct arguments *arguments, struct error *err)
{
    if (arguments->word_count < 2 || arguments->words_before_dashes == 0)
        return fail(err, "name a run and a command: scant exec " USAGE);
    bool as_json = arguments_has(arguments, "json");
    struct streams_terminal own = streams_describe();
    uint32_t flags = as_json ? 0 : own.flags;
    AUTO_PLAN_VALUES struct plan given = {0};
    if (flags && strcmp(own.name, GUEST_TERMINAL_NAME) != 0)
        strings_printf(&given.environment, "TERM=%s", own.name);
    if (!flags && arguments_has(arguments, "tty"))
        flags = SCANT_TERMINAL | SCANT_TERMINAL_STDERR;
    if (plan_read_need(&given, arguments, "env", err) < 0 ||
        plan_read_need(&given, arguments, "timeout", err) < 0)
        return -1;
    struct scant_command command = {(const char *const *)arguments->words + 1,
                                    (const char *const *)given.environment.items,
                                    arguments_value(arguments, "directory"),
                                    given.timeout / MILLISECOND,
                                    own.window.rows,
                                    own.window.columns,
                                    flags | (arguments_has(arguments, "root") ? SCANT_ROOT : 0)};
    signal(SIGPIPE, SIG_IGN);
    AUTO_VM struct scant_vm *vm = scant_attach(arguments->words[0], PUBLIC(err));
    AUTO_PROCESS struct scant_process *process = vm ? scant_exec(vm, &command, PUBLIC(err)) : NULL;
    if (!process)
        return -1;
    return as_json ? run_for_json(process, err) : run_on_streams(vm, process, flags, err);
}

const struct command command_exec = {
    .name = "exec",
    .usage = USAGE,
    .summary = "run a command in the VM of any run that is running",
    .details =
        "The exit status is as for `scant run`, and 124 after --timeout. If scant is "
        "interrupted\nor killed, so is the command, with all that it started; the VM goes on.",
    .options = options,
    .options_end_at_word = 2,
    .words_max = ANY_WORDS,
    .run = run,
};
