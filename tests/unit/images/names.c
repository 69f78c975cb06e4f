/* References, and the rules about where a registry may send its client. Nothing is contacted. */
#include "image/path.h"
#include "image/registry.h"
#include "support.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void references_are_read_as_docker_reads_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"python", "docker.io library/python latest "},
        {"python:3.12", "docker.io library/python 3.12 "},
        {"index.docker.io/library/python:3", "docker.io library/python 3 "},
        {"team/tool", "docker.io team/tool latest "},
        {"localhost/tool", "localhost tool latest "},
        {"registry.test:5000/a/b:V1", "registry.test:5000 a/b V1 "},
        {"[::1]:5000/a", "[::1]:5000 a latest "},
        {"a:1@sha256:" HEX, "docker.io library/a 1 " HEX},
    };
    struct reference got;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_done(reference_parse(cases[i][0], &got, &err));
        assert_string_equal(
            path_format("%s %s %s %s", got.host, got.repository, got.tag, got.digest.hex).text,
            cases[i][1]);
    }
    static const char *const bad[] = {"",     "Python",    "a:",    "a/../b", "a//b", "a@sha256:12",
                                      "a b",  "a.test/",   "a:1:2", "a?x",    "./a",  "a:..",
                                      "a/b/", "u@a.test/b"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        if (reference_parse(bad[i], &got, &err) == 0)
            fail_msg("accepted %s", bad[i]);
}

static void an_image_has_one_name_and_one_file(void **state)
{
    (void)state;
    struct image_name name, back;
    assert_done(store_parse_name("docker.io/library/python:latest", &name, &err));
    assert_string_equal(name.text, "python");
    assert_done(store_parse_name("a.test/../b:1", &name, &err));
    assert_null(strchr(name.file, '/'));
    assert_true(store_name_of_file(name.file, &back));
    assert_string_equal(back.text, name.text);
    assert_refused(store_parse_new_name("base:latest", &name, &err), "built in");
    char text[STORE_NAME_MAX + 2] = {0};
    assert_done(store_parse_name(memset(text, 'a', STORE_NAME_MAX), &name, &err));
    assert_refused(store_parse_name(memset(text, 'a', STORE_NAME_MAX + 1), &name, &err), "at most");
}

static void a_remote_registry_leads_only_to_https_elsewhere(void **state)
{
    (void)state;
    static const char remote[] = "https://registry.test/v2/", local[] = "http://127.0.0.1:5000/";
    assert_true(http_may_lead_to(remote, "https://blobs.test/x"));
    assert_true(http_may_lead_to(local, "http://localhost:6000/"));
    assert_false(http_may_lead_to(local, "http://blobs.test/"));
    assert_false(http_may_lead_to(local, "ftp://localhost/"));
    static const char *const refused[] = {
        "http://registry.test/", "file:///etc/passwd",  "https://localhost/",
        "https://127.1.2.3/",    "https://[::1]:8443/", "nonsense",
    };
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(http_may_lead_to(remote, refused[i]));
    assert_false(http_is_loopback("https://127.0.0.1.example.test/"));
}

static void challenges_are_parsed_with_their_quoting(void **state)
{
    (void)state;
    static const char header[] = "Bearer scope=\"a,realm=\\\"no\\\"\", Realm=\"yes\",service=bare";
    AUTO_BUFFER struct buffer value = {0};
    assert_true(http_challenge_value(header, "realm", &value));
    assert_string_equal(value.data, "yes");
    assert_true(http_challenge_value(header, "service", &value));
    assert_string_equal(value.data, "bare");
    assert_false(http_challenge_value("Bearer a=\"open\\", "realm", &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_are_read_as_docker_reads_them),
        cmocka_unit_test(an_image_has_one_name_and_one_file),
        cmocka_unit_test(a_remote_registry_leads_only_to_https_elsewhere),
        cmocka_unit_test(challenges_are_parsed_with_their_quoting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
