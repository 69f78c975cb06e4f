/* All that the supervisor hears from a guest and its VMM: init's channel, the kernel's log and
 * the VMM's events. The run is real but has no processes. The input is a list of steps. */
#include "fuzz.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/message.h"
#include "engine/internal.h"
#include "supervisor/state.h"

#define COMMANDS 4
#define LOG_BYTES (16 * KIB)

/* The far ends of what the supervisor listens to. */
struct peer {
    int port, channel, console, control;
    struct run_command commands[COMMANDS];
    size_t command_count;
};

static void on_exit_reported(struct run_command *command, const struct guest_exit *how)
{
    require(how->status <= 255);
    command->exited = NULL;
}

/* A guest whose one member, the VMM, is only a socket. */
static void open_guest(struct run *run, struct peer *peer)
{
    static const struct engine_ops no_ops;
    static const struct engine engine = {&no_ops};
    struct error err;
    int console[2];
    struct guest *guest = run->guest =
        guest_open(&engine, run->plan, -1, NULL, (struct guest_origin){0}, &run->listener, &err);
    require(guest && pipe2(console, O_NONBLOCK) == 0);
    peer->console = console[1];
    struct member *vmm = &guest->members[guest->count++];
    *vmm = (struct member){guest, "the VMM", {-1, guest_on_events}, {-1}};
    require(message_pair(&vmm->control.fd, &peer->control) == 0);
    require(loop_watch(&run->loop, &vmm->control, EPOLLIN) == 0);
    require(guest_listen_to_log(guest, console[0], &err) == 0);
}

static struct run *open_run(const struct plan *plan, struct peer *peer)
{
    struct run *run = run_new(plan);
    struct error err;
    int ports[DOORS_MAX];
    require(run);
    run->record.dir = scratch_folder("record");
    run->record.json = cJSON_CreateObject();
    require(loop_open(&run->loop, &err) == 0 && switch_open(&run->kill_switch, -1, &err) == 0);
    require(log_create(&run->log, &run->record, LOG_BYTES, &err) == 0);
    require(run_log(run, "start", NULL) == 0);
    require(watching_prepare(&run->watching, &run->host, -1, &run->environment, &err) == 0);
    peer->port = channel_open(&run->channel, &run->loop, &run_channel_handlers, &err);
    require(channel_listen(&run->channel, &err) == 0);
    require(peer->port >= 0);
    require(doors_start(&run->doors, &run->host, &(struct doors_heritage){0}, ports, &(size_t){0},
                        &err) == 0);
    open_guest(run, peer);
    require(watching_start(&run->watching, &err) == 0);
    return run;
}

static void connect_guest(struct peer *peer)
{
    int pair[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    AUTO_FDS struct message_fds theirs = {{pair[1]}, 1};
    message_send(peer->port, "", 1, &theirs, MSG_DONTWAIT);
    if (peer->channel < 0)
        peer->channel = pair[0];
    else
        close(pair[0]);
}

static void start_command(struct run *run, struct peer *peer)
{
    static char *const arguments[] = {"true", NULL};
    struct error err;
    AUTO_FDS struct message_fds streams = {0};
    if (peer->command_count == COMMANDS)
        return;
    struct run_command *command = &peer->commands[peer->command_count++];
    *command = (struct run_command){arguments, .exited = on_exit_reported};
    if (run_start_command(run, command, streams.fds, &err) == 0)
        streams.count = 3;
}

static void send_frame(int channel, struct input bytes)
{
    struct guest_frame frame = {(uint32_t)input_edgy(&bytes)};
    frame.id = (uint32_t)input_edgy(&bytes);
    frame.size = (uint32_t)bytes.size;
    send(channel, &frame, sizeof frame, MSG_DONTWAIT);
    send(channel, bytes.data, bytes.size, MSG_DONTWAIT);
}

static void send_event(int control, struct input bytes)
{
    struct vmm_event event = {(uint32_t)input_edgy(&bytes)};
    struct input kind = input_until(&bytes, '\n');
    input_fill(&kind, event.kind, sizeof event.kind);
    size_t size = offsetof(struct vmm_event, text) + bytes.size;
    input_fill(&bytes, event.text, sizeof event.text);
    send(control, &event, min_u64(size, sizeof event), MSG_DONTWAIT);
}

/* Its kind, and for the first four a size and that many bytes. */
static void take_step(struct run *run, struct peer *peer, struct input *in)
{
    unsigned step = input_choice(in, 7);
    struct input bytes = input_part(in, step < 4 ? input_edgy(in) : 0);
    if (step == 0)
        send_frame(peer->channel, bytes);
    else if (step == 1)
        send(peer->channel, bytes.data, bytes.size, MSG_DONTWAIT);
    else if (step == 2)
        send_event(peer->control, bytes);
    else if (step == 3)
        (void)write_full(peer->console, bytes.data, bytes.size);
    else if (step == 4)
        connect_guest(peer);
    else if (step == 5)
        start_command(run, peer);
    else
        close_fd((int *[]){&peer->port, &peer->channel, &peer->console,
                           &peer->control}[input_choice(in, 4)]);
    /* Whatever the guest does, the supervisor comes to rest or ends the run. */
    for (int turns = 0; !run_is_over(run) && loop_step(&run->loop, 0) > 0; turns++)
        require(turns < 100);
}

static void check_log(const struct run *run)
{
    AUTO_LOG_READER struct log_reader reader = {.fd = -1}, again = {.fd = -1};
    struct log_summary summary;
    struct error err;
    require(log_reader_open(&reader, &run->record, &err) == 0);
    require(log_verify(&reader, &summary, &err) == 0 && summary.lines == run->log.lines);
    require(log_reader_open(&again, &run->record, &err) == 0);
    const char *line;
    for (size_t size; log_reader_next(&again, &line, &size, &err) > 0;)
        require_harmless(line, size);
}

void fuzz_one(struct input *in)
{
    unsigned bait = input_choice(in, 3);
    struct plan plan = {.quiet = true, .watch = true, .decoys = bait > 0, .tripwire = bait == 1};
    struct peer peer = {.channel = -1};
    struct run *run = open_run(&plan, &peer);
    while (in->size > 0 && !run_is_over(run))
        take_step(run, &peer, in);
    cJSON_Delete(doors_finish(run->doors));
    check_log(run);
    taps_free(run);
    run_free(run);
    close_fd(&peer.port);
    close_fd(&peer.channel);
    close_fd(&peer.console);
    close_fd(&peer.control);
}
