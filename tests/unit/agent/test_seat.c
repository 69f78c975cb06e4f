/* The parts of a terminal that can be left: scant's own keys, and the recent output. */
#include <string.h>

#include "../core/unit.h"
#include "terminal/keys.h"
#include "terminal/screen.h"

static void expect_keys(bool may_leave, const char *typed, const char *wanted,
                        enum keys_order order)
{
    struct keys keys = {may_leave};
    AUTO_BUFFER struct buffer passed = {0};
    enum keys_order given = KEYS_NO_ORDER;
    for (; *typed && !given; typed++)
        given = keys_feed(&keys, typed, 1, &passed);
    assert_int_equal(given, order);
    assert_string_equal(buffer_text(&passed), wanted);
}

static void only_scants_own_keys_are_kept_from_the_command(void **state)
{
    (void)state;
    expect_keys(true, "ad\035d", "ad", KEYS_ORDER_LEAVE);
    expect_keys(true, "\035xd\035\035D", "\035xd\035\035D", KEYS_NO_ORDER);
    expect_keys(true, "a\035\035\035", "a", KEYS_ORDER_KILL);
    expect_keys(false, "\035d\035", "\035d\035", KEYS_NO_ORDER);
    expect_keys(false, "\035\035\035", "\035\035", KEYS_ORDER_KILL);
}

static void a_slow_hand_still_leaves_and_kills(void **state)
{
    (void)state;
    struct keys keys = {true};
    AUTO_BUFFER struct buffer passed = {0};
    keys_feed(&keys, "\035", 1, &passed);
    keys_release(&keys, &passed);
    assert_string_equal(buffer_text(&passed), "\035");
    struct keys other = keys;
    assert_int_equal(keys_feed(&keys, "d", 1, &passed), KEYS_ORDER_LEAVE);
    assert_int_equal(keys_feed(&other, "\035\035", 2, &passed), KEYS_ORDER_KILL);
}

static void recent_output_is_cut_inside_no_sequence_or_character(void **state)
{
    (void)state;
    static const char piece[] = "\033[38;5;196m\xe2\x82\xac";
    for (size_t shift = 0; shift < sizeof piece; shift++) {
        struct screen screen = {0};
        AUTO_BUFFER struct buffer shown = {0}, answers = {0}, replay = {0};
        screen_feed(&screen, 24, "\033[?1049h\033[?25l\033[?25h", 20, &shown, &answers);
        while (shown.size <= 2 * (size_t)SCREEN_RECENT - 100)
            screen_feed(&screen, 24, piece, sizeof piece - 1, &shown, &answers);
        char rest[200 + sizeof piece];
        screen_feed(&screen, 24, memset(rest, '.', sizeof rest), 200 + shift, &shown, &answers);
        screen_replay(&screen, &replay);
        assert_memory_equal(replay.data, "\033[?1049h", 8);
        assert_true(replay.data[8] == '\033' || replay.data[8] == '\xe2');
        assert_in_range(replay.size, SCREEN_RECENT, SCREEN_RECENT + 8192);
        assert_memory_equal(replay.data + 8, shown.data + shown.size - (replay.size - 8),
                            replay.size - 8);
        screen_free(&screen);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_scants_own_keys_are_kept_from_the_command),
        cmocka_unit_test(a_slow_hand_still_leaves_and_kills),
        cmocka_unit_test(recent_output_is_cut_inside_no_sequence_or_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
