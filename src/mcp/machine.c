#include "mcp/machine.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "client/client.h"
#include "plan/door.h"

#define ONLY_THE_PERSON "Only the person who runs this server can start another"

static struct {
    pthread_mutex_t lock;
    const struct plan *plan;
    /* Other calls may still be using an earlier VM's handle, so none is ever closed. */
    struct scant_vm *vms[1 + MACHINE_RESETS_MAX];
    size_t count;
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

struct scant_vm *machine_get(struct error *err)
{
    pthread_mutex_lock(&machine.lock);
    struct scant_vm *vm =
        machine.wants_new && start(err) < 0 ? NULL : machine.vms[machine.count - 1];
    pthread_mutex_unlock(&machine.lock);
    return vm;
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
