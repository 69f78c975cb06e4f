/* Sets the guest's clock again when the host's has jumped. It stands still while the host sleeps.
 */
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "supervisor/state.h"

/* The timer is never due. The kernel cancels it when the clock is set, and on waking. */
static int arm(int timer)
{
    struct itimerspec never = {.it_value.tv_sec = INT64_MAX / SECOND - 1};
    return timerfd_settime(timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

static void on_jump(struct watch *watch, uint32_t events)
{
    (void)events;
    struct run *run = CONTAINER_OF(watch, struct run, wall_clock);
    arm(watch->fd); /* it reports the jump as ECANCELED, and is armed all the same */
    uint64_t now = clock_read(CLOCK_REALTIME);
    if (!run->channel.connected)
        return;
    channel_send(&run->channel, GUEST_CLOCK, 0, &now, sizeof now);
    channel_flush(&run->channel);
}

int wall_clock_watch(struct run *run, struct error *err)
{
    run->wall_clock =
        (struct watch){timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK), on_jump};
    if (run->wall_clock.fd < 0 || arm(run->wall_clock.fd) < 0 ||
        loop_watch(&run->loop, &run->wall_clock, EPOLLIN) < 0)
        return fail_errno(err, "watch the host's clock");
    return 0;
}
