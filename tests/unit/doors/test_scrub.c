#include "door/credential.h"
#include "door/scrub.h"
#include "unit.h"

#define SECRET "sk-live/0123+\"456789"

static const struct door bearer = {.header = "Authorization", .scheme = "Bearer"};

static void drain(struct scrub *scrub, struct buffer *out)
{
    const char *data;
    size_t size = scrub_peek(scrub, &data);
    buffer_add(out, data, size);
    scrub_take(scrub, size);
}

static void a_secret_is_masked_wherever_the_stream_is_cut(void **state)
{
    (void)state;
    static const char text[] = "sk-sk-live " SECRET SECRET " end sk-live";
    struct credential *credential = credential_make(&bearer, SECRET, NULL);
    for (size_t step = 1; step < sizeof text; step++) {
        struct scrub scrub = {&credential->spellings};
        AUTO_BUFFER struct buffer out = {0};
        for (size_t at = 0; at < sizeof text - 1; at += step) {
            scrub_add(&scrub, text + at, min_u64(step, sizeof text - 1 - at));
            drain(&scrub, &out);
        }
        scrub_end(&scrub);
        drain(&scrub, &out);
        for (size_t copy = 0; copy < 2; copy++)
            memset(out.data + 11 + copy * strlen(SECRET), SCRUB_MASK, SCRUB_EAGER);
        assert_string_equal(out.data,
                            "sk-sk-live **************************************** end sk-live");
        buffer_free(&scrub.bytes);
    }
    credential_release(credential);
}

static void each_spelling_is_found_at_every_place_in_long_data(void **state)
{
    (void)state;
    struct credential *credential = credential_make(&bearer, SECRET "and-some-more", NULL);
    const struct strings *spellings = &credential->spellings;
    for (size_t i = 0; i < spellings->count; i++) {
        char data[5000], wanted[sizeof data];
        size_t length = strlen(spellings->items[i]);
        for (size_t at = 0; at + length <= sizeof data; at++) {
            memset(data, 'x', sizeof data);
            memset(wanted, 'x', sizeof data);
            memcpy(data + at, spellings->items[i], length);
            memset(wanted + at, SCRUB_MASK, length);
            assert_true(scrub_text(spellings, data, sizeof data));
            assert_int_equal(memcmp(data, wanted, sizeof data), 0);
        }
    }
    credential_release(credential);
}

static void only_a_likely_start_of_the_secret_is_held_back(void **state)
{
    (void)state;
    struct credential *credential = credential_make(&bearer, SECRET, NULL);
    struct scrub scrub = {&credential->spellings};
    AUTO_BUFFER struct buffer out = {0};
    scrub_add(&scrub, "a task-", 7);
    drain(&scrub, &out);
    assert_string_equal(out.data, "a task-");
    scrub_add(&scrub, "l", 1);
    drain(&scrub, &out);
    assert_string_equal(out.data, "a task-");
    scrub_add(&scrub, "\n", 1);
    drain(&scrub, &out);
    assert_string_equal(out.data, "a task-l\n");
    buffer_free(&scrub.bytes);
    credential_release(credential);
}

static bool masks(const struct credential *credential, const char *text)
{
    AUTO_FREE char *copy = strdup(text);
    return scrub_text(&credential->spellings, copy, strlen(text));
}

static void common_encodings_are_masked(void **state)
{
    (void)state;
    struct credential *credential = credential_make(&bearer, SECRET, NULL);
    assert_string_equal(credential->header.data, "Authorization: Bearer " SECRET);
    static const char *const echoes[] = {
        "sk-live/0123+\\\"456789",          "sk-live\\/0123+\\\"456789",
        "sk-live%2F0123%2B%22456789",       "sk-live%2f0123%2b%22456789",
        "c2stbGl2ZS8wMTIzKyI0NTY3ODk=",     "eHNrLWxpdmUvMDEyMysiNDU2Nzg5",
        "eHlzay1saXZlLzAxMjMrIjQ1Njc4OQ==",
    };
    for (size_t i = 0; i < ARRAY_SIZE(echoes); i++)
        if (!masks(credential, echoes[i]))
            fail_msg("%s was not masked", echoes[i]);
    credential_release(credential);
}

static void basic_hides_the_password_and_a_renewal_the_one_before(void **state)
{
    (void)state;
    static const struct door basic = {.header = "Authorization", .scheme = "Basic", .user = "me"};
    struct credential *first = credential_make(&basic, "first-word", NULL);
    struct credential *second = credential_make(&basic, "second-word", first);
    struct credential *third = credential_make(&basic, "third-word", second);
    assert_string_equal(first->header.data, "Authorization: Basic bWU6Zmlyc3Qtd29yZA==");
    assert_true(masks(first, "bWU6Zmlyc3Qtd29yZA=="));
    assert_false(masks(first, "me"));
    assert_true(masks(second, "first-word"));
    assert_false(masks(third, "first-word"));
    credential_release(first);
    credential_release(second);
    credential_release(third);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_masked_wherever_the_stream_is_cut),
        cmocka_unit_test(each_spelling_is_found_at_every_place_in_long_data),
        cmocka_unit_test(only_a_likely_start_of_the_secret_is_held_back),
        cmocka_unit_test(common_encodings_are_masked),
        cmocka_unit_test(basic_hides_the_password_and_a_renewal_the_one_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
