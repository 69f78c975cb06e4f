/* Each task has a thread that turns its output into frames, and writes them to its listeners. A
 * listener is a socket whose other end is a response, so a slow one holds up only that command. */
#include "serve/front.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <nettle/base64.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/thread.h"
#include "protocol/outcome.h"

#define LISTENERS_MAX 32
#define EVENTS_MAX 10000 /* that wait for a poll */
#define KEEPALIVE_MS 15000
#define STEP (48 * KIB)
#define FIRST_PID 100000 /* far from those of the guest, which does not say its own */

struct task {
    struct task *next;
    enum task_kind kind;
    char run[RECORD_ID_SIZE];
    unsigned pid;
    bool is_ending;
    cJSON *about, *events;
    size_t event_count;
    struct command command;
    struct buffer unread;
    int listeners[LISTENERS_MAX]; /* only its thread closes one */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct task *tasks;
static unsigned last_pid = FIRST_PID;

/* Takes `value`. */
static void add_event(struct buffer *out, const struct task *task, const char *name, cJSON *value)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    json_set(task->kind == TASK_COMMAND ? cJSON_AddObjectToObject(json, "event") : json, name,
             value);
    frame_add(out, 0, json);
}

static void broadcast(struct task *task, const struct buffer *frames)
{
    for (size_t i = 0; i < LISTENERS_MAX; i++) {
        pthread_mutex_lock(&lock);
        int listener = task->listeners[i];
        pthread_mutex_unlock(&lock);
        if (listener < 0 ||
            command_send(listener, frames->data, frames->size, &(struct error){0}) == 0)
            continue;
        pthread_mutex_lock(&lock);
        close_fd(&task->listeners[i]);
        pthread_mutex_unlock(&lock);
    }
}

static void add_output(struct buffer *out, const struct task *task, int stream, const char *data,
                       size_t size)
{
    char text[BASE64_ENCODE_RAW_LENGTH(STEP) + 1];
    cJSON *value = cJSON_CreateObject();
    base64_encode_raw(text, size, (const uint8_t *)data);
    text[BASE64_ENCODE_RAW_LENGTH(size)] = '\0';
    cJSON_AddStringToObject(value,
                            json_flag(task->about, "terminal") ? "pty"
                            : stream == 1                      ? "stdout"
                                                               : "stderr",
                            text);
    add_event(out, task, "data", value);
}

static void add_changes(struct buffer *out, struct task *task)
{
    static const char letters[] = "cwdra", *const types[] = {"CREATE", "WRITE", "REMOVE", "RENAME",
                                                             "CHMOD"};
    const char *at = buffer_text(&task->unread), *end = at + task->unread.size;
    for (size_t size; (size = strlen(at)) < (size_t)(end - at); at += size + 1) {
        const char *letter = size ? strchr(letters, *at) : NULL;
        char type[32];
        if (!letter || size > PATH_MAX)
            continue;
        cJSON *event = cJSON_CreateObject();
        snprintf(type, sizeof type, "EVENT_TYPE_%s", types[letter - letters]);
        json_set(event, "name", json_bytes(at + 1, size - 1));
        json_set_text(event, "type", type);
        pthread_mutex_lock(&lock);
        if (task->kind == TASK_POLLED && task->event_count++ < EVENTS_MAX)
            cJSON_AddItemToArray(task->events, take_pointer(&event));
        pthread_mutex_unlock(&lock);
        if (event)
            add_event(out, task, "filesystem", event);
    }
    buffer_drop_front(&task->unread, (size_t)(end - at) > 2 * STEP
                                         ? task->unread.size
                                         : task->unread.size - (size_t)(end - at));
}

