/* process.Process, and the watchers of filesystem.Filesystem. */
#include "serve/front.h"

#include <nettle/base64.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

#define TAG_MAX 4096

static int read_window(const cJSON *json, struct guest_window *window, struct error *err)
{
    const cJSON *size = front_member(front_member(json, "pty"), "size");
    uint64_t rows = 24, columns = 80;
    if (front_number(size, "rows", UINT16_MAX, &rows, err) < 0 ||
        front_number(size, "cols", UINT16_MAX, &columns, err) < 0)
        return -1;
    *window = (struct guest_window){(uint16_t)rows, (uint16_t)columns};
    return 0;
}

static int start(struct exchange *exchange, struct error *err)
{
    AUTO_STRINGS struct strings words = {0};
    AUTO_COMMAND struct command command = COMMAND_NONE;
    const cJSON *json = exchange->json, *config = front_member(json, "process"), *word;
    bool has_terminal = front_member(json, "pty");
    struct control_header header = {
        .flags = has_terminal ? GUEST_EXEC_TERMINAL | GUEST_EXEC_TERMINAL_STDERR : 0,
        .number = 1,
        .timeout =
            min_u64(strtoull(front_header(exchange, "Connect-Timeout-Ms"), NULL, 10), UINT32_MAX) *
            MILLISECOND};
    if (strlen(json_text(json, "tag", "")) > TAG_MAX)
        return refuse(err, 400, "a tag has at most %d bytes", TAG_MAX);
    strings_add(&words, json_text(config, "cwd", ""));
    strings_add(&words, json_text(config, "cmd", ""));
    cJSON_ArrayForEach (word, front_member(config, "args")) {
        if (!cJSON_IsString(word))
            return refuse(err, 400, "args must be strings");
        strings_add(&words, word->valuestring);
        header.number++;
    }
    if (front_variables(front_member(config, "envs"), &words, err) < 0 ||
        read_window(json, &header.window, err) < 0 ||
        (words.failed ? fail_memory(err)
                      : command_start(exchange, header, words.items, &command, err)) < 0)
        return -1;
    if (!has_terminal && cJSON_IsFalse(front_member(json, "stdin")))
        close_fd(&command.streams[0]);
    cJSON *about = cJSON_CreateObject();
    cJSON *kept = cJSON_AddObjectToObject(about, "config");
    for (const char *const *key = (const char *[]){"cmd", "cwd", NULL}; *key; key++)
        if (json_text(config, *key, NULL))
            json_copy(kept, config, *key);
    json_copy(kept, config, "args");
    json_copy(kept, config, "envs");
    if (json_text(json, "tag", NULL))
        json_set_text(about, "tag", json_text(json, "tag", ""));
    cJSON_AddBoolToObject(about, "terminal", has_terminal);
    return task_start(exchange, TASK_COMMAND, &command, about, err);
}

static int list(struct exchange *exchange, struct error *err)
{
    return json_set(exchange->result = cJSON_CreateObject(), "processes", tasks_list(exchange))
               ? 0
               : fail_memory(err);
}

static int connect_to(struct exchange *exchange, struct error *err)
{
    return task_listen(exchange, front_member(exchange->json, "process"), err);
}

static int steer(struct exchange *exchange, enum task_kind kind, struct control_header order,
                 struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    const cJSON *selector =
        kind == TASK_COMMAND ? front_member(exchange->json, "process") : exchange->json;
    if (task_borrow(exchange, selector, kind, order.type == CONTROL_CANCEL, &command, err) < 0)
        return -1;
    control_send(command.socket, &(struct control_message){order}, err);
    return 0;
}

