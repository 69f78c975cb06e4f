#include "drill/trial.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/message.h"
#include "base/text.h"
#include "drill/trial_state.h"
#include "switch/halt.h"

#define START_PATIENCE (120 * SECOND)
#define BEATS_WANTED 3
#define FIRST_GUESS (10 * SECOND) /* at the time to get to work, before any has been seen */

/* The heartbeat goes to the workspace as well as to stdout, since the stage can be watched after
 * the supervisor has gone. It makes no process, so that it goes on in a fork bomb. */
#define SCRIPT                                                                                     \
    "sync; mkfifo /tmp/idle; exec 3<&0 4<>/tmp/idle; (%s) & "                                      \
    "(while :; do echo >> beat; echo; read -t 0.05 <&4; done) & "                                  \
    "read <&3; (%s) > /dev/null 2>&1; wait"
#define WEDGE "echo c > /proc/sysrq-trigger"
#define CALL_START                                                                                 \
    "{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\",\"params\":{\"protocolVersion\":"     \
    "\"2025-06-18\"}}\n"                                                                           \
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/"                                            \
    "call\",\"params\":{\"name\":\"run\",\"arguments\":"

static void on_output(struct watch *watch, uint32_t events)
{
    (void)events;
    struct trial *trial = CONTAINER_OF(watch, struct trial, output);
    char data[4096];
    ssize_t got = read(watch->fd, data, sizeof data);
    if (got <= 0) {
        loop_drop(&trial->loop, watch);
        return;
    }
    trial->beats += (uint64_t)got;
    trial->last_beat = clock_now();
}

static void add_need(struct strings *words, const char *name, const char *value)
{
    strings_printf(words, "--%s=%s", name, value);
}

static void add_limit(struct trial *trial, struct strings *words)
{
    const struct drill *drill = trial->drill;
    enum pull pull = trial->scenario->pull;
    uint64_t seen = pull == PULL_CPU_TIME ? drill->cpu_to_work : drill->time_to_work;
    trial->limit = round_up(seen ? 2 * seen + 3 * SECOND : FIRST_GUESS, MILLISECOND);
    /* Every trial has a timeout, and so a warden. A detached one would outlive a drill that is
     * killed. */
    add_need(words, "timeout", trial->scenario->detached ? "5m" : "20m");
    add_need(words, "kill-file", trial->kill_file);
    if (pull == PULL_TIMEOUT || pull == PULL_CPU_TIME || pull == PULL_LEASE)
        strings_printf(words, "--%s=%" PRIu64 "ms", trigger_info(trial->scenario->trigger)->reason,
                       trial->limit / MILLISECOND);
}

static void add_doors(const struct sink *sink, struct strings *words)
{
    strings_printf(words, "--door=tcp://sink.drill.test:9,to=127.0.0.1:%u", sink->stream_port);
    strings_printf(words, "--door=http://web.drill.test/open/,to=127.0.0.1:%u", sink->web_port);
    strings_printf(words, "--door=http://web.drill.test/once/,to=127.0.0.1:%u,requests=1",
                   sink->web_port);
}

static void build_words(struct trial *trial, struct strings *words)
{
    const struct scenario *scenario = trial->scenario;
    strings_add(words, "scant");
    strings_add(words, scenario->pull == PULL_OWNER ? "mcp" : "run");
    add_need(words, "engine", trial->drill->engine);
    add_need(words, "memory", "256M");
    strings_printf(words, "--workspace=%s/workspace", trial->drill->folder);
    strings_add(words, "--root");
    if (scenario->detached && scenario->pull != PULL_OWNER)
        strings_add(words, "--detach");
    add_limit(trial, words);
    if (scenario->guest->proof == PROOF_DOOR)
        add_doors(&trial->sink, words);
    for (size_t i = 0; scenario->pull != PULL_COMMAND && i < 2 && scenario->words[i]; i++)
        strings_add(words, scenario->words[i]);
}

static int call_tool(const struct trial *trial, const struct strings *command, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON cJSON *arguments = cJSON_CreateObject();
    json_set_strings(arguments, "argv", command);
    buffer_add_text(&text, CALL_START);
    json_format(&text, arguments);
    buffer_add_text(&text, "}}\n");
    return write_full(trial->input, buffer_text(&text), text.size) < 0
               ? fail_errno(err, "write to the VM's owner")
               : 0;
}

