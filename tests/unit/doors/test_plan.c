/* Hosts, addresses, paths and specs. Addresses are only classified here; nothing is dialled. */
#include <stdio.h>

#include "base/text.h"
#include "plan/door_secret.h"
#include "unit.h"

static void hosts_are_read_one_way(void **state)
{
    (void)state;
    struct door_endpoint at;
    struct error err;
    assert_int_equal(door_endpoint_parse(&at, "API.Example.COM.:8443", 21, 443, &err), 0);
    assert_string_equal(at.host, "api.example.com");
    assert_int_equal(at.port, 8443);
    assert_int_equal(door_endpoint_parse(&at, "[::1]", 5, 443, &err), 0);
    assert_string_equal(at.host, "::1");
    assert_int_equal(door_endpoint_parse(&at, "a.test\0.b.test", 14, 443, &err), -1);
    static const char *const bad[] = {"",
                                      ".",
                                      "a..test",
                                      "a.test..",
                                      "a.test:",
                                      "a.test:0",
                                      "a.test:65536",
                                      "u@a.test",
                                      "a b.test",
                                      "a.test/x",
                                      "0x7f.1",
                                      "2130706433",
                                      "127.1",
                                      "a.*.test",
                                      "*",
                                      "*a.test",
                                      "::1",
                                      "[a.test]",
                                      "a%2etest",
                                      "\xc3\xa9.test",
                                      "a.test:+1"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        if (door_endpoint_parse(&at, bad[i], strlen(bad[i]), 443, &err) == 0)
            fail_msg("'%s' was read as a host", bad[i]);
}

static void host_names_have_their_limits(void **state)
{
    (void)state;
    char name[300];
    struct door_endpoint at;
    struct error err;
    memset(name, 'a', sizeof name);
    assert_int_equal(door_endpoint_parse(&at, name, 63, 1, &err), 0);
    assert_int_equal(door_endpoint_parse(&at, name, 64, 1, &err), -1);
    for (size_t i = 50; i < 250; i += 50)
        name[i] = '.';
    assert_int_equal(door_endpoint_parse(&at, name, 253, 1, &err), 0);
    assert_int_equal(door_endpoint_parse(&at, name, 254, 1, &err), -1);
    assert_int_equal(door_endpoint_parse(&at, name, sizeof name, 1, &err), -1);
}

static void wildcards_match_whole_labels(void **state)
{
    (void)state;
    assert_true(door_host_covers("*.example.com", "a.example.com"));
    assert_true(door_host_covers("*.example.com", "a.b.example.com"));
    assert_true(door_host_covers("*.example.com", "*.b.example.com"));
    assert_false(door_host_covers("*.example.com", "example.com"));
    assert_false(door_host_covers("*.example.com", "badexample.com"));
    assert_false(door_host_covers("*.example.com", "a.example.com.test"));
    assert_false(door_host_covers("example.com", "a.example.com"));
    assert_true(door_host_listed("x.test, .Example.com", "a.example.com"));
    assert_true(door_host_listed("*", "a.example.com"));
    assert_false(door_host_listed("ample.com,,.", "example.com"));
}

static void addresses_are_classified(void **state)
{
    (void)state;
    static const char *const samples[][16] = {
        [DOOR_ADDRESS_NONE] = {"example.com"},
        [DOOR_ADDRESS_PUBLIC] = {"9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0",
                                 "100.128.0.0", "203.0.113.7", "223.255.255.255", "2001:db8::1",
                                 "::ffff:203.0.113.7", "64:ff9b::203.0.113.7"},
        [DOOR_ADDRESS_PRIVATE] = {"10.0.0.0", "172.16.0.0", "172.31.255.255", "192.168.1.1",
                                  "100.64.0.1", "198.19.0.1", "fd12::1", "::ffff:10.0.0.1",
                                  "64:ff9b::10.0.0.1"},
        [DOOR_ADDRESS_LOOPBACK] = {"127.0.0.1", "127.255.0.9", "::1", "::ffff:127.0.0.1"},
        [DOOR_ADDRESS_SPECIAL] = {"0.0.0.0", "169.254.169.254", "100.100.100.200", "224.0.0.1",
                                  "255.255.255.255", "::", "fe80::1", "ff02::1", "fd00:ec2::254",
                                  "::ffff:169.254.0.1", "2002:7f00:1::", "::127.0.0.1",
                                  "64:ff9b::127.0.0.1"},
    };
    for (size_t kind = 0; kind < ARRAY_SIZE(samples); kind++)
        for (const char *const *text = samples[kind]; *text; text++)
            if (door_address_of_text(*text) != kind)
                fail_msg("%s is of kind %d", *text, door_address_of_text(*text));
}

static void paths_get_one_normal_form(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"/", "/"},
        {"/a/./b/../c", "/a/c"},
        {"/v1/%2e%2E/admin", "/admin"},
        {"/v1/.%2e/../..", "/"},
        {"/v1//../x/.", "/v1/x/"},
        {"/%76%31/%7e", "/v1/~"},
        {"/@scope%2fname", "/@scope%2Fname"},
        {"/a\\b/\xc3\xa9#", "/a%5Cb/%C3%A9%23"},
        {"/a..b/...", "/a..b/..."},
        {"/v1/..%2fadmin"},
        {"/v1/x%2f..%2f..%2fadmin"},
        {"/v1/..%5cadmin"},
        {"/v1/..\\admin"},
        {"/v1/..;/admin"},
        {"/v1/%252e%252e/admin"},
        {"/v1/%25252e%25252e/admin"},
        {"/v1/..%20/admin"},
        {"/v1/%00"},
        {"/v1/%0d%0aHost:"},
        {"/v1/%zz"},
        {"/v1/%2"},
        {"v1"},
        {"http://other.test/"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_BUFFER struct buffer out = {0};
        int result = door_path_normalize(&out, rows[i][0], strlen(rows[i][0]), &(struct error){0});
        if (rows[i][1] ? result != 0 || strcmp(out.data, rows[i][1]) != 0 : result == 0)
            fail_msg("%s gave %d, %s", rows[i][0], result, buffer_text(&out));
    }
    assert_true(path_is_within("/v1", "/v1"));
    assert_true(path_is_within("/v1/x", "/v1"));
    assert_false(path_is_within("/v10", "/v1"));
    assert_false(path_is_within("/v1%2Fx", "/v1"));
}

