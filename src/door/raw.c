#include "door/raw.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/thread.h"
#include "door/control.h"
#include "door/dial.h"
#include "door/request.h"
#include "door/slots.h"

#define CHUNK_SIZE 65536

struct connection {
    int fd;
    size_t slot;
};

struct flow {
    int from, to;
    char data[CHUNK_SIZE];
    size_t start, end;
    bool ended;
    struct decoy_scan search;
    const char *method, *origin; /* for what the search finds */
};

/* Moves what it can, and says what to wait for next. The end of either side passes on. */
static struct pollfd flow_step(struct flow *flow, size_t slot, enum door_direction direction)
{
    while (!flow->ended) {
        bool reads = flow->start == flow->end;
        ssize_t moved = reads ? recv(flow->from, flow->data, sizeof flow->data, MSG_DONTWAIT)
                              : send(flow->to, flow->data + flow->start, flow->end - flow->start,
                                     MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved < 0 && errno == EAGAIN)
            return (struct pollfd){reads ? flow->from : flow->to, reads ? POLLIN : POLLOUT};
        if (moved <= 0) {
            shutdown(flow->to, SHUT_WR);
            shutdown(flow->from, SHUT_RD);
            flow->ended = true;
        } else if (reads) {
            control_count(slot, direction, (size_t)moved);
            control_search(&flow->search, flow->method, flow->origin, flow->data, (size_t)moved);
            flow->start = 0;
            flow->end = (size_t)moved;
        } else if ((flow->start += (size_t)moved) == flow->end) {
            return (struct pollfd){flow->from, POLLIN}; /* the other direction's turn */
        }
    }
    return (struct pollfd){.fd = -1};
}

static const char *method_of_door(void)
{
    return setup->doors[0].kind == DOOR_INWARD ? "ACCEPT" : "CONNECT";
}

static void relay(int guest, int outside, size_t slot, const char *origin)
{
    struct flow up = {guest, outside, .search = control_new_search(), method_of_door(), origin};
    struct flow down = {outside, guest};
    for (;;) {
        struct pollfd waits[] = {flow_step(&up, slot, DOOR_UP), flow_step(&down, slot, DOOR_DOWN)};
        if (up.ended && down.ended)
            break;
        /* Once the guest has closed both ways, a server that stays silent is not waited for. */
        if (up.ended && setup->doors[0].kind == DOOR_TCP)
            waits[0] = (struct pollfd){guest};
        poll(waits, ARRAY_SIZE(waits), -1);
        if (up.ended && waits[0].revents && setup->doors[0].kind == DOOR_TCP)
            break;
    }
    control_ended(slot, NULL);
}

static void serve_inward(const struct connection *connection, const char *origin)
{
    AUTO_CLOSE int guest = dial_channel(DOOR_FD_CHANNEL);
    setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (guest < 0)
        control_ended(connection->slot, "the guest could not be reached");
    else
        relay(guest, connection->fd, connection->slot, origin);
}

static void refuse_address(const char *url, const char *address)
{
    struct request request = {.at = setup->doors[0].at};
    request_refuse_address(&request, setup->doors, address);
    control_refused((const char *[DOOR_TEXT_COUNT]){"CONNECT", url, request.rule,
                                                    request.reason.text, request.hint.data});
    request_free(&request);
}

/* libcurl only makes the connection, so that it is vetted as every other is. */
static void serve_outward(const struct connection *connection, const char *origin)
{
    const struct door *door = setup->doors;
    AUTO_BUFFER struct buffer url = {0};
    buffer_add_text(&url, "http://");
    door_endpoint_format(&url, &door->at, 0);
    struct dial dial = {0};
    char detail[CURL_ERROR_SIZE] = "";
    curl_socket_t server = CURL_SOCKET_BAD;
    CURL *easy = url.failed ? NULL : curl_easy_init();
    if (easy && !curl_easy_setopt(easy, CURLOPT_URL, url.data) &&
        !curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L) &&
        !curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, detail) &&
        dial_prepare(&dial, easy, 0, door->at.host) == 0 && !curl_easy_perform(easy))
        curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &server);
    if (server != CURL_SOCKET_BAD) {
        relay(connection->fd, server, connection->slot, origin);
        dial_drop_on_close(server, false);
    } else if (dial_was_refused(&dial)) {
        control_ended(connection->slot, DOOR_ADDRESS_REFUSED);
        refuse_address(origin, dial.refused);
    } else {
        control_ended(connection->slot, detail[0] ? detail : "the door could not connect");
    }
    curl_easy_cleanup(easy);
    dial_free(&dial);
}

static void connection_free(struct connection *connection)
{
    if (connection->slot != SLOT_NONE)
        slot_close(connection->slot);
    close(connection->fd);
    free(connection);
}

static void *serve(void *context)
{
    struct connection *connection = context;
    bool inward = setup->doors[0].kind == DOOR_INWARD;
    AUTO_BUFFER struct buffer origin = {0};
    door_format_origin(&origin, setup->doors);
    if (!control_request(connection->slot, method_of_door(), buffer_text(&origin)))
        control_ended(connection->slot, "the connection was not let through");
    else if (inward)
        serve_inward(connection, buffer_text(&origin));
    else
        serve_outward(connection, buffer_text(&origin));
    connection_free(connection);
    return NULL;
}

void raw_add(int fd)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    *connection = (struct connection){fd, slot_open(fd)};
    pthread_t thread;
    if (connection->slot == SLOT_NONE ||
        thread_start(&thread, serve, connection, &(struct error){0}) < 0)
        connection_free(connection);
    else
        pthread_detach(thread);
}
