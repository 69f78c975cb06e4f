/* The supervisor's reading of events, as a hostile init could send them. */
#include <string.h>
#include <sys/mman.h>

#include "../core/unit.h"
#include "base/memory.h"
#include "guest_watch.h"
#include "supervisor/state.h"

static struct plan plan;
static struct run run;

static int open_run(void **state)
{
    (void)state;
    struct error err;
    plan = (struct plan){.watch = true};
    run = (struct run){&plan, .log = {memfd_create("log", 0), .limit = UINT64_MAX}};
    run_lend(&run);
    run.watching.host = &run.host;
    run.watching.index = decoy_index_make(&run.watching.decoys);
    return switch_open(&run.kill_switch, -1, &err);
}

static int close_run(void **state)
{
    (void)state;
    free(run.watching.index);
    log_close(&run.log);
    switch_close(&run.kill_switch);
    return 0;
}

/* The body is just as large as it says, so that a sanitizer sees any read beyond it. */
static bool hear(struct guest_event event, const char *texts, size_t size)
{
    AUTO_FREE char *body = malloc(sizeof event + size);
    assert_non_null(body);
    memcpy(mempcpy(body, &event, sizeof event), texts, size);
    return watching_hear(&run.watching, body, sizeof event + size);
}

#define HEAR(kind, program, number, texts)                                                         \
    hear((struct guest_event){GUEST_EVENT_##kind, 0, program, number, sizeof(texts)}, texts,       \
         sizeof(texts))

static void events_that_cannot_be_are_refused_and_not_logged(void **state)
{
    (void)state;
    assert_true(HEAR(PROGRAM, 1, 0, "/bin/sh\0/\0sh"));
    assert_false(HEAR(PROGRAM, 1, 0, "/bin/sh\0/"));
    assert_false(HEAR(PROGRAM, 3, 1, "/bin/sh\0/"));
    assert_false(HEAR(PROGRAM, 2, 2, "/bin/sh\0/"));
    assert_false(HEAR(PROGRAM, 2, 1, "/bin/sh"));
    assert_false(HEAR(WRITE, 2, 0, "file"));
    assert_false(HEAR(DECOY, 1, DECOY_COUNT, ""));
    assert_false(HEAR(KINDS, 1, 0, ""));
    assert_false(hear((struct guest_event){0}, "", 0));
    assert_false(hear((struct guest_event){GUEST_EVENT_WRITE, .size = 4}, "file", 4));
    assert_false(hear((struct guest_event){GUEST_EVENT_WRITE, .size = 6}, "file", 5));
    assert_false(watching_hear(&run.watching, "short", 5));
    plan.watch = false;
    assert_false(HEAR(WRITE, 1, 0, "file"));
    assert_int_equal(run.log.lines, 1);
}

static void a_tripwire_spares_only_the_decoys_own_program(void **state)
{
    (void)state;
    uint32_t own = decoys_read_by("/usr/bin/npm", ""), npmrc = (uint32_t)decoy_take_first(&own);
    plan.tripwire = true;
    assert_true(HEAR(PROGRAM, 1, 0, "/usr/bin/node\0/\0node\0/usr/bin/npm"));
    assert_true(HEAR(PROGRAM, 2, 1, "/usr/bin/node\0/\0node\0script.js"));
    assert_true(HEAR(DECOY, 1, npmrc, ""));
    assert_false(run_is_over(&run));
    assert_true(HEAR(DECOY, 2, npmrc, ""));
    assert_int_equal(switch_trigger(&run.kill_switch), TRIGGER_TRIPWIRE);
}

static void random_bodies_are_read_within_their_bounds(void **state)
{
    (void)state;
    size_t accepted = 0;
    unsigned seed = 1;
    for (int turn = 0; turn < 20000; turn++) {
        char texts[24];
        size_t size = (size_t)rand_r(&seed) % sizeof texts;
        for (size_t i = 0; i < size; i++)
            texts[i] = (char)(rand_r(&seed) % 2 ? rand_r(&seed) : 0);
        struct guest_event event = {rand_r(&seed) % (GUEST_EVENT_KINDS + 1), rand_r(&seed),
                                    run.watching.programs + rand_r(&seed) % 2, rand_r(&seed) % 16,
                                    size + rand_r(&seed) % 3 - 1};
        accepted += hear(event, texts, size);
    }
    assert_in_range(accepted, 1000, run.log.lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(events_that_cannot_be_are_refused_and_not_logged, open_run,
                                        close_run),
        cmocka_unit_test_setup_teardown(a_tripwire_spares_only_the_decoys_own_program, open_run,
                                        close_run),
        cmocka_unit_test_setup_teardown(random_bodies_are_read_within_their_bounds, open_run,
                                        close_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
