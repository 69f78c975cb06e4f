/* The table of triggers, against the drill's scenarios and the manual's list. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "drill/scenarios.h"
#include "unit.h"

static void each_trip_is_drilled_or_has_an_excuse(void **state)
{
    (void)state;
    for (enum trigger trigger = TRIGGER_FAILURE + 1; trigger < TRIGGER_COUNT; trigger++) {
        bool is_drilled = false;
        for (size_t i = 0; i < scenario_count; i++)
            is_drilled |= scenarios[i].trigger == trigger;
        assert_string_equal(
            is_drilled == !scenario_excuse(trigger) ? "" : trigger_info(trigger)->reason, "");
        assert_int_equal(trigger_named(trigger_info(trigger)->reason), trigger);
    }
}

static void the_manual_lists_the_trips_and_which_are_not_drilled(void **state)
{
    (void)state;
    struct error err;
    AUTO_BUFFER struct buffer page = {0};
    assert_int_equal(file_read(AT_FDCWD, MANUAL, 1 << 20, &page, &err), 0);
    const char *excused = strstr(page.data, "The drill does not pull");
    assert_non_null(excused);
    size_t excused_size = (size_t)(strstr(excused, "\n\n") - excused);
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
    for (enum trigger trigger = TRIGGER_FAILURE + 1; trigger < TRIGGER_COUNT; trigger++) {
        char name[32];
        snprintf(name, sizeof name, "`%s`", trigger_info(trigger)->reason);
        bool is_excused = memmem(excused, excused_size, name, strlen(name));
        assert_string_equal(listed[trigger] && is_excused == !!scenario_excuse(trigger) ? "" : name,
                            "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_trip_is_drilled_or_has_an_excuse),
        cmocka_unit_test(the_manual_lists_the_trips_and_which_are_not_drilled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