static void a_spec_sets_every_key(void **state)
{
    (void)state;
    struct door_list *list = NULL;
    struct error err;
    assert_int_equal(door_list_add(&list,
                                   "GET,POST https://API.test:8443/v1/,secret-command=echo a,,b=c,"
                                   "env=KEY,header=Authorization: token,to=[::1]:9,websocket,"
                                   "requests=3,up=1K,down=2M,rate=10/5m,idle=2s,refresh=1m",
                                   NULL, &err),
                     0);
    AUTO_JSON cJSON *json = door_list_describe(list);
    AUTO_BUFFER struct buffer text = {0};
    json_format(&text, json);
    assert_string_equal(list->entries[0].secret.from, "echo a,b=c");
    assert_string_equal(
        text.data,
        "[{\"door\":1,\"kind\":\"https\",\"origin\":\"https://api.test:8443\",\"preset\":null,"
        "\"preset_subject\":null,"
        "\"inspected\":true,\"rules\":[{\"methods\":[\"GET\",\"HEAD\",\"POST\"],\"path\":\"/v1\","
        "\"exact\":false,\"query\":null}],\"websocket\":true,\"to\":\"[::1]:9\","
        "\"may_be_private\":false,\"ca\":null,\"idle_seconds\":2,\"budget\":{\"requests\":3,"
        "\"up\":1024,\"down\":2097152,\"rate\":10,\"rate_seconds\":300},\"credential\":{"
        "\"source\":\"command\",\"from\":null,\"header\":\"Authorization\",\"scheme\":\"token\","
        "\"user\":null,\"placeholder_in\":\"KEY\",\"refresh_seconds\":60}}]");
    door_list_free(list);
}

