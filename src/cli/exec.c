#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/command.h"
#include "client/client.h"
#include "plan/plan.h"
#include "switch/switch.h"
#include "terminal/streams.h"

#define JSON_VERSION 1
#define JSON_OUTPUT_MAX (16 * MIB) /* of each stream */
#define USAGE "RUN [OPTIONS] [--] COMMAND [ARG...]"

static const struct option_spec options[] = {
    {"timeout", "TIME", "kill the command and all that it started after this long"},
    {"env", "NAME[=VALUE]", "set a variable, or copy it from the host"},
    {"directory", "DIR", "the guest's folder to start in", 'C'},
    {"tty", NULL, "give the command a terminal even if scant has none", 't'},
    {"json", NULL, "print the status and the output as one JSON object"},
    {0},
};

struct session {
    struct scant_vm *vm;
    struct scant_process *process;
    struct loop loop;
    struct watch end, signals;
    bool ended, killed;
    int signal_number; /* that told scant to stop, or 0 */
};

static void tell(void *context, uint32_t type, const void *body, size_t size)
{
    (void)size;
    const struct session *session = context;
    const struct guest_window *window = body;
    if (type == GUEST_RESIZE)
        scant_resize(session->process, window->rows, window->columns);
    else
        scant_signal(session->process, (int)*(const uint32_t *)body);
}

static void on_kill_keys(void *context)
{
    struct session *session = context;
    struct error ignored;
    session->killed = true;
    switch_trip_run(scant_id(session->vm), TRIGGER_KEYS, &ignored);
}

static void on_end(struct watch *watch, uint32_t events)
{
    (void)events;
    struct session *session = CONTAINER_OF(watch, struct session, end);
    session->ended = true;
    loop_watch(&session->loop, watch, 0);
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) == sizeof info)
        CONTAINER_OF(watch, struct session, signals)->signal_number = (int)info.ssi_signo;
}

/* They are caught only so that the terminal is put back. Any death of scant cancels the command. */
static int catch_signals(void)
{
    sigset_t set;
    struct sigaction hang_up;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int relay(struct session *session, uint32_t flags, struct error *err)
{
    int connections[3];
    for (int fd = 0; fd < 3; fd++)
        connections[fd] = scant_take_stream(session->process, fd);
    session->end = (struct watch){scant_process_fd(session->process), on_end};
    session->signals = (struct watch){catch_signals(), on_signal};
    if (loop_open(&session->loop, err) < 0)
        return -1;
    if (loop_watch(&session->loop, &session->end, EPOLLIN) < 0 ||
        loop_watch(&session->loop, &session->signals, EPOLLIN) < 0)
        return fail_errno(err, "watch the command");
    struct streams_handlers handlers = {session, tell, on_kill_keys};
    int result = streams_start(&session->loop, connections, flags, &handlers, err);
    while (result == 0 && !session->signal_number && !session->killed &&
           !(session->ended && streams_are_done()))
        if (loop_step(&session->loop, -1) < 0)
            result = fail_errno(err, "wait for the command");
    if (session->signal_number)
        scant_cancel(session->process);
    return streams_stop(err) < 0 ? -1 : result;
}

/* The status for a wait that has failed. */
static int report_loss(const struct error *err)
{
    if (err->code != ESRCH)
        return -1;
    say("%s", err->text);
    return EXIT_TRIPPED;
}

static int run_on_streams(struct session *session, uint32_t flags, struct error *err)
{
    struct scant_exit how;
    if (relay(session, flags, err) < 0)
        return -1;
    if (session->signal_number)
        return EXIT_SIGNAL_BASE + session->signal_number;
    if (scant_wait(session->process, &how, PUBLIC(err)) < 0)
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

static int run_for_json(struct session *session, struct error *err)
{
    static int input; /* the thread may outlast this call */
    pthread_t thread;
    if (!isatty(STDIN_FILENO)) {
        input = scant_take_stream(session->process, STDIN_FILENO);
        if (thread_start(&thread, pass_input, &input, err) < 0)
            return -1;
    }
    struct scant_output output[2];
    if (scant_collect(session->process, NULL, 0, JSON_OUTPUT_MAX, output, PUBLIC(err)) < 0)
        return -1;
    AUTO_FREE char *out = output[0].data, *errors = output[1].data;
    struct scant_exit how = {.status = EXIT_TRIPPED};
    bool ended = scant_wait(session->process, &how, PUBLIC(err)) < 0;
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
                 json_set(json, "stdout", json_bytes(out, output[0].size)) &&
                 json_set_number(json, "stdout_dropped", (double)output[0].dropped) &&
                 json_set(json, "stderr", json_bytes(errors, output[1].size)) &&
                 json_set_number(json, "stderr_dropped", (double)output[1].dropped);
    return !whole ? fail_memory(err) : json_print(json, err) < 0 ? -1 : how.status;
}

/* --env and --timeout are read as the needs of those names are. */
static int read_options(const struct arguments *arguments, struct plan *scratch, struct error *err)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *name = arguments->options[i].spec->name;
        if (plan_has_need(name) &&
            plan_set(scratch, name, arguments->options[i].value, NULL, err) < 0)
            return fail_within(err, "--%s", name);
    }
    return 0;
}

static int run(const struct arguments *arguments, struct error *err)
{
    if (arguments->word_count < 2 || arguments->words_before_dashes == 0)
        return fail(err, "name a run and a command: scant exec " USAGE);
    bool as_json = arguments_has(arguments, "json");
    AUTO_PLAN struct plan scratch = {0};
    AUTO_STRINGS struct strings unused = {0};
    struct guest_window window = {24, 80};
    uint32_t flags = as_json ? 0 : streams_describe(&window, &unused);
    if (strings_has(&unused, "TERM=dumb"))
        strings_add(&scratch.environment, "TERM=dumb");
    if (!flags && arguments_has(arguments, "tty"))
        flags = SCANT_TERMINAL | SCANT_TERMINAL_STDERR;
    if (read_options(arguments, &scratch, err) < 0)
        return -1;
    struct scant_command command = {(const char *const *)arguments->words + 1,
                                    (const char *const *)scratch.environment.items,
                                    arguments_value(arguments, "directory"),
                                    scratch.timeout / MILLISECOND,
                                    window.rows,
                                    window.columns,
                                    flags};
    signal(SIGPIPE, SIG_IGN);
    AUTO_VM struct scant_vm *vm = scant_attach(arguments->words[0], PUBLIC(err));
    AUTO_PROCESS struct scant_process *process = vm ? scant_exec(vm, &command, PUBLIC(err)) : NULL;
    if (!process)
        return -1;
    struct session session = {vm, process};
    return as_json ? run_for_json(&session, err) : run_on_streams(&session, flags, err);
}

const struct command command_exec = {
    .name = "exec",
    .usage = USAGE,
    .summary = "run a command in a VM that `scant start` left running",
    .details =
        "The exit status is as for `scant run`, and 124 after --timeout. If scant is "
        "interrupted\nor killed, so is the command, with all that it started; the VM goes on.",
    .options = options,
    .options_end_at_word = 2,
    .words_max = ANY_WORDS,
    .run = run,
};
