/* The tools that save, roll back and fork. None keeps a snapshot, which is the person's to ask for.
 */
#include "base/memory.h"
#include "client/client.h"
#include "mcp/machine.h"
#include "mcp/tool.h"

static int tell(struct call *call, int outcome, const char *text, struct error *err)
{
    if (outcome < 0)
        return machine_advise(err);
    buffer_add_text(&call->text, text);
    if (outcome == SCANT_NO_MEMORY)
        buffer_add_text(&call->text, " On this engine a snapshot has the files, and no running "
                                     "programs: start those again.");
    return 0;
}

int tool_snapshot(struct call *call, struct error *err)
{
    const char *name = json_text(call->arguments, "name", "");
    struct scant_vm *vm = call_vm(call, err);
    if (!vm)
        return -1;
    if (json_flag(call->arguments, "replace"))
        scant_snapshot_remove(vm, name, PUBLIC(err));
    return tell(call, scant_snapshot(vm, name, 0, PUBLIC(err)), "Saved.", err);
}

int tool_rollback(struct call *call, struct error *err)
{
    const char *name = json_text(call->arguments, "name", "");
    struct scant_vm *vm = call_vm(call, err);
    return vm ? tell(call, scant_rollback(vm, name, PUBLIC(err)), "Rolled back.", err) : -1;
}

int tool_fork(struct call *call, struct error *err)
{
    struct scant_vm *forks[MACHINE_FORKS_AT_ONCE];
    size_t count = (size_t)json_number(call->arguments, "count", 1);
    if (count > ARRAY_SIZE(forks))
        return fail(err, "one call makes at most %d forks", MACHINE_FORKS_AT_ONCE);
    struct scant_vm *vm = call_vm(call, err);
    const char *snapshot = json_text(call->arguments, "snapshot", NULL);
    if (!vm || tell(call, machine_fork(vm, snapshot, forks, count, err), "Forked.", err) < 0)
        return -1;
    AUTO_STRINGS struct strings ids = {0};
    for (size_t i = 0; i < count; i++) {
        strings_printf(&ids, "%.*s", RECORD_SHORT_ID, scant_id(forks[i]));
        buffer_printf(&call->text, "\n%.*s", RECORD_SHORT_ID, scant_id(forks[i]));
    }
    json_set_strings(call->structured = cJSON_CreateObject(), "forks", &ids);
    return 0;
}

int tool_end_fork(struct call *call, struct error *err)
{
    if (!*json_text(call->arguments, "fork", ""))
        return fail(err, "give an id that the fork tool returned");
    struct scant_vm *vm = call_vm(call, err);
    return vm ? tell(call, scant_finish(vm, PUBLIC(err)), "Stopped.", err) : -1;
}
