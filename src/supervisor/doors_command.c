/* secret-command: a host program that prints a short-lived token. It runs in /, never in the
 * workspace: once at the start, and again when a request finds the token older than `refresh`. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "plan/door_secret.h"
#include "supervisor/doors_state.h"

#define GLANCE_MS 50

static int start(struct live_door *live, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "make a pipe");
    AUTO_CLOSE int writer = ends[1];
    live->command.output = ends[0];
    struct process_spec spec = {
        .path = "/bin/sh",
        .argv = (char *[]){"sh", "-c", (char *)live->entry->secret.from, NULL},
        .fds = (int[]){-1, writer, STDERR_FILENO},
        .fd_count = 3,
        .own_session = true,
    };
    if (set_nonblocking(live->command.output) < 0)
        return fail_errno(err, "make a pipe");
    return process_spawn(&spec, &live->command.process, err);
}

/* Ends the command and all that it left running in its group. Returns its status. */
static int reap(struct live_door *live)
{
    struct secret_command *command = &live->command;
    loop_watch(live->doors->host.loop, &command->exit, 0);
    loop_drop(live->doors->host.loop, &command->timer);
    if (command->process.pidfd < 0)
        return -1;
    /* It has not been waited for, so its id, which is its group's, cannot have been used again. */
    kill(-command->process.pid, SIGKILL);
    return process_wait(&command->process);
}

void live_door_stop_command(struct live_door *live)
{
    reap(live);
    close_fd(&live->command.output);
}

static int collect(struct live_door *live, struct error *err)
{
    bool ended = wait_for(live->command.process.pidfd, POLLIN, 0);
    int status = reap(live);
    if (!ended)
        return fail(err, "it did not end within %d seconds", DOORS_COMMAND_SECONDS);
    if (status != 0)
        return fail(err, "it exited with status %d", status);
    char text[2 * DOOR_SECRET_SIZE] = "", value[DOOR_SECRET_SIZE];
    ssize_t got = read(live->command.output, text, sizeof text - 1);
    const struct door *door = &live->entry->door;
    if (door_secret_accept(door, value, text, got > 0 ? (size_t)got : 0, err) < 0)
        return -1;
    for (size_t i = 0; i < live->doors->count; i++) {
        const struct live_door *other = &live->doors->list[i];
        if (door_secret_check_pair(&other->entry->door, other->secret, door, value, err) < 0)
            return -1;
    }
    text_copy(live->secret, sizeof live->secret, value);
    live->secret_time = clock_now();
    return 0;
}

static int conclude(struct live_door *live, int result, struct error *err)
{
    live_door_stop_command(live);
    return result < 0
               ? fail_within(err, "the secret-command of the door to %s", live->entry->door.at.host)
               : 0;
}

int live_door_fetch_secret(struct live_door *live, struct error *err)
{
    if (start(live, err) < 0)
        return conclude(live, -1, err);
    uint64_t deadline = clock_now() + DOORS_COMMAND_SECONDS * SECOND;
    while (!wait_for(live->command.process.pidfd, POLLIN, GLANCE_MS) && clock_now() < deadline)
        if (live->doors->host.is_over(live->doors->host.context))
            return conclude(live, fail(err, "it was interrupted"), err);
    return conclude(live, collect(live, err), err);
}

static void answer(struct live_door *live, int result, struct error *err)
{
    if (conclude(live, result, err) < 0)
        tally_add(&live->doors->failures, "%s", err->text);
    live_door_answer(live, result == 0, result == 0 ? live->secret : "");
}

static void finish_renewal(struct live_door *live)
{
    struct error err;
    answer(live, collect(live, &err), &err);
}

static void on_exit_(struct watch *watch, uint32_t events)
{
    (void)events;
    finish_renewal(CONTAINER_OF(watch, struct live_door, command.exit));
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    finish_renewal(CONTAINER_OF(watch, struct live_door, command.timer));
}

static int watch_command(struct live_door *live, struct error *err)
{
    struct secret_command *command = &live->command;
    struct itimerspec limit = {.it_value.tv_sec = DOORS_COMMAND_SECONDS};
    command->exit = (struct watch){command->process.pidfd, on_exit_};
    command->timer = (struct watch){timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC), on_timer};
    if (timerfd_settime(command->timer.fd, 0, &limit, NULL) < 0 ||
        loop_watch(live->doors->host.loop, &command->exit, EPOLLIN) < 0 ||
        loop_watch(live->doors->host.loop, &command->timer, EPOLLIN) < 0)
        return fail_errno(err, "wait for it");
    return 0;
}

void live_door_renew_secret(struct live_door *live)
{
    struct error err;
    if (live->command.process.pidfd < 0 && (start(live, &err) < 0 || watch_command(live, &err) < 0))
        answer(live, -1, &err);
}