static int send_signal(struct exchange *exchange, struct error *err)
{
    const char *name = json_text(exchange->json, "signal", "");
    double number = strcmp(name, "SIGNAL_SIGKILL") == 0 ? SIGKILL
                    : strcmp(name, "SIGNAL_SIGTERM") == 0
                        ? SIGTERM
                        : json_number(exchange->json, "signal", 0);
    if (number != SIGKILL && number != SIGTERM)
        return refuse(err, 400, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
    return steer(
        exchange, TASK_COMMAND,
        (struct control_header){.type = number == SIGKILL ? CONTROL_CANCEL : CONTROL_SIGNAL,
                                .number = SIGTERM},
        err);
}

static int update(struct exchange *exchange, struct error *err)
{
    struct control_header order = {.type = CONTROL_RESIZE};
    return read_window(exchange->json, &order.window, err) < 0
               ? -1
               : steer(exchange, TASK_COMMAND, order, err);
}

static int close_stdin(struct exchange *exchange, struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    if (task_borrow(exchange, front_member(exchange->json, "process"), TASK_COMMAND, false,
                    &command, err) < 0)
        return -1;
    shutdown(command.streams[0], SHUT_WR);
    return 0;
}

/* The process is the one that the exchange's JSON selects. */
static int pass_input(struct exchange *exchange, const cJSON *input, struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    const char *text = json_text(input, "stdin", json_text(input, "pty", ""));
    size_t size = BASE64_DECODE_LENGTH(strlen(text));
    AUTO_FREE uint8_t *data = malloc(size + 1);
    struct base64_decode_ctx context;
    base64_decode_init(&context);
    if (!data || !base64_decode_update(&context, &size, data, strlen(text), text))
        return refuse(err, 400, "the input must be base64");
    if (task_borrow(exchange, front_member(exchange->json, "process"), TASK_COMMAND, false,
                    &command, err) < 0)
        return -1;
    return command_send(command.streams[0], (char *)data, size, err);
}

static int send_input(struct exchange *exchange, struct error *err)
{
    return pass_input(exchange, front_member(exchange->json, "input"), err);
}

static int take_inputs(struct exchange *exchange, const char *data, size_t size, struct error *err)
{
    buffer_add(&exchange->body, data, size);
    for (;;) {
        AUTO_JSON cJSON *event = NULL;
        int taken =
            exchange->body.failed ? fail_memory(err) : frame_take(&exchange->body, &event, err);
        if (taken <= 0)
            return taken;
        if (!exchange->json)
            exchange->json = cJSON_DetachItemFromObjectCaseSensitive(event, "start");
        if (pass_input(exchange, front_member(front_member(event, "data"), "input"), err) < 0)
            return -1;
    }
}

static int end_inputs(struct exchange *exchange, struct error *err)
{
    return exchange->body.size ? refuse(err, 400, "the last frame is not whole") : 0;
}

static int watch(struct exchange *exchange, struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    const char *words[] = {"watch", json_text(exchange->json, "path", ""),
                           json_flag(exchange->json, "recursive") ? "r" : "-", NULL};
    char ready;
    if (command_start_tool(exchange, words, &command, err) < 0 ||
        front_await(exchange, command.streams[1], err) < 0)
        return -1;
    if (recv(command.streams[1], &ready, 1, MSG_DONTWAIT) != 1)
        return command_finish_tool(&command, NULL, err) < 0 ? -1
                                                            : fail(err, "the watcher has ended");
    return task_start(exchange, exchange->route->form == FORM_STREAM ? TASK_WATCHER : TASK_POLLED,
                      &command, cJSON_CreateObject(), err);
}

static int get_events(struct exchange *exchange, struct error *err)
{
    cJSON *events = task_take_events(exchange, exchange->json, err);
    return events && json_set(exchange->result = cJSON_CreateObject(), "events", events) ? 0 : -1;
}

static int remove_watcher(struct exchange *exchange, struct error *err)
{
    return steer(exchange, TASK_POLLED, (struct control_header){.type = CONTROL_CANCEL}, err);
}

const struct route process_routes[] = {
    {"POST", "/process.Process/Start", FORM_STREAM, start, " process pty tag stdin "},
    {"POST", "/process.Process/List", FORM_UNARY, list, " "},
    {"POST", "/process.Process/Connect", FORM_STREAM, connect_to, " process "},
    {"POST", "/process.Process/Update", FORM_UNARY, update, " process pty "},
    {"POST", "/process.Process/SendInput", FORM_UNARY, send_input, " process input "},
    {"POST", "/process.Process/StreamInput", FORM_STREAM, end_inputs, NULL, take_inputs},
    {"POST", "/process.Process/SendSignal", FORM_UNARY, send_signal, " process signal "},
    {"POST", "/process.Process/CloseStdin", FORM_UNARY, close_stdin, " process "},
    {"POST", "/filesystem.Filesystem/WatchDir", FORM_STREAM, watch, " path recursive "},
    {"POST", "/filesystem.Filesystem/CreateWatcher", FORM_UNARY, watch, " path recursive "},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", FORM_UNARY, get_events, " watcherId "},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", FORM_UNARY, remove_watcher, " watcherId "},
    {0},
};