static void add_end(struct buffer *out, struct task *task)
{
    AUTO_CONTROL struct control_message message = {0};
    const struct guest_exit *how = &message.header.how;
    struct error problem;
    if (task->kind != TASK_COMMAND) {
        frame_add_end(out,
                      command_finish_tool(&task->command, NULL, &problem) < 0 ? &problem : NULL);
        return;
    }
    while (!wait_for(task->command.socket, POLLIN, KEEPALIVE_MS)) {
        AUTO_BUFFER struct buffer frames = {0};
        add_event(&frames, task, "keepalive", cJSON_CreateObject());
        broadcast(task, &frames);
    }
    int result =
        control_receive(task->command.socket, &message, &problem) < 0
            ? refuse(&problem, 502, CALL_GONE)
        : message.header.flags & CONTROL_TIMED_OUT
            ? refuse(&problem, 504, "the command was killed at its timeout")
        : how->start_errno &&
                run_explain_exit(how, json_text(front_member(task->about, "config"), "cmd", ""),
                                 &problem)
            ? (problem.code = 400, -1)
            : 0;
    char status[32];
    snprintf(status, sizeof status, "exit status %u", how->status);
    cJSON *end = result < 0 ? NULL : cJSON_CreateObject();
    json_set_number(end, "exitCode", how->status & UINT8_MAX);
    cJSON_AddTrueToObject(end, "exited");
    json_set_text(end, "status", status);
    if (how->status != 0)
        json_set_text(end, "error", status);
    if (end)
        add_event(out, task, "end", end);
    frame_add_end(out, result < 0 ? &problem : NULL);
}

static void free_task(struct task *task)
{
    for (size_t i = 0; i < LISTENERS_MAX; i++)
        close_fd(&task->listeners[i]);
    command_close(&task->command);
    cJSON_Delete(task->about);
    cJSON_Delete(task->events);
    buffer_free(&task->unread);
    free(task);
}

static void unlist(const struct task *task)
{
    pthread_mutex_lock(&lock);
    struct task **link = &tasks;
    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
    pthread_mutex_unlock(&lock);
}

static void *pump(void *argument)
{
    struct task *task = argument;
    bool is_command = task->kind == TASK_COMMAND;
    struct pollfd waited[] = {{task->kind == TASK_WATCHER ? task->listeners[0] : -1},
                              {task->command.streams[1], POLLIN},
                              {is_command ? task->command.streams[2] : -1, POLLIN}};
    while (!waited[0].revents && (waited[1].fd >= 0 || waited[2].fd >= 0)) {
        AUTO_BUFFER struct buffer frames = {0};
        if (poll(waited, ARRAY_SIZE(waited), KEEPALIVE_MS) == 0)
            add_event(&frames, task, "keepalive", cJSON_CreateObject());
        for (int i = 1; i < 3; i++) {
            char data[STEP];
            ssize_t got =
                waited[i].revents ? recv(waited[i].fd, data, sizeof data, MSG_DONTWAIT) : -1;
            if (got > 0 && is_command)
                add_output(&frames, task, i, data, (size_t)got);
            else if (got > 0)
                buffer_add(&task->unread, data, (size_t)got);
            else if (waited[i].revents && (got == 0 || errno != EAGAIN))
                waited[i].fd = -1;
        }
        if (task->unread.size > 0)
            add_changes(&frames, task);
        broadcast(task, &frames);
        waited[0].revents |= task->kind == TASK_WATCHER && task->listeners[0] < 0;
    }
    AUTO_BUFFER struct buffer frames = {0};
    if (!is_command)
        unlist(task);
    if (!waited[0].revents)
        add_end(&frames, task);
    if (is_command)
        unlist(task);
    broadcast(task, &frames);
    free_task(task);
    return NULL;
}

