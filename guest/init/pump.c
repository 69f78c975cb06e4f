#include "pump.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

#define PUMP_SIZE 65536
#define TURNS_MAX 16 /* before other pumps get theirs */
/* More than a pipe holds. A writer that lives on cannot hold the pump up. */
#define DRAIN_MAX (2u << 20)

bool pump_is_running(const struct pump *pump)
{
    return pump->data != NULL;
}

static void release(struct pump *pump)
{
    loop_drop(pump->loop, &pump->from);
    loop_drop(pump->loop, &pump->to);
    free(take_pointer(&pump->data));
}

void pump_stop(struct pump *pump)
{
    if (!pump_is_running(pump))
        return;
    shutdown(pump->to.fd, SHUT_WR);
    shutdown(pump->from.fd, SHUT_RD);
    release(pump);
    pump->done(pump);
}

static bool await(struct pump *pump, bool room)
{
    return loop_watch(pump->loop, &pump->from, room ? 0 : EPOLLIN) == 0 &&
           loop_watch(pump->loop, &pump->to, room ? EPOLLOUT : 0) == 0;
}

/* Returns whether there is more to come. */
static bool move_data(struct pump *pump)
{
    for (int turn = 0; turn < TURNS_MAX || pump->draining; turn++) {
        if (pump->start == pump->end) {
            if (pump->draining && pump->drain_left == 0)
                return false;
            ssize_t got = read(pump->from.fd, pump->data, PUMP_SIZE);
            if (got <= 0)
                return got < 0 && errno == EAGAIN && !pump->draining && await(pump, false);
            pump->start = 0;
            pump->end = (size_t)got;
            pump->drain_left -= min_u64(pump->drain_left, pump->end);
        }
        ssize_t put = write(pump->to.fd, pump->data + pump->start, pump->end - pump->start);
        if (put < 0)
            return errno == EAGAIN && await(pump, true);
        pump->start += (size_t)put;
    }
    return await(pump, pump->start < pump->end);
}

static void advance(struct pump *pump)
{
    if (!move_data(pump))
        pump_stop(pump);
}

static void on_readable(struct watch *watch, uint32_t events)
{
    (void)events;
    advance(CONTAINER_OF(watch, struct pump, from));
}

static void on_writable(struct watch *watch, uint32_t events)
{
    struct pump *pump = CONTAINER_OF(watch, struct pump, to);
    /* A terminal that has hung up is always ready, and never takes the data. */
    if ((events & EPOLLHUP) && !(events & EPOLLOUT))
        pump_stop(pump);
    else
        advance(pump);
}

int pump_start(struct pump *pump, struct loop *loop, int from, int to,
               void (*done)(struct pump *pump))
{
    *pump = (struct pump){.loop = loop,
                          .from = {from, on_readable},
                          .to = {to, on_writable},
                          .done = done,
                          .data = malloc(PUMP_SIZE)};
    if (pump->data && set_nonblocking(from) == 0 && set_nonblocking(to) == 0 && await(pump, false))
        return 0;
    release(pump);
    return -1;
}

void pump_drain(struct pump *pump)
{
    if (!pump_is_running(pump) || pump->draining)
        return;
    pump->draining = true;
    pump->drain_left = DRAIN_MAX;
    advance(pump);
}
