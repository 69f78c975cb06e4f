/* TCP does not say whether a client has closed its socket or only finished sending, but the door
 * must know: the first cancels a request, and the second waits for its reply. Both ends are in this
 * kernel, so it is asked whether any process still has the client's. */
#include "relay.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "pump.h"

#define LOOK_NANOSECONDS 100000000

struct relay {
    struct half {
        struct pump pump;
        struct relay *relay;
    } halves[2]; /* from the client, and to it */
    int running;
    enum relay_kind kind;
    struct watch timer;
};

static size_t open_count;

/* A container's sockets do not show here. Of its clients, only a raw door's are waited for. */
static bool client_has_closed(const struct relay *relay)
{
    struct sockaddr_in client = {0}, door = {0};
    int fd = relay->halves[1].pump.to.fd;
    if (getpeername(fd, (void *)&client, &(socklen_t){sizeof client}) < 0 ||
        getsockname(fd, (void *)&door, &(socklen_t){sizeof door}) < 0)
        return true;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 request;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                  {AF_INET, IPPROTO_TCP,
                   .id = {client.sin_port,
                          door.sin_port,
                          {client.sin_addr.s_addr},
                          {door.sin_addr.s_addr},
                          0,
                          {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
    } answer = {0};
    AUTO_CLOSE int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (send(kernel, &question, sizeof question, 0) < 0 ||
        recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) < 0)
        return false;
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return relay->kind == RELAY_HTTP;
    return answer.socket.idiag_inode == 0;
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct relay *relay = CONTAINER_OF(watch, struct relay, timer);
    if (read(watch->fd, &(uint64_t){0}, sizeof(uint64_t)) > 0 && client_has_closed(relay))
        pump_stop(&relay->halves[1].pump);
}

static void half_done(struct pump *pump)
{
    struct relay *relay = CONTAINER_OF(pump, struct half, pump)->relay;
    if (--relay->running == 0) {
        loop_drop(pump->loop, &relay->timer);
        open_count--;
        free(relay);
    } else if (pump != &relay->halves[0].pump || relay->kind == RELAY_INWARD) {
        return;
    } else if (client_has_closed(relay)) {
        pump_stop(&relay->halves[1].pump);
    } else {
        struct itimerspec often = {{0, LOOK_NANOSECONDS}, {0, LOOK_NANOSECONDS}};
        relay->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        timerfd_settime(relay->timer.fd, 0, &often, NULL);
        loop_watch(pump->loop, &relay->timer, EPOLLIN);
    }
}

void relay_start(struct loop *loop, int accepted, int onward, enum relay_kind kind)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return;
    relay->kind = kind;
    relay->timer = (struct watch){-1, on_timer};
    for (int i = 0; i < 2; i++) {
        AUTO_CLOSE int from = fcntl(i ? onward : accepted, F_DUPFD_CLOEXEC, 0);
        AUTO_CLOSE int to = fcntl(i ? accepted : onward, F_DUPFD_CLOEXEC, 0);
        struct half *half = &relay->halves[i];
        half->relay = relay;
        if (from < 0 || to < 0 ||
            pump_start(&half->pump, loop, take_fd(&from), take_fd(&to), half_done) < 0)
            break;
        relay->running++;
    }
    open_count += relay->running > 0;
    if (relay->running == 1)
        pump_stop(&relay->halves[0].pump);
    else if (relay->running == 0)
        free(relay);
}

bool relays_are_open(void)
{
    return open_count > 0;
}
