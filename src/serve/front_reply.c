/* Commands in a guest, and answers to the client. */
#include "serve/front.h"

#include <errno.h>
#include <nettle/base64.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"

#define STEP (256 * KIB)
#define OUTPUT_MAX (16 * MIB)

static int read_user(const struct exchange *exchange, bool *is_root, struct error *err)
{
    const char *login = front_header(exchange, "Authorization");
    char name[64] = "";
    struct base64_decode_ctx context;
    size_t size = sizeof name - 1;
    base64_decode_init(&context);
    if (exchange->route->form == FORM_FILES || !text_starts_with(login, "Basic "))
        text_copy(name, sizeof name, front_query(exchange, "username"));
    else if (strlen(login += strlen("Basic ")) >= size ||
             !base64_decode_update(&context, &size, (uint8_t *)name, strlen(login), login))
        text_copy(name, sizeof name, "?");
    name[strcspn(name, ":")] = '\0';
    *is_root = strcmp(name, "root") == 0;
    return *is_root || !*name || strcmp(name, "user") == 0
               ? 0
               : refuse(err, 400, "a sandbox has the users `user` and `root`, and not '%s'", name);
}

int command_start(const struct exchange *exchange, struct control_header header, char *const *words,
                  struct command *out, struct error *err)
{
    bool is_root = false;
    if (exchange->route->form != FORM_API && read_user(exchange, &is_root, err) < 0)
        return -1;
    header.type = CALL_EXEC;
    header.flags |= is_root ? CALL_AS_ROOT : 0;
    return link_call(exchange, header, words, NULL, out, err);
}

int command_start_tool(const struct exchange *exchange, const char *const *words,
                       struct command *out, struct error *err)
{
    const char *all[5] = {""};
    uint32_t count = 0;
    for (; words[count]; count++)
        all[count + 1] = words[count];
    return command_start(exchange,
                         (struct control_header){.flags = GUEST_EXEC_BUILTIN, .number = count},
                         (char *const *)all, out, err);
}

static int read_rest(int stream, struct buffer *out, size_t most, struct error *err)
{
    for (ssize_t got = 1; stream >= 0 && got != 0;) {
        char *room = buffer_reserve(out, 16 * KIB);
        if (out->size > most || !room)
            return refuse(err, 400, "the answer is larger than %s. Ask for less",
                          text_size(most).text);
        if (!wait_for(stream, POLLIN, 1000 * FRONT_IDLE_SECONDS))
            return refuse(err, 504, "the sandbox has not answered for %d seconds",
                          FRONT_IDLE_SECONDS);
        if ((got = recv(stream, room, 16 * KIB, MSG_DONTWAIT)) < 0 && errno != EAGAIN)
            break;
        buffer_resize(out, out->size + (size_t)(got > 0 ? got : 0));
    }
    return 0;
}

int command_finish_tool(struct command *command, struct buffer *output, struct error *err)
{
    AUTO_BUFFER struct buffer unwanted = {0}, complaint = {0};
    AUTO_CONTROL struct control_message end = {0};
    close_fd(&command->streams[0]);
    if (read_rest(command->streams[1], output ? output : &unwanted, OUTPUT_MAX, err) < 0 ||
        read_rest(command->streams[2], &complaint, MIB, err) < 0)
        return -1;
    if (!wait_for(command->socket, POLLIN, 1000 * FRONT_IDLE_SECONDS) ||
        control_receive(command->socket, &end, err) < 0)
        return refuse(err, 502, CALL_GONE);
    int code = (int)end.header.how.status;
    if (code == 0)
        return 0;
    return refuse(err,
                  code == ENOENT || code == ENOTDIR                  ? 404
                  : code == EEXIST                                   ? 409
                  : means_full_disk(code)                            ? 507
                  : code == EACCES || code == EPERM || code == EROFS ? 403
                  : code < EXIT_TRIPPED                              ? 400
                                                                     : 500,
                  "%s", complaint.size ? complaint.data : "the sandbox could not do that");
}

