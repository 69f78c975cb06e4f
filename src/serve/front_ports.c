/* A request to a sandbox's port. It goes on as HTTP/1.0, whose answer simply ends with the stream.
 */
#include "serve/front.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"

#define HEAD_MAX (32 * KIB)

static bool is_passed_on(const char *name)
{
    return fnmatch("@(connection|keep-alive|te|trailer|transfer-encoding|content-length|expect|"
                   "upgrade|proxy-*|e2b-*)",
                   name, FNM_EXTMATCH | FNM_CASEFOLD) != 0;
}

static enum MHD_Result add_header(void *context, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    (void)kind;
    if (is_passed_on(name))
        buffer_printf(context, "%s: %s\r\n", name, value ? value : "");
    return MHD_YES;
}

static int read_head(struct exchange *exchange, struct command *command, struct buffer *text,
                     struct error *err)
{
    while (!strstr(buffer_text(text), "\r\n\r\n")) {
        char *room = buffer_reserve(text, HEAD_MAX);
        if (!room || text->size > HEAD_MAX || front_await(exchange, command->streams[1], err) < 0)
            return refuse(err, 502, "the sandbox's port gave no HTTP answer");
        ssize_t got = recv(command->streams[1], room, HEAD_MAX, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            return refuse(
                err, 502,
                "the sandbox is running, but its port is not open, or gave no HTTP answer");
        buffer_resize(text, text->size + (size_t)(got > 0 ? got : 0));
    }
    return 0;
}

static int forward(struct exchange *exchange, struct error *err)
{
    AUTO_COMMAND struct command command = COMMAND_NONE;
    AUTO_BUFFER struct buffer request = {0}, answer = {0};
    if (*front_header(exchange, "Upgrade"))
        return refuse(err, 501, "a sandbox's port carries no WebSocket");
    buffer_printf(&request, "%s %s HTTP/1.0\r\nContent-Length: %zu\r\n", exchange->method,
                  exchange->target, exchange->body.size);
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, add_header, &request);
    buffer_add_text(&request, "\r\n");
    buffer_add(&request, buffer_text(&exchange->body), exchange->body.size);
    if (link_call(exchange, (struct control_header){.type = CALL_PORT, .number = exchange->port},
                  NULL, NULL, &command, err) < 0)
        return -1;
    command_send(command.streams[0], request.data, request.size, err);
    if (read_head(exchange, &command, &answer, err) < 0)
        return -1;
    const char *text = buffer_text(&answer);
    size_t size = (size_t)(strstr(text, "\r\n\r\n") - text);
    AUTO_FREE char *head = strndup(text, size);
    unsigned long status = head && fnmatch("HTTP/1.? [2-5][0-9][0-9]*", head, 0) == 0
                               ? strtoul(head + strlen("HTTP/1.0"), NULL, 10)
                               : 0;
    if (status == 0 || status > 599)
        return refuse(err, 502, "the sandbox's port gave no HTTP answer");
    buffer_drop_front(&answer, size + strlen("\r\n\r\n"));
    if (front_stream(exchange, &command, &answer, NULL, err) < 0)
        return -1;
    exchange->status = (unsigned)status;
    char *rest = strchr(head, '\n');
    for (char *value; (value = strsep(&rest, "\r\n"));) {
        const char *name = strsep(&value, ":");
        if (value && is_passed_on(name))
            MHD_add_response_header(exchange->response, name, value + strspn(value, " \t"));
    }
    return 0;
}

const struct route port_route = {"", "", FORM_PORT, forward};
