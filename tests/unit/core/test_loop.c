/* An eager loop polls only while that pays. */
#include "unit.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/loop.h"

static struct loop loop;
static struct watch bell;

static void answer(struct watch *watch, __attribute__((unused)) uint32_t events)
{
    eventfd_t count;
    assert_int_equal(eventfd_read(watch->fd, &count), 0);
}

static bool main_thread_sleeps(void)
{
    char line[256] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    bool sleeps = file && fgets(line, sizeof line, file) && strstr(line, ") S ");
    if (file)
        (void)fclose(file);
    return sleeps;
}

static void *ring_for_a_sleeper(__attribute__((unused)) void *unused)
{
    while (!main_thread_sleeps())
        usleep(100);
    eventfd_write(bell.fd, 1);
    return NULL;
}

/* Never returns if the loop polls for ever. */
static void step_to_a_late_event(void)
{
    pthread_t ringer;
    assert_int_equal(pthread_create(&ringer, NULL, ring_for_a_sleeper, NULL), 0);
    assert_int_equal(loop_step(&loop, -1), 1);
    assert_int_equal(pthread_join(ringer, NULL), 0);
}

TEST(an_eager_loop_gives_up_polling_for_sparse_events_and_takes_it_up_again)
{
    struct error err;
    assert_int_equal(loop_open(&loop, &err), 0);
    loop.eager = true;
    bell = (struct watch){.fd = eventfd(0, EFD_CLOEXEC), .ready = answer};
    assert_int_equal(loop_watch(&loop, &bell, EPOLLIN), 0);

    int polls = 0;
    for (int i = 0; i < 100; i++) {
        polls += loop.rest == 0;
        step_to_a_late_event();
    }
    assert_in_range(polls, 1, 20);

    for (int i = 0; i < 1000; i++) {
        assert_int_equal(eventfd_write(bell.fd, 1), 0);
        assert_int_equal(loop_step(&loop, -1), 1);
    }
    assert_int_equal(loop.rest + loop.next_rest, 0);
    loop_drop(&loop, &bell);
    loop_close(&loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_eager_loop_gives_up_polling_for_sparse_events_and_takes_it_up_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
