#include "mcp/machine.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/client.h"
#include "plan/door.h"

#define ONLY_THE_PERSON "Only the person who runs this server can start another"

static struct {
    pthread_mutex_t lock;
    const struct plan *plan;
    /* Other calls may still be using an earlier VM's handle, so none is ever closed. */
    struct scant_vm *vms[1 + MACHINE_RESETS_MAX];
    struct scant_vm *forks[MACHINE_FORKS_MAX];
    size_t count, fork_count;
    bool wants_new;
    uint64_t deadline; /* of all the VMs together, or 0 */
} machine = {PTHREAD_MUTEX_INITIALIZER, .wants_new = true};

void machine_open(const struct plan *plan)
{
    machine.plan = plan;
}

const struct plan *machine_plan(void)
{
    return machine.plan;
}

static int start(struct error *err)
{
    uint64_t now = clock_now();
    if (machine.deadline && machine.deadline < now + MILLISECOND)
        return fail(err, "the server's --timeout has passed. " ONLY_THE_PERSON " VM");
    uint64_t left = machine.deadline ? (machine.deadline - now) / MILLISECOND * MILLISECOND
                                     : machine.plan->timeout;
    AUTO_PLAN const struct plan *plan = plan_with_timeout(machine.plan, left, err);
    struct scant_vm *vm = plan ? client_start(plan, (struct guest_window){0}, err) : NULL;
    if (!vm) {
        say("%s", err->text);
        return fail_within(err, "the VM did not start");
    }
    if (machine.plan->timeout && !machine.deadline)
        machine.deadline = clock_now() + machine.plan->timeout;
    machine.vms[machine.count++] = vm;
    machine.wants_new = false;
    if (!machine.plan->quiet)
        say("started run %.*s", RECORD_SHORT_ID, scant_id(vm));
    return 0;
}

/* Only this server's own are found, so an id gets the client into no other run. */
static struct scant_vm *find_fork(const char *id, struct error *err)
{
    for (size_t i = 0; i < machine.fork_count; i++)
        if (strlen(id) >= RECORD_SHORT_ID && text_starts_with(scant_id(machine.forks[i]), id))
            return machine.forks[i];
    error_set(err, "there is no fork %.100s. Give an id that the fork tool returned", id);
    return NULL;
}

struct scant_vm *machine_get(const char *fork, struct error *err)
{
    pthread_mutex_lock(&machine.lock);
    struct scant_vm *vm = fork && *fork                         ? find_fork(fork, err)
                          : machine.wants_new && start(err) < 0 ? NULL
                                                                : machine.vms[machine.count - 1];
    pthread_mutex_unlock(&machine.lock);
    return vm;
}

int machine_fork(struct scant_vm *vm, const char *snapshot, struct scant_vm **forks, size_t count,
                 struct error *err)
{
    if (machine.plan->tripwire)
        return fail(err, "there are no forks under --tripwire, since it would stop only the fork");
    int outcome = scant_fork(vm, snapshot, 0, forks, count, PUBLIC(err));
    if (outcome < 0)
        return -1;
    pthread_mutex_lock(&machine.lock);
    bool fits = count <= MACHINE_FORKS_MAX - machine.fork_count;
    for (size_t i = 0; fits && i < count; i++)
        machine.forks[machine.fork_count++] = forks[i];
    pthread_mutex_unlock(&machine.lock);
    for (size_t i = 0; !fits && i < count; i++)
        scant_close(forks[i]);
    return fits ? outcome
                : fail(err, "a server makes at most %d forks. " ONLY_THE_PERSON, MACHINE_FORKS_MAX);
}

/* The limit that a new VM would have afresh, or NULL. */
static const char *spendable_limit(const struct plan *plan)
{
    for (size_t i = 0; plan->doors && i < plan->doors->count; i++) {
        const struct door_budget *budget = &plan->doors->entries[i].door.budget;
        if (budget->requests != DOOR_UNLIMITED || budget->up != DOOR_UNLIMITED ||
            budget->down != DOOR_UNLIMITED || budget->rate != DOOR_UNLIMITED)
            return "a door's budget";
    }
    return plan->cpu_time ? "its --cpu-time" : plan->lease ? "its --lease" : NULL;
}

/* The record is read after the end, so a kill that comes at the same moment is not missed. */
static int retire(struct scant_vm *vm, struct buffer *report, struct error *err)
{
    const char *limit = spendable_limit(machine.plan);
    if (limit)
        return fail(err, "a fresh VM would renew %s. " ONLY_THE_PERSON, limit);
    if (machine.count > MACHINE_RESETS_MAX)
        return fail(err, "the VM has been reset %d times. " ONLY_THE_PERSON, MACHINE_RESETS_MAX);
    AUTO_RECORD struct record ended = RECORD_NONE;
    scant_finish(vm, NULL);
    if (record_open(&ended, scant_id(vm), err) < 0)
        return -1;
    enum trigger trigger = ended.stop.trigger;
    if (trigger != TRIGGER_EXIT && trigger != TRIGGER_OWNER && trigger != TRIGGER_FAILURE)
        return fail(err, "the VM was stopped: %s. " ONLY_THE_PERSON,
                    trigger ? ended.stop.detail : "its supervisor is gone");
    if (ended.changes && machine.plan->fate == STAGE_KEEP)
        buffer_printf(report, "The earlier changes are kept for the person, as run %.*s. ",
                      RECORD_SHORT_ID, ended.id);
    machine.wants_new = true;
    return 0;
}

int machine_reset(struct buffer *report, struct error *err)
{
    pthread_mutex_lock(&machine.lock);
    int result = machine.wants_new ? 0 : retire(machine.vms[machine.count - 1], report, err);
    if (result == 0)
        result = start(err);
    pthread_mutex_unlock(&machine.lock);
    return result;
}

int machine_advise(struct error *err)
{
    if (err->code == ESRCH)
        error_append(err,
                     "Unless a limit or the person stopped it, the reset tool starts a fresh VM");
    return -1;
}

/* A VM that is just starting needs no word: it dies with this process. The lock is kept. */
void machine_end(void)
{
    if (pthread_mutex_trylock(&machine.lock) == 0 && !machine.wants_new)
        scant_finish(machine.vms[machine.count - 1], NULL);
}