int command_send(int stream, const char *data, size_t size, struct error *err)
{
    while (size > 0) {
        ssize_t put = send(stream, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (put < 0 && errno != EAGAIN)
            return refuse(err, 400, "the command's input is closed. Start it with stdin: true");
        if (put < 0 && !wait_for(stream, POLLOUT, 1000 * FRONT_IDLE_SECONDS))
            return refuse(err, 504, "the command has read no input for %d seconds",
                          FRONT_IDLE_SECONDS);
        data += put > 0 ? put : 0;
        size -= put > 0 ? (size_t)put : 0;
    }
    return 0;
}

static int client_of(const struct exchange *exchange)
{
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
        ->connect_fd;
}

static bool await_either(int fd, int client)
{
    struct pollfd waited[] = {{fd, POLLIN}, {client, POLLRDHUP}};
    return TEMP_FAILURE_RETRY(poll(waited, ARRAY_SIZE(waited), -1)) > 0 && waited[0].revents;
}

int front_await(const struct exchange *exchange, int fd, struct error *err)
{
    return await_either(fd, client_of(exchange)) ? 0 : refuse(err, 400, "the client has gone");
}

struct source {
    struct command command;
    struct buffer first;
    int client;
};

static ssize_t give_more(void *context, uint64_t offset, char *to, size_t room)
{
    struct source *source = context;
    if (offset < source->first.size) {
        room = min_u64(room, source->first.size - offset);
        memcpy(to, source->first.data + offset, room);
        return (ssize_t)room;
    }
    ssize_t got;
    while ((got = recv(source->command.streams[1], to, room, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        if (!await_either(source->command.streams[1], source->client))
            return MHD_CONTENT_READER_END_WITH_ERROR;
    if (got > 0)
        return got;
    return source->command.socket < 0 ||
                   command_finish_tool(&source->command, NULL, &(struct error){0}) == 0
               ? MHD_CONTENT_READER_END_OF_STREAM
               : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void free_source(void *context)
{
    struct source *source = context;
    command_close(&source->command);
    buffer_free(&source->first);
    free(source);
}

int front_stream(struct exchange *exchange, struct command *command, struct buffer *first,
                 const char *type, struct error *err)
{
    struct source *source = malloc(sizeof *source);
    if (!source || !(exchange->response = MHD_create_response_from_callback(
                         MHD_SIZE_UNKNOWN, STEP, give_more, source, free_source))) {
        free(source);
        return fail_memory(err);
    }
    *source = (struct source){*command, *first, client_of(exchange)};
    *command = COMMAND_NONE;
    *first = (struct buffer){0};
    if (type)
        MHD_add_response_header(exchange->response, "Content-Type", type);
    return 0;
}

static struct MHD_Response *make_response(struct exchange *exchange, enum form form)
{
    AUTO_BUFFER struct buffer body = {0};
    const struct error *problem = exchange->has_failed ? &exchange->problem : NULL;
    AUTO_JSON cJSON *json = problem ? frame_describe(problem) : take_pointer(&exchange->result);
    bool is_connect = form == FORM_UNARY || form == FORM_STREAM, is_text = cJSON_IsString(json);
    if (!json && is_connect)
        json = cJSON_CreateObject();
    if (problem && !is_connect)
        json_set_number(json, "code", call_status(problem));
    exchange->status = form == FORM_STREAM ? 200
                       : problem           ? call_status(problem)
                       : exchange->status  ? exchange->status
                       : json              ? 200
                                           : 204;
    if (form == FORM_STREAM && !problem)
        frame_add(&body, 0, json);
    if (form == FORM_STREAM)
        frame_add_end(&body, problem);
    else if (is_text)
        buffer_add_text(&body, cJSON_GetStringValue(json));
    else if (json)
        json_format(&body, json);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.size, body.data, MHD_RESPMEM_MUST_COPY);
    if (response && json)
        MHD_add_response_header(response, "Content-Type",
                                form == FORM_STREAM ? "application/connect+json"
                                : is_text           ? "text/plain; version=0.0.4"
                                                    : "application/json");
    return response;
}

enum MHD_Result front_reply(struct exchange *exchange)
{
    enum form form = exchange->route ? exchange->route->form : FORM_API;
    struct MHD_Response *response = take_pointer(&exchange->response);
    if (response && exchange->has_failed)
        MHD_destroy_response(take_pointer(&response));
    if (!response && !(response = make_response(exchange, form)))
        return MHD_NO;
    if (form != FORM_PORT)
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    enum MHD_Result result = MHD_queue_response(
        exchange->connection, exchange->status ? exchange->status : 200, response);
    MHD_destroy_response(response);
    return result;
}