static void bad_specs_say_what_to_do(void **state)
{
    (void)state;
    setenv("ONE", "same-secret", 1);
    setenv("TWO", " same-secret\n", 1);
    setenv("LOGIN", "me:same-secret", 1);
    setenv("SHORT", "abc", 1);
    setenv("LINES", "abcd\r\nHost: other", 1);
    static const char *const rows[][3] = {
        {"example.com", "is not a URL such as"},
        {"antropic", "Did you mean anthropic?"},
        {"git:git@example.com:a/b", "starts with https://"},
        {"ftp://a.test", "starts with https://"},
        {"TRACE https://a.test", "'TRACE' is not a method"},
        {"https://me:pw@a.test", "add secret=VARIABLE,header=basic"},
        {"https://a.test/x?y=1", "no query"},
        {"https://a.test/x/*", "it is a prefix"},
        {"https://*.test", "whole domain"},
        {"https://a.test,secert=ONE", "Did you mean secret?"},
        {"https://a.test,secret=sk-123", "name of a variable"},
        {"https://a.test,secret=", "needs a value"},
        {"https://a.test,secret=ONE,secret-file=x", "secret is given twice"},
        {"https://a.test,secret=SHORT", "shorter than 4"},
        {"https://a.test,secret=LINES", "several lines"},
        {"https://a.test,secret=ONE,header=basic", "add user=NAME"},
        {"https://a.test,secret=ONE,header=Host", "cannot carry"},
        {"https://a.test,header=x-key", "need a secret"},
        {"https://a.test,to=b.test:1", "Pin an address"},
        {"https://a.test,ca=/no/such/file", "No such file"},
        {"https://a.test,up=5", "not a size"},
        {"https://a.test,rate=5", "such as 10/s"},
        {"https://a.test,rate=100001/s", "to 100000"},
        {"POST https://a.test,websocket", "Add GET"},
        {"http://a.test,secret=ONE", "only over TLS or to pinned loopback"},
        {"http://a.test,secret=ONE,to=10.0.0.1:80", "only over TLS or to pinned loopback"},
        {"http://localhost:8080", "add to=127.0.0.1:8080"},
        {"http://169.254.0.1", "link-local"},
        {"tcp://db.test", "needs a port"},
        {"tcp://db.test:1,secret=ONE", "not inspected"},
        {"tcp://*.db.test:1", "Name one host"},
        {"https://a.test", "both need port 443", "tcp://a.test:443"},
        {"https://a.test,secret=ONE", "have the same secret", "https://b.test,secret=TWO"},
        {"https://a.test,secret=ONE", "have the same secret", "https://a.test:444,secret=ONE"},
        {"https://a.test,secret=ONE", "same secret", "https://b.test,secret=LOGIN,header=basic"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        struct door_list *list = NULL;
        struct error err = {0};
        if (door_list_add(&list, rows[i][0], NULL, &err) == 0 &&
            (!rows[i][2] || door_list_add(&list, rows[i][2], NULL, &err) == 0) &&
            door_list_finish(list, &err) == 0)
            fail_msg("%s was accepted", rows[i][0]);
        assert_holds(err.text, rows[i][1]);
        assert_null(strstr(err.text, "same-secret"));
        assert_null(strstr(err.text, "sk-123"));
        door_list_free(list);
    }
}

static void overlapping_doors_share_a_front(void **state)
{
    (void)state;
    static const char *const specs[] = {"https://a.x.test", "https://b.x.test", "https://y.test",
                                        "https://a.x.test:444", "https://*.x.test/v1"};
    static const size_t fronts[] = {0, 0, 2, 3, 0};
    struct door_list *list = NULL;
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
        assert_int_equal(door_list_add(&list, specs[i], NULL, &err), 0);
    assert_int_equal(door_list_add(&list, "https://y.test/,requests=7", NULL, &err), 0);
    assert_int_equal(door_list_finish(list, &err), 0);
    assert_int_equal(list->count, ARRAY_SIZE(specs));
    assert_int_equal(list->entries[2].door.budget.requests, 7);
    for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
        assert_int_equal(list->entries[i].front, fronts[i]);
    door_list_free(list);
}

static void doors_and_secrets_have_their_limits(void **state)
{
    (void)state;
    struct door_list *list = NULL;
    struct error err;
    for (int i = 1; i <= DOORS_MAX + 1; i++) {
        char port[16];
        snprintf(port, sizeof port, "%d", i);
        assert_int_equal(door_list_publish(&list, port, &err), i <= DOORS_MAX ? 0 : -1);
    }
    assert_holds(err.text, "at most 32 doors");
    static char text[DOOR_SECRET_SIZE + 1], value[DOOR_SECRET_SIZE];
    memset(text, 'x', DOOR_SECRET_SIZE);
    const struct door *door = &list->entries[0].door;
    assert_int_equal(door_secret_accept(door, value, text, DOOR_SECRET_MIN, &err), 0);
    assert_int_equal(door_secret_accept(door, value, text, DOOR_SECRET_SIZE - 1, &err), 0);
    assert_int_equal(door_secret_accept(door, value, text, DOOR_SECRET_SIZE, &err), -1);
    door_list_free(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_are_read_one_way),
        cmocka_unit_test(host_names_have_their_limits),
        cmocka_unit_test(wildcards_match_whole_labels),
        cmocka_unit_test(addresses_are_classified),
        cmocka_unit_test(paths_get_one_normal_form),
        cmocka_unit_test(a_spec_sets_every_key),
        cmocka_unit_test(bad_specs_say_what_to_do),
        cmocka_unit_test(overlapping_doors_share_a_front),
        cmocka_unit_test(doors_and_secrets_have_their_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
