#include "doors.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "channel.h"
#include "guest_doors.h"
#include "relay.h"
#include "resolver.h"

struct listener {
    struct watch watch;
    size_t row;
};

/* These last as long as the guest. */
static struct {
    struct loop *loop;
    struct guest_door *table;
    size_t count;
    struct watch resolver;
    doors_on_lookup *on_lookup;
} doors = {.resolver.fd = -1};

static struct sockaddr_in address_of(uint32_t address, uint32_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_addr.s_addr = address, .sin_port = htons((uint16_t)port)};
}

/* It must not block: the server may have stopped accepting. */
static int connect_to(const struct sockaddr *address, socklen_t size)
{
    AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address, size) < 0 && errno != EINPROGRESS))
        return -1;
    /* On loopback a refusal has already arrived. */
    int problem = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
    return problem ? -1 : take_fd(&fd);
}

/* A server that listens on "localhost" may have taken either family. */
static int connect_local(uint32_t port)
{
    struct sockaddr_in four = address_of(htonl(INADDR_LOOPBACK), port);
    struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT, .sin6_port = four.sin_port};
    int fd = connect_to((struct sockaddr *)&four, sizeof four);
    return fd >= 0 ? fd : connect_to((struct sockaddr *)&six, sizeof six);
}

static void on_connection(struct watch *watch, uint32_t events)
{
    (void)events;
    const struct guest_door *row = &doors.table[CONTAINER_OF(watch, struct listener, watch)->row];
    AUTO_CLOSE int accepted = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    if (accepted < 0)
        return;
    bool inward = row->kind == GUEST_DOOR_IN;
    AUTO_CLOSE int onward = inward ? connect_local(row->port) : channel_connect(row->vsock_port);
    if (onward < 0)
        return;
    setsockopt(inward ? onward : accepted, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    relay_start(doors.loop, accepted, onward,
                inward        ? RELAY_INWARD
                : row->is_raw ? RELAY_RAW
                              : RELAY_HTTP);
}

static void on_query(struct watch *watch, uint32_t events)
{
    (void)events;
    unsigned char packet[RESOLVER_PACKET_MAX];
    struct resolver_question question;
    struct sockaddr_in peer = {0};
    socklen_t peer_size = sizeof peer;
    ssize_t got = recvfrom(watch->fd, packet, sizeof packet, 0, (void *)&peer, &peer_size);
    if (got < 0)
        return;
    size_t size = resolver_answer(doors.table, doors.count, packet, (size_t)got, &question);
    if (question.name[0])
        doors.on_lookup(ntohs(peer.sin_port), question.name, question.declared);
    if (question.name[0] && !question.declared)
        channel_report(GUEST_REPORT_NAME, question.name);
    if (size > 0)
        sendto(watch->fd, packet, size, 0, (void *)&peer, peer_size);
}

static int bind_to(int type, uint32_t address, uint32_t port)
{
    struct sockaddr_in name = address_of(address, port);
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (void *)&name, sizeof name) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return take_fd(&fd);
}

/* Needed even within 127/8: with 127.0.0.1 alone, getaddrinfo's AI_ADDRCONFIG finds no IPv4. */
static int add_address(uint32_t address, size_t index)
{
    if (address == htonl(INADDR_LOOPBACK))
        return 0;
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "lo:%zu", index);
    struct sockaddr_in own = address_of(address, 0), mask = address_of(UINT32_MAX, 0);
    memcpy(&request.ifr_addr, &own, sizeof own);
    if (ioctl(doors.resolver.fd, SIOCSIFADDR, &request) < 0)
        return -1;
    memcpy(&request.ifr_netmask, &mask, sizeof mask);
    return ioctl(doors.resolver.fd, SIOCSIFNETMASK, &request);
}

static int open_resolver(struct watch *watch, uint32_t address)
{
    *watch = (struct watch){bind_to(SOCK_DGRAM, address, RESOLVER_PORT), on_query};
    return watch->fd < 0 ? -1 : loop_watch(doors.loop, watch, EPOLLIN);
}

static int open_row(size_t index)
{
    const struct guest_door *row = &doors.table[index];
    if (row->kind == GUEST_DOOR_NAME)
        return add_address(row->address, index);
    struct listener *listener = malloc(sizeof *listener);
    if (!listener)
        return -1;
    if (row->kind == GUEST_DOOR_RESOLVER)
        return add_address(row->address, index) < 0 ? -1
                                                    : open_resolver(&listener->watch, row->address);
    int fd = row->kind == GUEST_DOOR_IN ? channel_listen(row->vsock_port)
                                        : bind_to(SOCK_STREAM, row->address, row->port);
    *listener = (struct listener){{fd, on_connection}, index};
    return fd < 0 || set_nonblocking(fd) < 0 ? -1
                                             : loop_watch(doors.loop, &listener->watch, EPOLLIN);
}

void doors_close_all(void)
{
    for (struct guest_door *row = doors.table; row < doors.table + doors.count; row++)
        if (row->kind == GUEST_DOOR_OUT)
            row->vsock_port = 0;
}

bool doors_is_resolver(uint32_t address)
{
    for (const struct guest_door *row = doors.table; row < doors.table + doors.count; row++)
        if (row->kind == GUEST_DOOR_RESOLVER && row->address == address)
            return true;
    return false;
}

const char *doors_name_at(uint32_t address, uint16_t port)
{
    for (const struct guest_door *row = doors.table; row < doors.table + doors.count; row++)
        if (row->address == address &&
            (row->kind == GUEST_DOOR_OUT ? row->port == port : !strcmp(row->name, GUEST_DOOR_ANY)))
            return row->name;
    return NULL;
}

static bool is_same(const struct guest_door *one, const struct guest_door *other)
{
    return one->kind == other->kind && one->address == other->address && one->port == other->port &&
           (one->kind != GUEST_DOOR_IN || one->vsock_port == other->vsock_port) &&
           (one->kind != GUEST_DOOR_NAME || strcmp(one->name, other->name) == 0);
}

int doors_setup(struct loop *loop, const void *body, size_t size, doors_on_lookup *on_lookup,
                struct error *err)
{
    bool is_first = !doors.loop;
    doors.on_lookup = on_lookup;
    doors.loop = loop;
    struct guest_door *table = realloc(doors.table, (doors.count + 1) * sizeof *table + size);
    if (!table)
        return fail_memory(err);
    doors.table = table;
    if (is_first && open_resolver(&doors.resolver, htonl(INADDR_LOOPBACK)) < 0)
        return fail_errno(err, "start the resolver");
    for (size_t at = 0; at + sizeof *table <= size; at += sizeof *table) {
        struct guest_door *fresh =
            memcpy(&table[doors.count], (const char *)body + at, sizeof *table);
        struct guest_door *same = table;
        while (!is_same(same, fresh))
            same++;
        /* Later on, a program may have the port. The next frame then tries again. */
        if (same != fresh)
            *same = *fresh;
        else if (open_row(doors.count) == 0)
            doors.count++;
        else if (is_first)
            return fail_errno(err, "open the door to %s", fresh->name);
    }
    return 0;
}
