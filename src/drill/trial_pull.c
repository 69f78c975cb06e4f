#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/memory.h"
#include "drill/trial_state.h"
#include "protocol/vmm.h"
#include "switch/warden.h"

static int signal_one(const struct trial *trial, const char *name, struct error *err)
{
    const struct observed *process = observer_find(&trial->observer, name);
    if (!process || process_signal(process->watch.fd, SIGKILL) < 0)
        return fail(err, "the run has no %s process", name);
    return 0;
}

static int run_command(struct trial *trial, struct error *err)
{
    const char *const *words = trial->scenario->words;
    const char *target = words[1] || strcmp(words[0], "kill") != 0 ? words[1] : trial->record.id;
    struct process_spec spec = {.path = trial->drill->program,
                                .argv = (char *[]){"scant", (char *)words[0], (char *)target, NULL},
                                .fds = (int[]){-1, -1, -1},
                                .fd_count = 3};
    return process_spawn(&spec, &trial->command, err);
}

/* It finds the daemon as the engine does, by the environment. */
static int run_virsh(struct trial *trial, struct error *err)
{
    AUTO_FREE char *path = program_find("virsh");
    struct process_spec spec = {.path = path,
                                .argv = (char *[]){"virsh", "destroy", trial->record.id, NULL},
                                .fds = (int[]){-1, -1, -1},
                                .fd_count = 3};
    return path ? process_spawn(&spec, &trial->command, err) : fail(err, "virsh is not on PATH");
}

/* It is renewed once, so that a lease that ignores renewal is found too. */
static int let_lease_lapse(struct trial *trial, struct error *err)
{
    trial->pulled = clock_now() + trial->limit;
    return marker_renew(&trial->marker, err);
}

static bool used_its_cpu_time(struct trial *trial)
{
    trial->pulled = clock_now();
    return observer_vm_cpu_time(&trial->observer) >= trial->limit ||
           observer_all_dead(&trial->observer, VMM_PROGRAM);
}

static bool has_ended(struct trial *trial)
{
    return trial->observer.processes[0].died || wait_for(trial->supervisor.pidfd, POLLIN, 0);
}

/* Only the supervisor sees these triggers fire, so the moment comes from its record. */
static int await_own_trip(struct trial *trial, struct error *err)
{
    if (trial_await(trial, has_ended, "be stopped", err) < 0 && !has_ended(trial))
        return -1;
    AUTO_RECORD struct record now = RECORD_NONE;
    if (record_open(&now, trial->record.id, err) < 0)
        return -1;
    struct tm parts = {0};
    const char *fraction = strptime(now.stop.at, "%Y-%m-%dT%H:%M:%S.", &parts);
    if (!fraction)
        return fail(err, "the record does not say when the switch tripped");
    uint64_t tripped = (uint64_t)timegm(&parts) * SECOND + strtoull(fraction, NULL, 10) * 1000;
    trial->pulled = clock_now() - (clock_read(CLOCK_REALTIME) - tripped);
    return 0;
}

static int deny_stage(struct trial *trial, struct error *err)
{
    const struct observed *vmm = observer_find(&trial->observer, VMM_PROGRAM);
    if (!vmm || prlimit(vmm->pid, RLIMIT_FSIZE, &(struct rlimit){64, 64}, NULL) < 0)
        return fail_errno(err, "limit the size of the VMM's files");
    return await_own_trip(trial, err);
}

int trial_pull(struct trial *trial, struct error *err)
{
    const struct scenario *scenario = trial->scenario;
    if (scenario->suspended)
        process_signal(trial->supervisor.pidfd, SIGSTOP);
    trial->pulled = clock_now();
    switch (scenario->pull) {
    case PULL_COMMAND:
        return run_command(trial, err);
    case PULL_SIGNAL:
        if (process_signal(trial->supervisor.pidfd, scenario->signal_number) < 0)
            return fail_errno(err, "signal the supervisor");
        return 0;
    case PULL_KEYS:
        return write_full(trial->input, "\x1d\x1d\x1d", 3) < 0 ? fail_errno(err, "type the keys")
                                                               : 0;
    case PULL_OWNER:
        return process_signal(trial->owner.pidfd, SIGKILL) < 0 ? fail_errno(err, "kill the owner")
                                                               : 0;
    case PULL_VIRSH:
        return run_virsh(trial, err);
    case PULL_VMM:
        return signal_one(trial, VMM_PROGRAM, err);
    case PULL_WARDEN:
        return signal_one(trial, WARDEN_NAME, err);
    case PULL_KILL_FILE:
        return file_replace(AT_FDCWD, trial->kill_file, "", 0, err);
    case PULL_LEASE:
        return let_lease_lapse(trial, err);
    case PULL_TIMEOUT:
        /* The run's own clock starts a little later, so this errs on the strict side. */
        trial->pulled = trial->started + trial->limit;
        return 0;
    case PULL_CPU_TIME:
        return trial_await(trial, used_its_cpu_time, "use its CPU time", err);
    case PULL_STAGE:
        return deny_stage(trial, err);
    default:
        return trial_release_guest(trial, err) < 0 ? -1 : await_own_trip(trial, err);
    }
}
