/* The terminal filter: what passes, what does not, and that no way of cutting the input matters. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>

#undef fail /* cmocka has one too */
#include "base/memory.h"
#include "terminal/filter.h"

#define BAD "\xef\xbf\xbd"

static void expect(const char *input, const char *wanted, const char *answer)
{
    size_t size = strlen(input);
    for (size_t step = 1; step <= size; step = step < 8 ? step + 1 : step * 8) {
        struct filter filter = {.rows = 24};
        AUTO_BUFFER struct buffer shown = {0}, answers = {0};
        for (size_t at = 0; at < size; at += step)
            filter_feed(&filter, input + at, min_u64(step, size - at), &shown, &answers);
        assert_string_equal(buffer_text(&shown), wanted);
        assert_string_equal(buffer_text(&answers), answer);
    }
}

static void text_colours_and_movement_pass(void **state)
{
    (void)state;
    static const char *const inputs[] = {
        "plain\t\r\n\b\a é € 😀",         "\033[1;38;2;1;2;3m\033[4:3m\033[m",
        "\033[2J\033[5;7H\033[K\033[3A", "\033[?1049h\033[?2004h\033[?25l",
        "\0337\033[2;9r\033M\0338",      "\033(0qq\033(B\033[5 q",
    };
    for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
        expect(inputs[i], inputs[i], "");
}

static void what_acts_on_the_host_is_dropped(void **state)
{
    (void)state;
    static const char *const inputs[] = {
        "\033]52;c;eA==\a",                  /* the clipboard */
        "\033]52;c;?\033\\",                 /* and reading it */
        "\033]1337;File=name=eA==:eA==\a",   /* iTerm2's file transfer */
        "\033]5113;ac=send\033\\",           /* kitty's */
        "\033]2;title\a\033[21t",            /* a title, typed back */
        "\033ktitle\033\\",                  /* screen's form */
        "\033]8;;file:///x\033\\",           /* a link */
        "\033P$q\"p\033\\\033P+q544e\033\\", /* settings, typed back */
        "\033_Gt=f;eA==\033\\",              /* graphics read from a host file */
        "\033[>c\033[>q\033[5n\033[?6n\033[?1$p\033[?u\033[x\033Z\005", /* other queries */
        "\033[5i\033[8;1;1t\033[?3h\033c",      /* printing, resizing, resetting */
        "\033[>1u\033[>4;2m\033[?9001h\033[2h", /* would disguise or lock out the kill keys */
        "\030\016\177",                         /* ZMODEM starts with the first */
    };
    for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
        char framed[128];
        snprintf(framed, sizeof framed, "a%sb", inputs[i]);
        expect(framed, "ab", "");
    }
}

static void disguises_do_not_help(void **state)
{
    (void)state;
    expect("\x9d"
           "52;x\a",
           BAD "52;x\a", "");
    expect("\xc2\x9b"
           "21t",
           BAD "21t", "");
    expect("\xc0\x9b]52", BAD "]52", "");
    expect("\033\033]0;x\a]52;x", "]52;x", "");
    expect("\033[2\n1t", "\n1t", "");
    expect("\033[?25;3;1049h", "\033[?25h\033[?1049h", "");
    expect("\033Ptmux;\033\033]52;c;eA==\a\033\\", "", "");
}

static void two_queries_are_answered_without_the_terminal(void **state)
{
    (void)state;
    expect("\033[6n\033[c", "", "\033[24;1R\033[?62;22c");
}

static void limits_hold_at_their_value_and_one_past_it(void **state)
{
    (void)state;
    for (int extra = 0; extra < 2; extra++) {
        AUTO_BUFFER struct buffer control = {0}, string = {0};
        buffer_printf(&control, "\033[%0*dm", FILTER_SEQUENCE_MAX + extra, 0);
        expect(control.data, extra ? "" : control.data, "");
        buffer_printf(&string, "\033]%0*d\ab", (int)FILTER_STRING_MAX + extra, 0);
        expect(string.data, extra ? "\ab" : "b", "");
    }
}

static void only_modes_left_changed_are_restored(void **state)
{
    (void)state;
    static const char input[] = "\033[?1049;1000;2004h\033[?25l\033[?1000l";
    struct filter filter = {0};
    AUTO_BUFFER struct buffer shown = {0}, restoring = {0};
    filter_feed(&filter, input, sizeof input - 1, &shown, &shown);
    filter_restore(&filter, &restoring);
    assert_string_equal(buffer_text(&restoring), "\033[?25h\033[?1049l\033[?2004l");
}

static void noise_never_comes_out_as_another_sequence(void **state)
{
    (void)state;
    static const char alphabet[] = "\033\033\033[[]P_?>;1256 (\\\a\nmhtncqi\x9b\xc2\x18";
    regex_t harmless;
    assert_int_equal(
        regcomp(&harmless, "^([ -~\a\n]|" BAD "|\033\\[[0-9;]*([mP]| q)|\033\\[\\?[0-9]+h|\033>)*$",
                REG_EXTENDED | REG_NOSUB),
        0);
    unsigned seed = 1;
    for (int round = 0; round < 50000; round++) {
        char input[12];
        struct filter filter = {0};
        AUTO_BUFFER struct buffer shown = {0}, answers = {0};
        for (size_t i = 0; i < sizeof input; i++)
            input[i] = alphabet[(size_t)rand_r(&seed) % (sizeof alphabet - 1)];
        filter_feed(&filter, input, sizeof input, &shown, &answers);
        assert_int_equal(regexec(&harmless, buffer_text(&shown), 0, NULL, 0), 0);
    }
    regfree(&harmless);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_colours_and_movement_pass),
        cmocka_unit_test(what_acts_on_the_host_is_dropped),
        cmocka_unit_test(disguises_do_not_help),
        cmocka_unit_test(two_queries_are_answered_without_the_terminal),
        cmocka_unit_test(limits_hold_at_their_value_and_one_past_it),
        cmocka_unit_test(only_modes_left_changed_are_restored),
        cmocka_unit_test(noise_never_comes_out_as_another_sequence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
