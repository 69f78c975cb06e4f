/* Commands in a VM. Each has a connection of its own to the supervisor. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "client/client.h"
#include "protocol/control.h"
#include "protocol/outcome.h"

#define READ_STEP 32768

_Static_assert((int)SCANT_TERMINAL == (int)GUEST_EXEC_TERMINAL &&
                   (int)SCANT_TERMINAL_STDERR == (int)GUEST_EXEC_TERMINAL_STDERR,
               "the public flags are passed on as they are");

struct scant_process {
    const struct scant_vm *vm;
    int socket, streams[3];
    uint64_t timeout;
    struct control_header end; /* its type is 0 until the command is over */
    char program[];
};

static int describe(const struct scant_command *command, struct control_message *request,
                    struct error *err)
{
    if (!command->arguments || !command->arguments[0])
        return fail(err, "there is no command to run");
    if (command->flags & ~(unsigned)(SCANT_TERMINAL | SCANT_TERMINAL_STDERR | SCANT_ROOT))
        return fail(err, "this libscant does not know those flags");
    request->header = (struct control_header){
        .type = command->flags & SCANT_ROOT ? CONTROL_EXEC_AS_ROOT : CONTROL_EXEC,
        .flags = command->flags & ~(unsigned)SCANT_ROOT,
        .timeout = min_u64(command->timeout_ms, INT64_MAX / MILLISECOND) * MILLISECOND,
        .window = {command->rows, command->columns}};
    strings_add(&request->words, command->folder ? command->folder : "");
    for (const char *const *word = command->arguments; *word; word++, request->header.number++)
        strings_add(&request->words, *word);
    for (const char *const *word = command->variables; word && *word; word++) {
        if (**word == '=' || !strchr(*word, '='))
            return fail(err, "'%s' is not a variable. Write NAME=VALUE", *word);
        strings_add(&request->words, *word);
    }
    return 0;
}

static int ask(struct scant_vm *vm, const struct control_message *request, const char *program,
               struct scant_process **out, struct error *err)
{
    AUTO_CONTROL struct control_message answer = {0};
    AUTO_CLOSE int socket = client_connect(vm, err);
    if (socket < 0 || control_ask(socket, request, &answer, err) < 0)
        return err->code == ECONNRESET ? client_explain_end(vm, err) : -1;
    size_t size = strlen(program) + 1;
    struct scant_process *process = malloc(sizeof *process + size);
    if (!process)
        return fail_memory(err);
    *process = (struct scant_process){vm, take_fd(&socket), .timeout = request->header.timeout};
    memcpy(process->program, program, size);
    for (size_t i = 0; i < 3; i++)
        process->streams[i] = i < answer.fds.count ? take_fd(&answer.fds.fds[i]) : -1;
    *out = process;
    return 0;
}

static int start(struct scant_vm *vm, const struct scant_command *command, uint32_t flags,
                 struct scant_process **out, struct error *err)
{
    AUTO_CONTROL struct control_message request = {0};
    if (describe(command, &request, err) < 0)
        return -1;
    request.header.flags |= flags;
    return ask(vm, &request, command->arguments[0], out, err);
}

struct scant_process *client_take_seat(struct scant_vm *vm, struct guest_window window,
                                       struct error *err)
{
    struct scant_process *process = NULL;
    ask(vm, &(struct control_message){{.type = CONTROL_ATTACH, .window = window}}, "", &process,
        err);
    return process;
}

int client_await_seat(struct scant_process *process, struct error *err)
{
    AUTO_CONTROL struct control_message message = {0};
    if (control_receive(process->socket, &message, err) < 0)
        return err->code == ECONNRESET ? client_explain_end(process->vm, err) : -1;
    return fail(err, "%s", message.words.count ? message.words.items[0] : "the seat was lost");
}

struct scant_process *scant_exec(struct scant_vm *vm, const struct scant_command *command,
                                 struct scant_error *error)
{
    struct scant_process *process = NULL;
    start(vm, command, 0, &process, INNER(error));
    return process;
}

struct scant_process *client_exec_builtin(struct scant_vm *vm, const struct scant_command *command,
                                          struct error *err)
{
    struct scant_process *process = NULL;
    start(vm, command, GUEST_EXEC_BUILTIN, &process, err);
    return process;
}

int scant_take_stream(struct scant_process *process, int stream)
{
    return stream >= 0 && stream < 3 ? take_fd(&process->streams[stream]) : -1;
}

int scant_process_fd(const struct scant_process *process)
{
    return process->socket;
}

static void tell(const struct scant_process *process, struct control_header order)
{
    struct error ignored;
    control_send(process->socket, &(struct control_message){order}, &ignored);
}

void scant_signal(struct scant_process *process, int signal_number)
{
    tell(process,
         (struct control_header){.type = CONTROL_SIGNAL, .number = (uint32_t)signal_number});
}

void scant_resize(struct scant_process *process, uint16_t rows, uint16_t columns)
{
    tell(process, (struct control_header){.type = CONTROL_RESIZE, .window = {rows, columns}});
}

void scant_cancel(struct scant_process *process)
{
    tell(process, (struct control_header){.type = CONTROL_CANCEL});
}

