/* Bringing a guest up: at the start of a run, and again after a rollback. */
#include <fcntl.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/copy.h"
#include "supervisor/server.h"

int run_open_guest(struct run *run, struct guest_origin from, struct error *err)
{
    run->guest = guest_open(run->engine, run->plan, run->image.fd, &run->image.digest, from,
                            &run->listener, err);
    return run->guest ? 0 : -1;
}

int run_start_guest(struct run *run, const struct strings *of_doors, bool is_new, struct error *err)
{
    int ports[1 + DOORS_MAX];
    AUTO_CLOSE int own = ports[0] =
        channel_open(&run->channel, &run->loop, &run_channel_handlers, err);
    for (size_t i = 0; i < run->port_count; i++)
        ports[1 + i] = run->ports[i];
    struct guest_parts parts = {
        .id = run->record.id,
        .folder = run->record.dir,
        .ports = ports,
        .port_count = 1 + run->port_count,
        .fuse = run->has_mount ? &run->workspace.settings : NULL,
        .stage = run->workspace.stage_path,
        .extra = run->workspace.extra,
    };
    if (own < 0 || containers_equip(run, of_doors, err) < 0 ||
        guest_spawn(run->guest, &parts, err) < 0 || (is_new && copies_send(&run->host, err) < 0) ||
        watching_start(&run->watching, err) < 0)
        return -1;
    return guest_release(run->guest, err);
}

static struct guest_setup make_setup(struct run *run)
{
    struct guest_setup setup = {
        .time = clock_read(CLOCK_REALTIME),
        .flags = (run->plan->workspace ? GUEST_HAS_WORKSPACE : 0) |
                 (run->plan->read_only ? GUEST_WORKSPACE_READ_ONLY : 0) |
                 (*run->workspace.settings.shares ? GUEST_HAS_HALL : 0) |
                 (run->plan->sudo ? GUEST_HAS_SUDO : 0),
        .owner = run->image.account.ids.id,
        .programs = run->watching.programs,
    };
    if (getrandom(setup.seed, sizeof setup.seed, 0) != sizeof setup.seed)
        run_stop(run, TRIGGER_FAILURE, "the host gave no random bytes for the guest");
    guest_is_up(run->guest);
    return setup;
}

void run_greet_guest(struct channel *channel)
{
    struct run *run = CONTAINER_OF(channel, struct run, channel);
    struct guest_setup setup = make_setup(run);
    AUTO_BUFFER struct buffer body = {0};
    buffer_add(&body, &setup, sizeof setup);
    buffer_add(&body, run->workspace.places.data, run->workspace.places.size);
    if (body.failed)
        run_stop(run, TRIGGER_FAILURE, "out of memory");
    channel_send(channel, GUEST_SETUP, 0, body.data, body.size);
    run->is_up = true;
}

/* Returns false once the run is over. This clock stands still while the host sleeps, as a boot
 * does. */
static bool wait_for_boot(struct run *run, uint64_t deadline)
{
    if (run_is_over(run))
        return false;
    if (clock_read(CLOCK_MONOTONIC) < deadline)
        run_step(run, 1000);
    else
        guest_fail_boot(run->guest, "the guest did not finish booting");
    return true;
}

bool run_await_guest(struct run *run, bool from_snapshot)
{
    uint64_t deadline = clock_read(CLOCK_MONOTONIC) + GUEST_BOOT_SECONDS * SECOND;
    const char *why = "";
    struct error err;
    if (run_is_over(run))
        return false;
    while (from_snapshot && guest_how_started(run->guest, &why) == GUEST_UNDECIDED &&
           wait_for_boot(run, deadline))
        continue;
    bool resumes = from_snapshot && guest_how_started(run->guest, &why) == GUEST_RESUMES;
    if (*why)
        say("booting afresh on the snapshot's disk and stage, since its memory cannot be resumed: "
            "%s",
            why);
    struct guest_setup setup = resumes ? make_setup(run) : (struct guest_setup){0};
    if (!run_is_over(run) && (resumes ? channel_call(&run->channel, &setup, &err)
                                      : channel_listen(&run->channel, &err)) < 0)
        run_stop(run, TRIGGER_FAILURE, err.text);
    while (!run->is_up && wait_for_boot(run, deadline))
        continue;
    return resumes;
}

uint64_t run_look_at_host(struct run *run, bool is_from_later)
{
    AUTO_CLOSE int applied = open_beneath(
        run->record.dir, is_from_later ? RUN_APPLIED_LATER : RECORD_APPLIED, O_RDONLY, 0);
    guest_sync(run->guest, applied, is_from_later);
    return ++run->looks;
}

void run_catch_up(struct run *run)
{
    uint64_t end = clock_now() + SERVER_LOOK_SECONDS * SECOND;
    while (run->looks_heard < run->looks && !run_is_over(run) && clock_now() < end)
        run_step(run, 1000);
}
