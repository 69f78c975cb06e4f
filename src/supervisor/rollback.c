/* Returns a run to one of its snapshots. Its guest is replaced; its doors, log and budgets go on.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "supervisor/caller.h"
#include "supervisor/snapshot.h"

/* Sets a bit for each of the switch's places that has a process of the guest's. */
static uint64_t leave_guest(struct run *run)
{
    uint64_t places = 0;
    for (size_t i = 0; i < run->kill_switch.count; i++)
        places |= (uint64_t)(run->kill_switch.held[i].role == MARKER_VM) << i;
    guest_hear(run->guest);
    guest_abandon(run->guest);
    guest_close(take_pointer(&run->guest));
    channel_close(&run->channel);
    taps_free(run);
    for (struct run_command *command; (command = run->commands);) {
        run->commands = command->next;
        command->exited(command, &(struct guest_exit){EXIT_SIGNAL_BASE + SIGKILL});
    }
    for (struct caller *next, *caller = run->server->callers; caller; caller = next) {
        next = caller->next;
        if (caller->look)
            caller_refuse(caller, "the run was rolled back meanwhile. Try again");
    }
    run->looks = run->looks_heard = 0;
    run->is_up = false;
    return places;
}

static void bury(struct run *run, uint64_t *places)
{
    for (size_t i = 0; *places; i++, *places >>= 1)
        if (*places & 1)
            switch_release(&run->kill_switch, i);
}

/* What was applied after the snapshot stays on the host, and the guest sees it there. */
static int catch_up(struct run *run, bool has_resumed, struct error *err)
{
    int record = run->record.dir;
    bool was_applied = faccessat(record, RUN_APPLIED_LATER, F_OK, 0) == 0;
    if (run->has_mount && (was_applied || !has_resumed || run->plan->follow))
        run_look_at_host(run, false);
    if (was_applied)
        run_look_at_host(run, true);
    run_catch_up(run);
    if (was_applied && run->looks_heard == run->looks &&
        renameat(record, RUN_APPLIED_LATER, record, RECORD_APPLIED) < 0)
        return fail_errno(err, "replace the list of what was applied");
    return run->looks_heard == run->looks
               ? 0
               : fail(err, "the guest has not taken the host's changes in");
}

/* KVM takes a while to close a VM, so the next is made meanwhile. libvirt knows a guest by its id.
 */
static int replace_guest(struct run *run, const struct snapshot *snapshot, bool *has_resumed,
                         struct error *err)
{
    AUTO_STRINGS struct strings of_doors = {0};
    uint64_t places = leave_guest(run);
    if (!engine_facts(run->engine).has_templates)
        bury(run, &places);
    int result = run_open_guest(run, (struct guest_origin){snapshot->link, true}, err);
    if (result < 0 || stages_return(run, snapshot->folder, err) < 0 ||
        doors_equip_guest(run->doors, &of_doors, err) < 0 ||
        run_start_guest(run, &of_doors, false, err) < 0)
        return -1;
    *has_resumed = run_await_guest(run, true);
    bury(run, &places);
    return run_is_over(run) ? 0 : catch_up(run, *has_resumed, err);
}

int rollback_work(struct run *run, const struct control_message *request,
                  struct control_message *answer, struct error *err)
{
    const struct snapshot *snapshot = snapshot_find(run, request->words.items[0], err);
    if (!snapshot)
        return -1;
    if (run->plan->has_command)
        return fail(err,
                    "it ends with its own command, whose streams cannot go back. Make a fork "
                    "instead: scant fork %.*s --from %s",
                    RECORD_SHORT_ID, run->record.id, snapshot->name);
    int result = guest_pause(run->guest)
                     ? stages_prepare_return(run, snapshot->folder, err)
                     : fail(err, "the VM could not be paused. Look for a file system that hangs");
    cJSON *fields = result < 0 ? NULL : cJSON_CreateObject();
    json_set_text(fields, "snapshot", snapshot->name);
    if (result < 0 || run_log(run, "rollback", fields) < 0) {
        guest_go_on(run->guest);
        return fail_within(err, "it was not rolled back, and goes on");
    }
    bool has_resumed = false;
    if (replace_guest(run, snapshot, &has_resumed, err) < 0)
        run_stop(run, TRIGGER_FAILURE, err->text);
    answer->header.flags = has_resumed ? 0 : CONTROL_NO_MEMORY;
    return 0;
}
