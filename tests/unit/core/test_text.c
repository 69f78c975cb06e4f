/* Sizes, durations, and text that is made safe to show. */
#include "unit.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/console.h"

TEST(sizes_need_a_unit_and_read_as_people_write_them)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"512M", 512 * MIB}, {"2g", 2 * GIB}, {"1.5GiB", 1536 * MIB},
                {"64 MB", 64 * MIB}, {"100B", 100},   {"1T", 1024 * GIB}};
    static const char *const bad[] = {"",     "512", "M",   "-1G",  "1,5G",
                                      "1e3M", "1GG", "1G ", "0x1G", "99999999999T"};
    struct error err;
    uint64_t bytes;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(text_parse_size(good[i].text, &bytes, &err), 0);
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(text_parse_size(bad[i], &bytes, &err), -1);
    assert_string_equal(text_size(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(text_size(0).text, "0 B");
}

TEST(durations_add_up_their_parts)
{
    static const struct {
        const char *text;
        uint64_t milliseconds;
    } good[] = {
        {"90", 90000}, {"250ms", 250}, {"1h30m", 5400000}, {"0.5s", 500}, {"2d", 172800000}};
    static const char *const bad[] = {"", "s", "-5s", "1h30", "5 fortnights", "1.s", "9999999999d"};
    struct error err;
    uint64_t span;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(text_parse_duration(good[i].text, &span, &err), 0);
        assert_int_equal(span, good[i].milliseconds * MILLISECOND);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(text_parse_duration(bad[i], &span, &err), -1);
}

/* An escape, an 8-bit control, a direction override, an overlong slash, and a character cut short.
 */
static const char hostile[] = "é\033[2J\xc2\x9b\xe2\x80\xae\xc0\xaf\n\xe2\x82";

TEST(escaped_text_cannot_act_on_a_terminal)
{
    AUTO_BUFFER struct buffer out = {0};
    text_escape(&out, hostile, strlen(hostile));
    assert_string_equal(out.data, "é\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\\xc0\\xaf\\x0a\\xe2\\x82");
}

TEST(nor_can_json)
{
    AUTO_BUFFER struct buffer out = {0};
    AUTO_JSON cJSON *json = json_bytes(hostile, strlen(hostile));
    json_format(&out, json);
    assert_string_equal(out.data, "\"é\\u001b[2J\\u009b\\u202e\\\\xc0\\\\xaf\\n\\\\xe2\\\\x82\"");
}

TEST(the_console_keeps_the_first_cause_however_much_follows)
{
    static const char panic[] = "[    1.5] Kernel panic - not syncing: first\r\n";
    static const char later[] = "[    1.6] Kernel panic - not syncing: second\r\n";
    struct console console = {0};
    for (size_t i = 0; i < strlen(panic); i++)
        console_feed(&console, panic + i, 1);
    console_feed(&console, later, strlen(later));
    for (int i = 0; i < 10 * CONSOLE_LINE_MAX; i++)
        console_feed(&console, "x", 1);
    console_feed(&console, "\n", 1);
    assert_string_equal(console.cause, "its kernel panicked: first");
    assert_int_equal(strlen(console_last(&console)), CONSOLE_LINE_MAX - 1);
}

TEST(an_error_about_a_long_path_keeps_its_cause_and_whole_characters)
{
    char path[4096] = "";
    for (size_t at = 0; at + 3 < sizeof path; at += 3)
        memcpy(path + at, "\u65e5", 4);
    struct error err;
    errno = ENOSPC;
    error_set_errno(&err, "write %s", path);
    error_append(&err, "Make room");
    assert_true(text_starts_with(err.text, "write \u65e5"));
    assert_non_null(strstr(err.text, "\u65e5...\u65e5"));
    assert_non_null(strstr(err.text, "\u65e5: No space left on device. Make room"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_need_a_unit_and_read_as_people_write_them),
        cmocka_unit_test(durations_add_up_their_parts),
        cmocka_unit_test(escaped_text_cannot_act_on_a_terminal),
        cmocka_unit_test(nor_can_json),
        cmocka_unit_test(an_error_about_a_long_path_keeps_its_cause_and_whole_characters),
        cmocka_unit_test(the_console_keeps_the_first_cause_however_much_follows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
