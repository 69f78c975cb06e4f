/* The front of `scant serve`. The input is what a client sends; after a byte 0x01 comes what the
 * guest answers to each command. A stand-in for the keeper admits everything. */
#include "fuzz.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "serve/front.h"

#define ENTRY                                                                                      \
    "{\"id\":\"a\",\"run\":\"a\",\"state\":\"running\",\"started\":\"1\",\"metadata\":\"{"         \
    "\\\"a\\\":\\\"b\\\"}\"}"

static struct input output;
static struct buffer far_ends;

static int make_end(int type, const void *data, size_t size, bool stays_open)
{
    int ends[2];
    require(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0);
    require(size == 0 || send(ends[1], data, size, 0) == (ssize_t)size);
    if (!stays_open)
        shutdown(ends[1], SHUT_WR);
    buffer_add(&far_ends, &ends[1], sizeof ends[1]);
    return ends[0];
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_link_call(const struct exchange *exchange, struct control_header header,
                     char *const *words, cJSON **result, struct command *command,
                     struct error *err);
int __wrap_thread_start(pthread_t *thread, void *(*work)(void *), void *argument,
                        struct error *err);
int __wrap_pthread_detach(pthread_t thread);

int __wrap_link_call(const struct exchange *exchange, struct control_header header,
                     char *const *words, cJSON **result, struct command *command, struct error *err)
{
    (void)exchange, (void)words;
    struct control_header end = {CONTROL_VERSION, CONTROL_EXITED,
                                 .how.status = output.size % 5 ? 0 : output.size / 5 % 30};
    if (far_ends.size > 400 * sizeof(int))
        return refuse(err, 429, "too many");
    if (result)
        *result = cJSON_Parse(
            header.type == CALL_LIST || header.type == CALL_FORK ? "[" ENTRY "," ENTRY "]" : ENTRY);
    if (command)
        *command = (struct command){{make_end(SOCK_STREAM, "", 0, true),
                                     make_end(SOCK_STREAM, output.data, output.size, false),
                                     make_end(SOCK_STREAM, "e", 1, false)},
                                    make_end(SOCK_SEQPACKET, &end, sizeof end, false)};
    return 0;
}

/* All of a command's output is there already, so its task need not run beside the request. */
int __wrap_thread_start(pthread_t *thread, void *(*work)(void *), void *argument, struct error *err)
{
    (void)thread, (void)err;
    work(argument);
    return 0;
}

int __wrap_pthread_detach(pthread_t thread)
{
    (void)thread;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void fuzz_one(struct input *in)
{
    struct input request = input_until(in, 1);
    struct sockaddr_un peer = {AF_UNIX};
    char answer[4096];
    output = *in;
    front_settings = (struct front_settings){"", "", (char *[]){"a.test", NULL}, "a.test"};
    struct MHD_Daemon *daemon = front_open(-1);
    require(daemon);
    MHD_add_connection(daemon, make_end(SOCK_STREAM, request.data, request.size, true),
                       (void *)&peer, sizeof peer.sun_family);
    for (int idle = 0; idle < 8; idle++) {
        MHD_run(daemon);
        while (recv(*(int *)(void *)far_ends.data, answer, sizeof answer, 0) > 0)
            idle = 0;
    }
    MHD_stop_daemon(daemon);
    for (size_t at = 0; at < far_ends.size; at += sizeof(int))
        close_fd((int *)(void *)(far_ends.data + at));
    buffer_free(&far_ends);
}