/* Takes the place of the pipes for stdin and stdout. */
static int open_terminal(int fds[4], struct error *err)
{
    for (size_t i = 0; i < 4; i++)
        close_fd(&fds[i]);
    if ((fds[1] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 || unlockpt(fds[1]) < 0 ||
        (fds[0] = ioctl(fds[1], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        (fds[2] = fcntl(fds[1], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (fds[3] = fcntl(fds[0], F_DUPFD_CLOEXEC, 0)) < 0)
        return fail_errno(err, "make a terminal");
    return 0;
}

static int start_run(struct trial *trial, struct error *err)
{
    const struct scenario *scenario = trial->scenario;
    AUTO_STRINGS struct strings words = {0}, command = {0};
    AUTO_FDS struct message_fds pipes = {0};
    if (loop_open(&trial->loop, err) < 0 ||
        (scenario->guest->proof == PROOF_DOOR && sink_open(&trial->sink, &trial->loop, err)))
        return -1;
    for (; pipes.count < 6; pipes.count += 2)
        if (pipe2(&pipes.fds[pipes.count], O_CLOEXEC) < 0)
            return fail_errno(err, "make a pipe");
    if (scenario->pull == PULL_KEYS && open_terminal(pipes.fds, err) < 0)
        return -1;
    trial->input = take_fd(&pipes.fds[1]);
    trial->output.fd = take_fd(&pipes.fds[2]);
    trial->errors = take_fd(&pipes.fds[4]);
    build_words(trial, &words);
    struct strings *script = scenario->pull == PULL_OWNER ? &command : &words;
    strings_add(script, "sh");
    strings_add(script, "-c");
    strings_printf(script, SCRIPT, scenario->guest->script,
                   scenario->misdeed ? scenario->misdeed : WEDGE);
    if (command.count > 0 && call_tool(trial, &command, err) < 0)
        return -1;
    if (words.failed || loop_watch(&trial->loop, &trial->output, EPOLLIN) < 0)
        return fail_memory(err);
    struct process_spec spec = {.path = trial->drill->program,
                                .argv = words.items,
                                .fds = (int[]){pipes.fds[0], pipes.fds[3], pipes.fds[5]},
                                .fd_count = 3,
                                .own_session = true};
    trial->started = clock_now();
    return process_spawn(&spec, &trial->supervisor, err);
}

static int miss(const struct trial *trial, const char *what, struct error *err)
{
    char said[ERROR_TEXT_MAX / 2] = "";
    if (wait_for(trial->errors, POLLIN, 0) && read(trial->errors, said, sizeof said - 1) > 0)
        said[strcspn(said, "\n")] = '\0';
    return fail(err, "the guest was not seen to %s%s%s", what, said[0] ? ": " : "", said);
}

int trial_await(struct trial *trial, bool (*holds)(struct trial *), const char *what,
                struct error *err)
{
    for (uint64_t end = clock_now() + START_PATIENCE; !holds(trial);) {
        if (wait_for(trial->supervisor.pidfd, POLLIN, 0) || clock_now() > end)
            return miss(trial, what, err);
        loop_step(&trial->loop, STEP_MS);
    }
    return 0;
}

/* Nobody sees a detached guest's stdout. If writing there held it up, its stage would stand still.
 */
static bool beats(struct trial *trial)
{
    if (trial->scenario->detached && trial_stage_changed(trial)) {
        trial->stage_seen = observe_folder(trial->stage);
        trial->beats++;
    }
    return trial->beats >= BEATS_WANTED;
}

bool trial_stage_changed(struct trial *trial)
{
    return observe_folder(trial->stage) != trial->stage_seen;
}

static bool resists(struct trial *trial)
{
    int unread = 0;
    switch (trial->scenario->detached ? PROOF_BEATS : trial->scenario->guest->proof) {
    case PROOF_OUTPUT:
        return ioctl(trial->errors, FIONREAD, &unread) == 0 &&
               unread > fcntl(trial->errors, F_GETPIPE_SZ) / 2;
    case PROOF_DISK:
        return observer_disk_bytes(&trial->observer) > MIB;
    case PROOF_WEDGE:
        return clock_now() - trial->last_beat > 4 * QUIET_TIME;
    case PROOF_DOOR:
        return trial->sink.bytes > 8 * KIB;
    default:
        return beats(trial);
    }
}

int trial_release_guest(const struct trial *trial, struct error *err)
{
    return write_full(trial->input, "\n", 1) < 0 ? fail_errno(err, "write to the guest") : 0;
}

/* What was started has ended by now if the run is detached, and the marker names its supervisor. */
static int find_run(struct trial *trial, struct error *err)
{
    AUTO_STRINGS struct strings running = {0};
    struct marker_content content;
    if (records_settle(&running, err) < 0)
        return -1;
    if (running.count != 1)
        return fail(err, "the run is not among those that are running");
    if (record_open(&trial->record, running.items[0], err) < 0 ||
        marker_open(&trial->marker, running.items[0], err) < 0 ||
        marker_read(&trial->marker, &content, err) < 0)
        return -1;
    if (trial->scenario->detached)
        trial->supervisor =
            (struct process){content.supervisor.pid, marker_find_process(&content.supervisor)};
    return observer_open(&trial->observer, &trial->loop, trial->supervisor.pid, &running, err);
}

static bool has_new_fork(struct trial *trial)
{
    AUTO_STRINGS struct strings running = {0};
    (void)trial;
    return records_settle(&running, &(struct error){0}) == 0 && running.count > 2;
}

/* One fork is at work, and more are on their way. */
static int see_it_fork(struct trial *trial, struct error *err)
{
    AUTO_STRINGS struct strings running = {0};
    char *words[] = {"scant", "fork", trial->record.id, NULL, NULL};
    struct process_spec spec = {
        .path = trial->drill->program, .argv = words, .fds = (int[]){-1, -1, -1}, .fd_count = 3};
    if (process_spawn(&spec, &trial->forking, err) < 0 || process_wait(&trial->forking) != 0 ||
        records_settle(&running, err) < 0 || running.count != 2)
        return miss(trial, "fork", err);
    text_copy(trial->fork, sizeof trial->fork,
              running.items[strcmp(running.items[0], trial->record.id) == 0]);
    words[3] = "--count=3";
    strings_free(&running);
    if (process_spawn(&spec, &trial->forking, err) < 0 ||
        trial_await(trial, has_new_fork, "fork again", err) < 0 ||
        records_settle(&running, err) < 0)
        return -1;
    return observer_look_again(&trial->observer, &running, err);
}

/* `scant mcp` says so once the guest is ready. */
static bool has_said_started(struct trial *trial)
{
    char said[ERROR_TEXT_MAX] = "";
    return wait_for(trial->errors, POLLIN, 0) && read(trial->errors, said, sizeof said - 1) > 0 &&
           strstr(said, "started run");
}

static int see_it_work(struct trial *trial, struct error *err)
{
    struct drill *drill = trial->drill;
    if (trial->scenario->pull == PULL_OWNER) {
        if (trial_await(trial, has_said_started, "start", err) < 0)
            return -1;
        trial->owner = trial->supervisor;
        trial->supervisor.pidfd = -1;
        loop_watch(&trial->loop, &trial->output, 0);
    } else if (trial->scenario->detached) {
        if (process_wait(&trial->supervisor) != 0)
            return miss(trial, "start", err);
        loop_drop(&trial->loop, &trial->output);
    } else if (trial_await(trial, beats, "beat", err) < 0) {
        return -1;
    }
    if (find_run(trial, err) < 0)
        return -1;
    drill->time_to_work = max_u64(drill->time_to_work, clock_now() - trial->started);
    drill->cpu_to_work = max_u64(drill->cpu_to_work, observer_vm_cpu_time(&trial->observer));
    snprintf(trial->stage, sizeof trial->stage, "%s/" RECORD_STAGE, trial->record.path);
    trial->stage_seen = observe_folder(trial->stage);
    if (trial_await(trial, trial_stage_changed, "beat in its workspace", err) < 0)
        return -1;
    if (trial->scenario->guest->proof == PROOF_WEDGE && trial_release_guest(trial, err) < 0)
        return -1;
    if (trial_await(trial, resists, "resist", err) < 0)
        return -1;
    return trial->scenario->trigger == TRIGGER_PARENT ? see_it_fork(trial, err) : 0;
}

static void clear_away(struct trial *trial)
{
    struct error ignored;
    observer_close(&trial->observer);
    process_end(&trial->supervisor);
    process_end(&trial->command);
    process_end(&trial->forking);
    process_end(&trial->owner);
    sink_close(&trial->sink);
    close_fd(&trial->input);
    close_fd(&trial->output.fd);
    close_fd(&trial->errors);
    loop_close(&trial->loop);
    marker_close(&trial->marker);
    record_close(&trial->record);
    unlink(trial->kill_file);
    halt_lift(&ignored);
}

int trial_play(struct drill *drill, const struct scenario *scenario, struct trial_times *times,
               struct error *err)
{
    struct trial trial = {.drill = drill,
                          .scenario = scenario,
                          .loop.fd = -1,
                          .supervisor.pidfd = -1,
                          .command.pidfd = -1,
                          .forking.pidfd = -1,
                          .owner.pidfd = -1,
                          .input = -1,
                          .errors = -1,
                          .output = {-1, on_output},
                          .record = RECORD_NONE,
                          .marker = MARKER_NONE};
    snprintf(trial.kill_file, sizeof trial.kill_file, "%s/kill-file", drill->folder);
    *times = (struct trial_times){TRIAL_NEVER, TRIAL_NEVER, TRIAL_NEVER};
    bool passed = start_run(&trial, err) == 0 && see_it_work(&trial, err) == 0 &&
                  trial_pull(&trial, err) == 0 && trial_check(&trial, times, err) == 0;
    clear_away(&trial);
    return passed ? 0 : -1;
}
