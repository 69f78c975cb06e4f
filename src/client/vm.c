/* Plans, and the lives of VMs. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "client/client.h"
#include "protocol/control.h"
#include "switch/switch.h"

#define SETTLE_PATIENCE_MS 5000

const char *scant_version(void)
{
    return SCANT_VERSION;
}

struct scant_plan *scant_plan_new(void)
{
    struct scant_plan *plan = calloc(1, sizeof *plan);
    if (plan)
        plan->notices = -1;
    return plan;
}

int scant_plan_add(struct scant_plan *plan, const char *need, const char *value,
                   struct scant_error *error)
{
    struct error *err = INNER(error);
    if (!plan)
        return fail_memory(err);
    strings_printf(&plan->options, "--%s%s%s", need, value ? "=" : "", value ? value : "");
    return plan->options.failed ? fail_memory(err) : 0;
}

void scant_plan_notices(struct scant_plan *plan, int fd)
{
    if (plan)
        plan->notices = fd;
}

void scant_plan_free(struct scant_plan *plan)
{
    if (plan)
        strings_free(&plan->options);
    free(plan);
}

static int find_supervisor(const char *id)
{
    AUTO_MARKER struct marker marker = MARKER_NONE;
    struct marker_content content;
    struct error ignored;
    if (marker_open(&marker, id, &ignored) < 0 || marker_read(&marker, &content, &ignored) < 0)
        return -1;
    return marker_find_process(&content.supervisor);
}

struct scant_vm *scant_attach(const char *run, struct scant_error *error)
{
    struct error *err = INNER(error);
    AUTO_VM struct scant_vm *vm = malloc(sizeof *vm);
    if (!vm) {
        error_set(err, "out of memory");
        return NULL;
    }
    *vm = (struct scant_vm){RECORD_NONE, -1, -1};
    if (record_find(&vm->record, run, err) < 0)
        return NULL;
    vm->supervisor = find_supervisor(vm->record.id);
    return take_pointer(&vm);
}

/* Returns the link. The helper forks at once, so the caller is left with no child to reap. */
static int spawn_supervisor(int notices, struct error *err)
{
    AUTO_CLOSE int ours = -1, made = -1;
    if (message_pair(&ours, &made) < 0)
        return fail_errno(err, "start a supervisor");
    AUTO_CLOSE int theirs = fcntl(made, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (theirs < 0)
        return fail_errno(err, "start a supervisor");
    char number[16];
    snprintf(number, sizeof number, "%d", theirs);
    char *argv[] = {SUPERVISOR_PROGRAM, number, NULL};
    pid_t child;
    if (client_spawn(argv, -1, notices, theirs, &child, err) < 0)
        return -1;
    client_reap(child);
    return take_fd(&ours);
}

struct scant_vm *client_await_start(int *link, const struct control_message *request, bool lasting,
                                    struct error *err)
{
    AUTO_CONTROL struct control_message answer = {0};
    if (control_ask(*link, request, &answer, err) < 0) {
        if (err->code == ECONNRESET)
            error_set(err, "the supervisor died before the VM was ready");
        return NULL;
    }
    struct scant_vm *vm =
        scant_attach(answer.words.count ? answer.words.items[0] : "", PUBLIC(err));
    if (vm && !lasting)
        vm->link = take_fd(link);
    return vm;
}

struct scant_vm *client_ask_start(const struct control_message *request, bool lasting, int notices,
                                  struct error *err)
{
    AUTO_CLOSE int link = spawn_supervisor(notices, err);
    return link < 0 ? NULL : client_await_start(&link, request, lasting, err);
}

struct scant_vm *scant_start(const struct scant_plan *plan, unsigned flags,
                             struct scant_error *error)
{
    struct error *err = INNER(error);
    if (!plan || (flags & ~(unsigned)SCANT_LASTING)) {
        error_set(err, plan ? "this libscant does not know those flags" : "there is no plan");
        return NULL;
    }
    bool lasting = flags & SCANT_LASTING;
    struct control_message request = {
        {.type = CONTROL_START, .flags = lasting ? CONTROL_LASTING : 0}, plan->options};
    return client_ask_start(&request, lasting, plan->notices, err);
}

const char *scant_id(const struct scant_vm *vm)
{
    return vm->record.id;
}

static void await_supervisor(const struct scant_vm *vm, int timeout_ms)
{
    if (vm->supervisor >= 0)
        wait_for(vm->supervisor, POLLIN, timeout_ms);
}

int client_explain_end(const struct scant_vm *vm, struct error *err)
{
    AUTO_RECORD struct record now = RECORD_NONE;
    const char *id = vm->record.id;
    if (record_open(&now, id, err) == 0 && record_is_running(&now)) {
        if (!now.serves)
            return fail(err, "run %.*s takes no commands: " CONTROL_WHY_NONE, RECORD_SHORT_ID, id);
        await_supervisor(vm, SETTLE_PATIENCE_MS);
        record_close(&now);
        record_open(&now, id, err);
    }
    error_set(err, "run %.*s has ended: %s", RECORD_SHORT_ID, id,
              now.stop.trigger          ? now.stop.detail
              : record_is_running(&now) ? "its record is still being written"
                                        : "its supervisor is gone");
    err->code = ESRCH;
    return -1;
}

int client_connect(const struct scant_vm *vm, struct error *err)
{
    int fd = control_connect(&vm->record, err);
    return fd < 0 && err->code == ENOENT ? client_explain_end(vm, err) : fd;
}

int scant_kill(struct scant_vm *vm, struct scant_error *error)
{
    return switch_trip_run(vm->record.id, TRIGGER_KILL, INNER(error)) < 0 ? -1 : 0;
}

int scant_finish(struct scant_vm *vm, struct scant_error *error)
{
    struct error *err = INNER(error);
    AUTO_CLOSE int fd = client_connect(vm, err);
    AUTO_CONTROL struct control_message answer = {0};
    AUTO_RECORD struct record now = RECORD_NONE;
    struct control_message request = {.header.type = CONTROL_FINISH};
    if (fd < 0 || control_ask(fd, &request, &answer, err) < 0)
        return err->code == ECONNRESET ? client_explain_end(vm, err) : -1;
    await_supervisor(vm, -1);
    if (record_open(&now, vm->record.id, err) < 0)
        return -1;
    if (now.status == EXIT_REFUSED)
        return fail(
            err, "run %.*s has ended, but its changes could not be settled. See: scant diff %.*s",
            RECORD_SHORT_ID, now.id, RECORD_SHORT_ID, now.id);
    return now.status == 0 ? 0 : client_explain_end(vm, err);
}

char *scant_record(struct scant_vm *vm, struct scant_error *error)
{
    struct error *err = INNER(error);
    AUTO_RECORD struct record now = RECORD_NONE;
    AUTO_BUFFER struct buffer text = {0};
    if (record_open(&now, vm->record.id, err) < 0)
        return NULL;
    json_format(&text, now.json);
    if (!text.failed)
        return take_pointer(&text.data);
    error_set(err, "out of memory");
    return NULL;
}

void scant_close(struct scant_vm *vm)
{
    if (!vm)
        return;
    struct error ignored;
    if (vm->link >= 0) {
        switch_trip_run(vm->record.id, TRIGGER_OWNER, &ignored);
        await_supervisor(vm, SETTLE_PATIENCE_MS);
    }
    close_fd(&vm->link);
    close_fd(&vm->supervisor);
    record_close(&vm->record);
    free(vm);
}
