#include "supervisor/seat.h"

#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "supervisor/relay.h"
#include "terminal/screen.h"

/* Long enough for a busy program to look at its size before that changes back. */
#define REDRAW_SPAN (500 * MILLISECOND)
#define ANSWERS_MAX 4096 /* that wait for a command which asks and does not read */

struct seat {
    struct run *run;
    struct relay input, output;
    struct screen screen;
    struct guest_window window;
    struct watch timer;
};

static void show(struct relay *output, const char *data, size_t size)
{
    struct seat *seat = CONTAINER_OF(output, struct seat, output);
    AUTO_BUFFER struct buffer answers = {0};
    screen_feed(&seat->screen, seat->window.rows, data, size, &output->pending, &answers);
    if (answers.size > 0 && seat->input.pending.size < ANSWERS_MAX) {
        buffer_add(&seat->input.pending, answers.data, answers.size);
        relay_move(&seat->input);
    }
}

static void tell_size(struct seat *seat, struct guest_window window, uint64_t for_span)
{
    struct itimerspec back = {.it_value = clock_timespec(for_span)};
    timerfd_settime(seat->timer.fd, 0, &back, NULL);
    run_tell_command(seat->run, &seat->run->lead.command, GUEST_RESIZE, &window, sizeof window);
}

static void on_timer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct seat *seat = CONTAINER_OF(watch, struct seat, timer);
    tell_size(seat, seat->window, 0);
}

int seat_open(struct run *run, struct guest_window window, const char *terminal, struct error *err)
{
    struct seat *seat = run->lead.seat = malloc(sizeof *seat);
    if (!seat)
        return fail_memory(err);
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    *seat = (struct seat){.run = run, .window = window, .timer = {timer, on_timer}};
    int streams[3] = {-1, -1, -1};
    uint32_t flags = GUEST_EXEC_TERMINAL | GUEST_EXEC_TERMINAL_STDERR;
    int result = timer < 0 || loop_watch(&run->loop, &seat->timer, EPOLLIN) < 0
                     ? fail_errno(err, "make a timer")
                     : lead_start(run, flags, window, terminal, streams, err);
    close_fd(&streams[2]);
    relay_open(&seat->input, &run->loop, -1, streams[0]);
    relay_open(&seat->output, &run->loop, streams[1], -1);
    seat->input.keeps_sink = seat->output.keeps_source = true;
    seat->output.pass = show;
    relay_move(&seat->output);
    return result;
}

int seat_take(struct seat *seat, int streams[2], struct error *err)
{
    seat_leave(seat);
    AUTO_CLOSE int input = relay_connect(&seat->input, &seat->input.source, err);
    if (input < 0 || (streams[1] = relay_connect(&seat->output, &seat->output.sink, err)) < 0)
        return -1;
    streams[0] = take_fd(&input);
    screen_replay(&seat->screen, &seat->output.pending);
    relay_move(&seat->input);
    relay_move(&seat->output);
    return 0;
}

void seat_leave(struct seat *seat)
{
    relay_move(&seat->input); /* what was typed just before */
    loop_drop(&seat->run->loop, &seat->input.source);
    loop_drop(&seat->run->loop, &seat->output.sink);
    relay_move(&seat->output);
}

/* Many programs ignore a SIGWINCH that finds their size as it was, so the size really changes. */
void seat_resize(struct seat *seat, struct guest_window window, bool redraw)
{
    if (!window.rows || !window.columns)
        return;
    bool pretends =
        redraw && window.rows == seat->window.rows && window.columns == seat->window.columns;
    seat->window = window;
    if (pretends)
        window.rows = (uint16_t)(window.rows > 1 ? window.rows - 1 : 2);
    tell_size(seat, window, pretends ? REDRAW_SPAN : 0);
}

void run_unattended(struct run *run)
{
    while (!run_is_over(run) && !(run->lead.exited && relay_is_done(&run->lead.seat->output)))
        run_step(run, -1);
}

bool seat_move(struct seat *seat)
{
    if (seat)
        relay_move(&seat->output);
    return seat && !relay_is_done(&seat->output);
}

void seat_free(struct seat *seat)
{
    if (!seat)
        return;
    relay_close(&seat->input);
    relay_close(&seat->output);
    loop_drop(&seat->run->loop, &seat->timer);
    screen_free(&seat->screen);
    free(seat);
}
