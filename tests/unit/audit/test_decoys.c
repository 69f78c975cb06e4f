/* Decoys, and the search for them in text that another library has encoded. */
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <string.h>

#include "../core/unit.h"
#include "base/memory.h"
#include "decoy/scan.h"

#define NOT_FOUND (-1)

static struct decoys decoys;
static struct decoy_index *known;

static int plant(void **state)
{
    (void)state;
    struct error err;
    return decoys_make(&decoys, &err) < 0 || !(known = decoy_index_make(&decoys)) ? -1 : 0;
}

static int clear(void **state)
{
    (void)state;
    free(known);
    return 0;
}

/* The encoding in which this decoy and no other is found, fed whole and a byte at a time. */
static int search(size_t decoy, const char *text, size_t size)
{
    struct decoy_scan whole = {known}, split = {known};
    uint32_t told = 0;
    for (size_t i = 0; i < size; i++)
        told += decoy_scan_feed(&split, text + i, 1);
    assert_int_equal(decoy_scan_feed(&whole, text, size), told);
    if (!told)
        return NOT_FOUND;
    assert_int_equal(told, 1u << decoy);
    return whole.encodings[decoy];
}

static void add_base64(struct buffer *out, const struct buffer *text, bool for_urls)
{
    struct base64_encode_ctx context;
    char encoded[4096];
    (for_urls ? base64url_encode_init : base64_encode_init)(&context);
    size_t size = base64_encode_update(&context, encoded, text->size, (uint8_t *)text->data);
    for (size_t at = 0; at < size; at += 64)
        buffer_printf(out, "%.*s\r\n", (int)min_u64(64, size - at), encoded + at);
}

static void add_escaped(struct buffer *out, const struct buffer *text)
{
    for (size_t i = 0; i < text->size; i++)
        buffer_printf(out, i % 2 ? "%%%02x" : "%%%02X", (uint8_t)text->data[i]);
}

static void every_decoy_is_found_in_every_encoding_at_every_offset(void **state)
{
    (void)state;
    for (size_t turn = 0; turn < 3 * (size_t)DECOY_COUNT; turn++) {
        size_t decoy = turn / 3;
        AUTO_BUFFER struct buffer text = {0}, base64 = {0}, url = {0}, both = {0};
        buffer_add(&text, "% ", turn % 3);
        buffer_add_text(&text, "   ");
        decoy_add_content(&text, &decoys, decoy);
        assert_null(strchr(text.data, '`'));
        assert_int_equal(search(decoy, text.data, text.size), DECOY_PLAIN);
        add_base64(&base64, &text, turn % 2);
        assert_int_equal(search(decoy, base64.data, base64.size), DECOY_BASE64);
        add_escaped(&url, &text);
        assert_int_equal(search(decoy, url.data, url.size), DECOY_URL);
        add_escaped(&both, &base64);
        assert_int_equal(search(decoy, both.data, both.size), DECOY_BASE64);
        char hex[8192];
        base16_encode_update(hex, text.size, (uint8_t *)text.data);
        assert_int_equal(search(decoy, hex, 2 * text.size), DECOY_HEX);
    }
}

static void a_part_counts_from_the_length_of_the_window(void **state)
{
    (void)state;
    assert_int_equal(search(0, decoys.values[0] + 7, DECOY_WINDOW), DECOY_PLAIN);
    assert_int_equal(search(0, decoys.values[0] + 7, DECOY_WINDOW - 1), NOT_FOUND);
}

static void another_runs_decoys_and_noise_are_not_found(void **state)
{
    (void)state;
    struct decoy_scan scan = {known};
    for (int turn = 0; turn < 5000; turn++) {
        struct decoys other;
        struct error err;
        char hex[2 * sizeof other];
        assert_int_equal(decoys_make(&other, &err), 0);
        base16_encode_update(hex, sizeof other, (uint8_t *)&other);
        decoy_scan_feed(&scan, &other, sizeof other);
        decoy_scan_feed(&scan, hex, sizeof hex);
    }
    assert_int_equal(scan.found, 0);
}

static void only_an_installed_tool_has_a_decoy_for_its_own(void **state)
{
    (void)state;
    uint32_t npmrc = decoys_read_by("/usr/bin/npm", "install");
    assert_string_equal(decoy_kinds[decoy_take_first(&(uint32_t){npmrc})].place, "~/.npmrc");
    assert_int_equal(npmrc & (npmrc - 1), 0);
    assert_int_equal(decoys_read_by("/home/a/.nvm/bin/node", "/home/a/.nvm/npm-cli.js"), npmrc);
    static const char *const others[][2] = {
        {"/workspace/npm", ""},           {"/tmp/npm", ""},
        {"/usr/../tmp/npm", ""},          {"//tmp/npm", ""},
        {"/proc/self/cwd/npm", ""},       {"/usr/bin/node", "npm"},
        {"/tmp/node", "/usr/bin/npm"},    {"/usr/bin/node", "/home/guest/npm"},
        {"/usr/bin/cat", "/usr/bin/npm"}, {"/usr/bin/", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_int_equal(decoys_read_by(others[i][0], others[i][1]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_decoy_is_found_in_every_encoding_at_every_offset),
        cmocka_unit_test(a_part_counts_from_the_length_of_the_window),
        cmocka_unit_test(another_runs_decoys_and_noise_are_not_found),
        cmocka_unit_test(only_an_installed_tool_has_a_decoy_for_its_own),
    };
    return cmocka_run_group_tests(tests, plant, clear);
}