/* With the lock held. */
static int add_listener(struct exchange *exchange, struct task *task, struct error *err)
{
    AUTO_COMMAND struct command reader = COMMAND_NONE;
    AUTO_BUFFER struct buffer first = {0};
    int ends[2], *place = task->listeners;
    while (place < task->listeners + LISTENERS_MAX && *place >= 0)
        place++;
    if (place == task->listeners + LISTENERS_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return refuse(err, 429, "a command has at most %d connections", LISTENERS_MAX);
    *place = ends[0];
    reader.streams[1] = ends[1];
    cJSON *start = cJSON_CreateObject();
    if (task->kind == TASK_COMMAND)
        json_set_number(start, "pid", task->pid);
    add_event(&first, task, "start", start);
    return front_stream(exchange, &reader, &first, "application/connect+json", err);
}

int task_start(struct exchange *exchange, enum task_kind kind, struct command *command,
               cJSON *about, struct error *err)
{
    struct task *task = malloc(sizeof *task);
    pthread_t thread;
    char id[16];
    if (!task) {
        cJSON_Delete(about);
        return fail_memory(err);
    }
    pthread_mutex_lock(&lock);
    *task = (struct task){tasks,
                          kind,
                          .pid = ++last_pid,
                          .about = about,
                          .events = cJSON_CreateArray(),
                          .command = *command};
    *command = COMMAND_NONE;
    memset(task->listeners, -1, sizeof task->listeners);
    text_copy(task->run, sizeof task->run, json_text(exchange->sandbox, "run", ""));
    snprintf(id, sizeof id, "%u", task->pid);
    json_set_number(about, "pid", task->pid);
    tasks = task;
    int result = kind != TASK_POLLED ? add_listener(exchange, task, err)
                 : json_set_text(exchange->result = cJSON_CreateObject(), "watcherId", id)
                     ? 0
                     : fail_memory(err);
    pthread_mutex_unlock(&lock);
    if (result == 0 && thread_start(&thread, pump, task, err) == 0)
        return pthread_detach(thread);
    unlist(task);
    free_task(task);
    return -1;
}

static bool is_own(const struct exchange *exchange, const struct task *task, enum task_kind kind)
{
    return task->kind == kind && !task->is_ending &&
           strcmp(task->run, json_text(exchange->sandbox, "run", "")) == 0;
}

/* Takes the lock. */
static struct task *find(const struct exchange *exchange, const cJSON *selector,
                         enum task_kind kind, struct error *err)
{
    const char *tag = json_text(selector, "tag", NULL);
    double pid = json_number(selector, "pid", strtod(json_text(selector, "watcherId", ""), NULL));
    pthread_mutex_lock(&lock);
    struct task *task = tasks;
    while (task &&
           !(is_own(exchange, task, kind) &&
             (tag ? text_same(tag, json_text(task->about, "tag", NULL)) : task->pid == pid)))
        task = task->next;
    if (!task)
        (void)refuse(err, 404, "no such %s is running",
                     kind == TASK_COMMAND ? "command" : "watcher");
    return task;
}

int task_borrow(const struct exchange *exchange, const cJSON *selector, enum task_kind kind,
                bool ends_it, struct command *out, struct error *err)
{
    struct task *task = find(exchange, selector, kind, err);
    if (task) {
        out->streams[0] = fcntl(task->command.streams[0], F_DUPFD_CLOEXEC, 0);
        out->socket = fcntl(task->command.socket, F_DUPFD_CLOEXEC, 0);
        task->is_ending = ends_it;
    }
    pthread_mutex_unlock(&lock);
    return task ? 0 : -1;
}

int task_listen(struct exchange *exchange, const cJSON *selector, struct error *err)
{
    struct task *task = find(exchange, selector, TASK_COMMAND, err);
    int result = task ? add_listener(exchange, task, err) : -1;
    pthread_mutex_unlock(&lock);
    return result;
}

cJSON *task_take_events(const struct exchange *exchange, const cJSON *selector, struct error *err)
{
    struct task *task = find(exchange, selector, TASK_POLLED, err);
    AUTO_JSON cJSON *events = task ? task->events : NULL;
    bool has_lost = task && task->event_count > EVENTS_MAX;
    if (task) {
        task->events = cJSON_CreateArray();
        task->event_count = 0;
    }
    pthread_mutex_unlock(&lock);
    if (has_lost)
        (void)refuse(err, 400, "more than %d events were waiting, and are lost. Ask more often",
                     EVENTS_MAX);
    return has_lost ? NULL : take_pointer(&events);
}

cJSON *tasks_list(const struct exchange *exchange)
{
    cJSON *list = cJSON_CreateArray();
    pthread_mutex_lock(&lock);
    for (const struct task *task = tasks; task; task = task->next) {
        cJSON *about =
            is_own(exchange, task, TASK_COMMAND) ? cJSON_Duplicate(task->about, true) : NULL;
        cJSON_DeleteItemFromObject(about, "terminal");
        cJSON_AddItemToArray(list, about);
    }
    pthread_mutex_unlock(&lock);
    return list;
}
