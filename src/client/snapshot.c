/* Snapshots, rollbacks and forks. */
#include <errno.h>
#include <poll.h>

#include "base/fd.h"
#include "base/memory.h"
#include "client/client.h"
#include "record/kept.h"

#define STARTING_MAX 4 /* forks at once */

/* Returns the connection, which is still open. */
static int ask(struct scant_vm *vm, struct control_header header, const char *name, int file,
               struct control_message *answer, struct error *err)
{
    struct control_message request = {
        header, {(char *[]){(char *)name, NULL}, 1}, {{file}, file >= 0}};
    AUTO_CLOSE int connection = client_connect(vm, err);
    if (connection < 0)
        return -1;
    if (control_ask(connection, &request, answer, err) == 0)
        return take_fd(&connection);
    return err->code == ECONNRESET ? client_explain_end(vm, err)
                                   : fail_within(err, "run %.*s", RECORD_SHORT_ID, vm->record.id);
}

static int outcome_of(const struct control_message *answer)
{
    return answer->header.flags & CONTROL_NO_MEMORY ? SCANT_NO_MEMORY : 0;
}

static int order(struct scant_vm *vm, enum control_type type, const char *name, struct error *err)
{
    AUTO_CONTROL struct control_message answer = {0};
    AUTO_CLOSE int connection =
        plan_check_name(name ? name : "", err) < 0
            ? -1
            : ask(vm, (struct control_header){.type = type}, name, -1, &answer, err);
    return connection < 0 ? -1 : outcome_of(&answer);
}

static bool is_connected(void *connection)
{
    return !wait_for(*(int *)connection, POLLRDHUP, 0);
}

int scant_snapshot(struct scant_vm *vm, const char *name, unsigned flags, struct scant_error *error)
{
    struct error *err = INNER(error);
    if (flags & ~(unsigned)SCANT_KEEP)
        return fail(err, "this libscant does not know those flags");
    if (!flags)
        return order(vm, CONTROL_SNAPSHOT, name, err);
    AUTO_CONTROL struct control_message answer = {0};
    struct control_header header = {.type = CONTROL_SNAPSHOT, .flags = CONTROL_KEEP};
    AUTO_CLOSE int connection =
        kept_check_free(name ? name : "", err) < 0 ? -1 : ask(vm, header, name, -1, &answer, err);
    if (connection < 0)
        return -1;
    const int *files = answer.fds.fds;
    if (kept_save(&vm->record, name, (struct kept_files){files[0], files[1], files[2]},
                  is_connected, &connection, err) == 0)
        return outcome_of(&answer);
    order(vm, CONTROL_DROP_SNAPSHOT, name, &(struct error){0});
    return fail_within(err, "no snapshot was kept");
}

int scant_snapshot_remove(struct scant_vm *vm, const char *name, struct scant_error *error)
{
    return vm ? order(vm, CONTROL_DROP_SNAPSHOT, name, INNER(error))
              : kept_remove(name ? name : "", INNER(error));
}

char *scant_snapshots(struct scant_vm *vm, struct scant_error *error)
{
    struct error *err = INNER(error);
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    AUTO_BUFFER struct buffer text = {0};
    if (snapshots_list(vm ? &vm->record : NULL, list, err) < 0)
        return NULL;
    json_format(&text, list);
    if (text.failed)
        error_set(err, "out of memory");
    return text.failed ? NULL : take_pointer(&text.data);
}

int scant_rollback(struct scant_vm *vm, const char *name, struct scant_error *error)
{
    return order(vm, CONTROL_ROLLBACK, name, INNER(error));
}

/* Starts a few at a time. One whose link closes before it is ready stops by itself. */
static int start_forks(struct scant_vm *vm, const char *snapshot, bool lasting, int notices,
                       struct scant_vm **forks, size_t count, struct error *err)
{
    struct control_header header = {.type = CONTROL_FORK, .flags = lasting ? CONTROL_LASTING : 0};
    int outcome = 0;
    for (size_t done = 0; done < count;) {
        AUTO_FDS struct message_fds links = {0};
        while (links.count < min_u64(STARTING_MAX, count - done)) {
            AUTO_CONTROL struct control_message answer = {0};
            AUTO_CLOSE int connection = ask(vm, header, snapshot, notices, &answer, err);
            if (connection < 0)
                return -1;
            links.fds[links.count++] = take_fd(&answer.fds.fds[0]);
            outcome = outcome_of(&answer);
        }
        for (size_t i = 0; i < links.count; i++)
            if (!(forks[done++] = client_await_start(&links.fds[i], NULL, lasting, err)))
                return fail_within(err, "a fork did not start");
    }
    return outcome;
}

int client_fork(struct scant_vm *vm, const char *snapshot, bool lasting, int notices,
                struct scant_vm **forks, size_t count, struct error *err)
{
    AUTO_CONTROL struct control_message saved = {0};
    AUTO_CLOSE int holder =
        snapshot ? -1
                 : ask(vm, (struct control_header){.type = CONTROL_SNAPSHOT}, "", -1, &saved, err);
    for (size_t i = 0; i < count; i++)
        forks[i] = NULL;
    if (snapshot ? plan_check_name(snapshot, err) < 0 : holder < 0)
        return -1;
    int outcome = start_forks(vm, snapshot ? snapshot : saved.words.items[0], lasting, notices,
                              forks, count, err);
    for (size_t i = 0; outcome < 0 && i < count && forks[i]; i++) {
        scant_kill(forks[i], NULL);
        scant_close(take_pointer(&forks[i]));
    }
    return outcome;
}

int scant_fork(struct scant_vm *vm, const char *snapshot, unsigned flags, struct scant_vm **forks,
               size_t count, struct scant_error *error)
{
    if (flags & ~(unsigned)SCANT_LASTING)
        return fail(INNER(error), "this libscant does not know those flags");
    return client_fork(vm, snapshot, flags, -1, forks, count, INNER(error));
}
