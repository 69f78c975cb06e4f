/* The table of triggers, against the drill's scenarios and the manual's list. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "drill/scenarios.h"
#include "unit.h"

static void each_trip_is_drilled(void **state)
{
    (void)state;
    for (enum trigger trigger = TRIGGER_FAILURE + 1; trigger < TRIGGER_COUNT; trigger++) {
        bool is_drilled = false;
        for (size_t i = 0; i < scenario_count; i++)
            is_drilled |= scenarios[i].trigger == trigger;
        assert_string_equal(is_drilled ? "" : trigger_info(trigger)->reason, "");
        assert_int_equal(trigger_named(trigger_info(trigger)->reason), trigger);
    }
}

static void the_manual_lists_the_trips(void **state)
{
    (void)state;
    struct error err;
    AUTO_BUFFER struct buffer page = {0};
    assert_int_equal(file_read(AT_FDCWD, MANUAL, 1 << 20, &page, &err), 0);
    bool listed[TRIGGER_COUNT] = {false};
    for (const char *row = strstr(page.data, "\n| `"); row[1] == '|'; row = strchr(row + 1, '\n')) {
        char reason[32];
        int used;
        for (const char *at = row + 2; sscanf(at, " `%31[^`]`%n", reason, &used) == 1;
             at += used + 1) {
            assert_true(trigger_is_trip(trigger_named(reason)));
            listed[trigger_named(reason)] = true;
            if (at[used] != ',')
                break;
        }
    }
    for (enum trigger trigger = TRIGGER_FAILURE + 1; trigger < TRIGGER_COUNT; trigger++)
        assert_string_equal(listed[trigger] ? "" : trigger_info(trigger)->reason, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_trip_is_drilled),
        cmocka_unit_test(the_manual_lists_the_trips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