/* One stream's first `head` bytes and its last `tail`. */
struct keeper {
    struct buffer kept;
    size_t head, tail;
    bool stops; /* once it has had more than its head */
    uint64_t dropped;
};

static void trim(struct keeper *keeper)
{
    struct buffer *kept = &keeper->kept;
    if (kept->size <= keeper->head + keeper->tail)
        return;
    size_t excess = kept->size - keeper->head - keeper->tail;
    memmove(kept->data + keeper->head, kept->data + keeper->head + excess, keeper->tail);
    buffer_resize(kept, kept->size - excess);
    keeper->dropped += excess;
}

static void keep_more(struct keeper *keeper, int *stream)
{
    char data[READ_STEP];
    ssize_t got = recv(*stream, data, sizeof data, MSG_DONTWAIT);
    if (got > 0)
        buffer_add(&keeper->kept, data, (size_t)got);
    bool full = keeper->kept.size > keeper->head;
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR) || (keeper->stops && full))
        close_fd(stream);
    /* Only now and then, so that each byte is moved about once. */
    if (full && (keeper->kept.size - keeper->head) / 2 > keeper->tail)
        trim(keeper);
}

static int exchange(int streams[3], const char *input, size_t size, struct keeper keepers[2],
                    struct error *err)
{
    for (;;) {
        if (size == 0)
            close_fd(&streams[0]);
        if (streams[0] < 0 && streams[1] < 0 && streams[2] < 0)
            return 0;
        struct pollfd waited[] = {
            {streams[0], POLLOUT}, {streams[1], POLLIN}, {streams[2], POLLIN}};
        if (poll(waited, ARRAY_SIZE(waited), -1) < 0 && errno != EINTR)
            return fail_errno(err, "wait for the command's output");
        ssize_t put =
            waited[0].revents ? send(streams[0], input, size, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
        if (put > 0) {
            input += put;
            size -= (size_t)put;
        } else if (put < 0 && errno != EAGAIN) {
            size = 0;
        }
        for (int i = 1; i < 3; i++)
            if (waited[i].revents)
                keep_more(&keepers[i - 1], &streams[i]);
    }
}

static int collect(struct scant_process *process, const void *input, size_t input_size,
                   struct keeper pattern, struct scant_output output[2], struct error *err)
{
    struct keeper keepers[2] = {pattern, pattern};
    int result = exchange(process->streams, input, input_size, keepers, err);
    for (int i = 0; i < 2; i++) {
        trim(&keepers[i]);
        if (!buffer_reserve(&keepers[i].kept, 1))
            result = fail_memory(err);
    }
    for (int i = 0; i < 2; i++) {
        struct buffer *kept = &keepers[i].kept;
        if (result < 0)
            buffer_free(kept);
        else
            kept->data[kept->size] = '\0';
        output[i] = (struct scant_output){kept->data, kept->size, keepers[i].dropped};
    }
    return result;
}

int scant_collect(struct scant_process *process, const void *input, size_t input_size, size_t limit,
                  struct scant_output output[2], struct scant_error *error)
{
    struct keeper pattern = {.head = limit / 2, .tail = limit - limit / 2};
    return collect(process, input, input_size, pattern, output, INNER(error));
}

int client_collect_start(struct scant_process *process, const void *input, size_t input_size,
                         size_t limit, struct scant_output output[2], struct error *err)
{
    return collect(process, input, input_size, (struct keeper){.head = limit, .stops = true},
                   output, err);
}

static int await_end(struct scant_process *process, struct error *err)
{
    struct scant_output unwanted[2];
    if (collect(process, NULL, 0, (struct keeper){0}, unwanted, err) < 0)
        return -1;
    free(unwanted[0].data);
    free(unwanted[1].data);
    AUTO_CONTROL struct control_message message = {0};
    if (control_receive(process->socket, &message, err) < 0)
        return err->code == ECONNRESET ? client_explain_end(process->vm, err) : -1;
    process->end = message.header;
    return 0;
}

int scant_wait(struct scant_process *process, struct scant_exit *how, struct scant_error *error)
{
    if (!process->end.type && await_end(process, INNER(error)) < 0)
        return -1;
    const struct control_header *end = &process->end;
    struct error note = {0};
    *how = (struct scant_exit){(int)end->how.status, (end->flags & CONTROL_TIMED_OUT) != 0,
                               (end->flags & CONTROL_CANCELLED) != 0};
    if (how->timed_out) {
        how->status = EXIT_TRIPPED;
        error_set(&note, "%s was killed at its timeout of %s", process->program,
                  text_duration(process->timeout).text);
    } else {
        run_explain_exit(&end->how, process->program, &note);
    }
    text_copy(how->note, sizeof how->note, note.text);
    return 0;
}

void scant_process_free(struct scant_process *process)
{
    if (!process)
        return;
    /* Closing is not enough if the program has forked. */
    shutdown(process->socket, SHUT_RDWR);
    close_fd(&process->socket);
    for (int i = 0; i < 3; i++)
        close_fd(&process->streams[i]);
    free(process);
}
