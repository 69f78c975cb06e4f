/* The MCP server. The input is what the client sends, in which "<16M>" stands for that many spaces.
 * After a byte 0x01 comes what the guest answers to every command. The VM is a stand-in, and each
 * call is carried out at once, on this thread. */
#include "fuzz.h"

#include "base/thread.h"
#include "client/client.h"
#include "plan/door.h"

/* Its loop ends the process, so this takes the loop's place. */
#include "mcp/server.c" // NOLINT(bugprone-suspicious-include)
#include "plan/draft.h"

#define PADDING "<16M>"
#define PADDINGS_MAX 8 /* in one process, since each costs as much as a thousand other inputs */

static struct plan plan;
static struct input guest_output;
static char handle;

int __wrap_thread_start(pthread_t *thread, void *(*work)(void *), void *argument,
                        struct error *err);
int __wrap_pthread_detach(pthread_t thread);

int __wrap_thread_start(pthread_t *thread, void *(*work)(void *), void *argument, struct error *err)
{
    (void)err;
    *thread = pthread_self();
    calls_report_progress();
    work(argument);
    return 0;
}

int __wrap_pthread_detach(pthread_t thread)
{
    (void)thread;
    return 0;
}

void machine_open(const struct plan *given)
{
    (void)given;
}

void machine_end(void)
{
}

const struct plan *machine_plan(void)
{
    return &plan;
}

struct scant_vm *machine_get(const char *fork, struct error *err)
{
    (void)fork, (void)err;
    return (void *)&handle;
}

int machine_fork(struct scant_vm *vm, const char *snapshot, struct scant_vm **forks, size_t count,
                 struct error *err)
{
    (void)snapshot, (void)err;
    for (size_t i = 0; i < count; i++)
        forks[i] = vm;
    return SCANT_NO_MEMORY;
}

const char *scant_id(const struct scant_vm *vm)
{
    (void)vm;
    return "0123456789abcdef";
}

int scant_finish(struct scant_vm *vm, struct scant_error *error)
{
    return vm ? 0 : fail(INNER(error), "there is no VM");
}

int scant_rollback(struct scant_vm *vm, const char *name, struct scant_error *error)
{
    return scant_finish(*name ? vm : NULL, error);
}

int scant_snapshot(struct scant_vm *vm, const char *name, unsigned flags, struct scant_error *error)
{
    require(flags == 0);
    return scant_rollback(vm, name, error);
}

int scant_snapshot_remove(struct scant_vm *vm, const char *name, struct scant_error *error)
{
    require(vm);
    return scant_rollback(vm, name, error);
}

int machine_reset(struct buffer *report, struct error *err)
{
    (void)report;
    return guest_output.size % 2 ? fail(err, "refused") : 0;
}

int machine_advise(struct error *err)
{
    (void)err;
    return -1;
}

struct scant_process *scant_exec(struct scant_vm *vm, const struct scant_command *command,
                                 struct scant_error *error)
{
    if (command->arguments && command->arguments[0])
        return (void *)vm;
    error_set(INNER(error), "there is no command");
    return NULL;
}

struct scant_process *client_exec_builtin(struct scant_vm *vm, const struct scant_command *command,
                                          struct error *err)
{
    return scant_exec(vm, command, PUBLIC(err));
}

int client_collect_start(struct scant_process *process, const void *input, size_t input_size,
                         size_t limit, struct scant_output output[2], struct error *err)
{
    (void)process, (void)input, (void)input_size, (void)err;
    for (size_t i = 0; i < 2; i++) {
        output[i].size = min_u64(guest_output.size, limit);
        output[i].dropped = guest_output.size % 3 == 2;
        require((output[i].data = calloc(1, output[i].size + 1)));
        memcpy(output[i].data, guest_output.data, output[i].size);
    }
    return 0;
}

int scant_collect(struct scant_process *process, const void *input, size_t input_size, size_t limit,
                  struct scant_output output[2], struct scant_error *error)
{
    return client_collect_start(process, input, input_size, limit, output, INNER(error));
}

int scant_wait(struct scant_process *process, struct scant_exit *how, struct scant_error *error)
{
    (void)process, (void)error;
    *how = (struct scant_exit){guest_output.size % 5 == 4};
    return 0;
}

void scant_cancel(struct scant_process *process)
{
    (void)process;
}

void scant_process_free(struct scant_process *process)
{
    (void)process;
}

char *client_changes(struct scant_vm *vm, enum scant_format format, size_t limit, bool *cut,
                     struct error *err)
{
    (void)vm, (void)format, (void)limit, (void)err;
    *cut = guest_output.size % 2;
    return strndup((const char *)guest_output.data, guest_output.size);
}

void fuzz_setup(void)
{
    struct error err;
    scratch_enter_project();
    plan_init(&plan);
    strings_add(&plan.environment, "A=b");
    require(door_list_add(&plan.doors, "POST https://a.test/v1", NULL, &err) == 0);
    require(plan_finish(&plan, &err) == 0);
}

static void replace_stream(int stream, const struct buffer *content)
{
    AUTO_CLOSE int file = scratch_file(content->data, content->size);
    require(dup2(file, stream) == stream);
}

static void check_answers(void)
{
    size_t size = (size_t)lseek(STDOUT_FILENO, 0, SEEK_END);
    AUTO_FREE uint8_t *data = malloc(size + 1);
    require(data && pread_full(STDOUT_FILENO, data, size, 0) == (ssize_t)size);
    require(size == 0 || data[size - 1] == '\n');
    for (struct input answers = {data, size}; answers.size > 0;) {
        struct input line = input_until(&answers, '\n');
        require_harmless((const char *)line.data, line.size);
        AUTO_JSON cJSON *answer = cJSON_ParseWithLength((const char *)line.data, line.size);
        const cJSON *part = cJSON_IsArray(answer) ? answer->child : answer;
        do {
            require(strcmp(json_text(part, "jsonrpc", ""), "2.0") == 0);
            require(cJSON_HasObjectItem(part, "result") != cJSON_HasObjectItem(part, "error"));
        } while ((part = part->next));
    }
}

void fuzz_one(struct input *in)
{
    struct input sent = input_until(in, 1);
    guest_output = *in;
    AUTO_BUFFER struct buffer text = {0};
    const uint8_t *padding = memmem(sent.data, sent.size, PADDING, strlen(PADDING));
    static unsigned paddings;
    if (padding && paddings++ < PADDINGS_MAX) {
        struct input before = input_part(&sent, (size_t)(padding - sent.data));
        buffer_add(&text, before.data, before.size);
        memset(buffer_reserve(&text, WIRE_MESSAGE_MAX), ' ', WIRE_MESSAGE_MAX);
        buffer_resize(&text, text.size + WIRE_MESSAGE_MAX);
    }
    buffer_add(&text, sent.data, sent.size);
    buffer_add_text(&text, "\n");
    replace_stream(STDIN_FILENO, &text);
    replace_stream(STDOUT_FILENO, &(struct buffer){0});
    initialized = false;
    wire_allow_batches(false);
    while (wire_read(take))
        continue;
    require(!calls_report_progress());
    check_answers();
}
