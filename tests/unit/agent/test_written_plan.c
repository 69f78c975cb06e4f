/* A plan's written form: it loads as the same plan, holds no secret, and is refused if it is
 * damaged. */
#include <string.h>

#include "../core/unit.h"
#include "plan/plan.h"

static const struct plan *resolve(void)
{
    struct error err;
    const char *const needs[] = {
        "no-workspace",
        "",
        "env",
        "TOKEN=hush-variable",
        "timeout",
        "1500ms",
        "door",
        "POST https://a.test/v1,secret-command=echo hush-command,header=x-key,requests=3",
        "door",
        "tcp://b.test:22,to=127.0.0.1:9",
        NULL};
    struct plan_sources sources = {.defaults = needs,
                                   .command = (char *[]){"sh", "", "a=b\n", NULL}};
    const struct plan *plan = plan_resolve(&sources, &err);
    assert_string_equal(plan ? "" : err.text, "");
    return plan;
}

static void assert_same(const struct strings *one, const struct strings *other)
{
    assert_int_equal(one->count, other->count);
    for (size_t i = 0; i < one->count; i++)
        assert_string_equal(one->items[i], other->items[i]);
}

static void it_loads_as_it_was_and_keeps_its_secrets_apart(void **state)
{
    (void)state;
    struct error err;
    AUTO_STRINGS struct strings words = {0}, secrets = {0}, again = {0}, secrets_again = {0};
    AUTO_PLAN const struct plan *plan = resolve();
    assert_int_equal(plan_write(plan, &words, &secrets, &err), 0);
    for (size_t i = 0; i < words.count; i++)
        assert_null(strstr(words.items[i], "hush"));
    AUTO_PLAN const struct plan *loaded = plan_load(&words, &secrets, &err);
    assert_non_null(loaded);
    assert_same(&loaded->command, &plan->command);
    assert_string_equal(loaded->environment.items[0], "TOKEN=hush-variable");
    AUTO_JSON cJSON *before = plan_describe(plan), *after = plan_describe(loaded);
    assert_true(cJSON_Compare(before, after, true));
    assert_int_equal(plan_write(loaded, &again, &secrets_again, &err), 0);
    assert_same(&words, &again);
    assert_same(&secrets, &secrets_again);
}

static void one_that_is_cut_short_or_lacks_its_secrets_is_refused(void **state)
{
    (void)state;
    struct error err;
    AUTO_STRINGS struct strings words = {0}, secrets = {0};
    AUTO_PLAN const struct plan *plan = resolve();
    assert_int_equal(plan_write(plan, &words, &secrets, &err), 0);
    assert_null(plan_load(&words, &(struct strings){0}, &err));
    for (struct strings part = words; part.count-- > 0;)
        assert_null(plan_load(&part, &secrets, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_loads_as_it_was_and_keeps_its_secrets_apart),
        cmocka_unit_test(one_that_is_cut_short_or_lacks_its_secrets_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
