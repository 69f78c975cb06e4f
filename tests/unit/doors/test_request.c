/* Requests against doors, with no socket in between. */
#include "door/request.h"
#include "protocol/door.h"
#include "unit.h"

#define FIELDS_MAX 12

struct sample {
    const char *method, *target;
    const char *rule; /* that refuses it, or NULL */
    size_t door;
    struct request_field fields[FIELDS_MAX]; /* with none, the first door's host */
    const char *server_name;
};

static struct door doors[DOORS_MAX];
static size_t door_count;

static void declare(const char *const *specs)
{
    struct door_list *list = NULL;
    struct error err;
    for (; *specs; specs++)
        if (door_list_add(&list, *specs, NULL, &err) < 0)
            fail_msg("%s", err.text);
    for (door_count = 0; list && door_count < list->count; door_count++)
        doors[door_count] = list->entries[door_count].door;
    door_list_free(list);
}

static bool check(struct request *request, struct sample sample, size_t size)
{
    if (!sample.fields[0].name)
        sample.fields[0] = (struct request_field){"Host", doors[0].at.host};
    struct request_head head = {sample.method, sample.target, sample.server_name, sample.fields, 0,
                                size};
    while (head.field_count < FIELDS_MAX && sample.fields[head.field_count].name)
        head.field_count++;
    return request_check(request, &head, doors, door_count);
}

static void check_all(const struct sample *samples)
{
    for (const struct sample *sample = samples; sample->method; sample++) {
        struct request request;
        bool allowed = check(&request, *sample, 0);
        if (sample->rule ? allowed || strcmp(request.rule, sample->rule) != 0
                         : !allowed || request.door != sample->door)
            fail_msg("row %td, %s %s: door %zu, %s", sample - samples, sample->method,
                     sample->target, request.door, allowed ? "allowed" : request.reason.text);
        request_free(&request);
    }
}

#define HOST                                                                                       \
    {                                                                                              \
        "Host", "a.x.test"                                                                         \
    }

static void each_rule_refuses(void **state)
{
    (void)state;
    declare((const char *[]){"GET,POST https://a.x.test/v1", NULL});
    check_all((const struct sample[]){
        {"GET", "/v1"},
        {"HEAD", "/x/../v1/y?../.."},
        {"GET", "/v1", .fields = {{"host", "A.X.test.:443"}}, .server_name = "a.x.test"},
        {"GET", "/v1", .fields = {HOST, {"Content-Length", "0"}, {"Upgrade", "h2c"}}},
        {"GET", "/v10", "path"},
        {"GET", "/V1", "path"},
        {"GET", "//v1", "path"},
        {"GET", "/v1/../admin", "path"},
        {"GET", "/v1/%2e%2e/admin", "path"},
        {"PUT", "/v1", "method"},
        {"get", "/v1", "method"},
        {"TRACE", "/v1", "method"},
        {"POST", "/v1?a=1&%5Fmethod=DELETE", "method"},
        {"GET", "/v1?a=1;_method=DELETE", "method"},
        {"GET", "/v1?.method=DELETE", "method"},
        {"GET", "/v1?+%20%2emethod=DELETE", "method"},
        {"GET", "/v1?X-HTTP-Method-Override=DELETE", "method"},
        {"GET", "/v1?method=list;payment_method=card&q=_method&&"},
        {"GET", "/v1", "body", .fields = {HOST, {"Content-Length", "1"}}},
        {"GET", "/v1", "body", .fields = {HOST, {"Transfer-Encoding", "chunked"}}},
        {"GET", "/v1", "upgrade", .fields = {HOST, {"Upgrade", "WebSocket"}}},
        {"GET", "/v1", "host", .fields = {{"Host", "b.x.test"}}},
        {"GET", "/v1", "host", .fields = {{"Host", "a.x.test:444"}}},
        {"GET", "/v1", "host", .server_name = "b.x.test"},
        {"GET", "/v1", "malformed", .fields = {{"Accept", "*/*"}}},
        {"GET", "/v1", "malformed", .fields = {HOST, HOST}},
        {"GET", "/v1", "malformed", .fields = {HOST, {"Host ", "b.x.test"}}},
        {"GET", "/v1", "malformed", .fields = {HOST, {"X", "a\rHost: b"}}},
        {"GET", "https://b.x.test/v1", "malformed"},
        {"CONNECT", "b.x.test:443", "malformed"},
        {"POST", "/v1", "malformed", .fields = {HOST, {"Content-Length", "+1"}}},
        {"POST", "/v1", "malformed", .fields = {HOST, {"Transfer-Encoding", "gzip, chunked"}}},
        {"POST", "/v1", "malformed",
         .fields = {HOST, {"Content-Length", "1"}, {"content-length", "2"}}},
        {"POST", "/v1", "malformed",
         .fields = {HOST, {"Content-Length", "1"}, {"Transfer-Encoding", "chunked"}}},
        {0},
    });
}

static void the_narrowest_door_that_allows_it_is_chosen(void **state)
{
    (void)state;
    declare((const char *[]){"https://a.x.test/v1/deep", "GET,POST https://a.x.test/v1",
                             "GET,PUT https://*.x.test/v1/deep/er", NULL});
    check_all((const struct sample[]){
        {"GET", "/v1/deep/er", .door = 0},
        {"POST", "/v1/deep/er", .door = 1},
        {"GET", "/v1/other", .door = 1},
        {"PUT", "/v1/deep/er", .door = 2},
        {"GET", "/v1/deep/er", .door = 2, .fields = {{"Host", "b.c.x.test"}}},
        {"GET", "/v1/deep", "path", .fields = {{"Host", "b.x.test"}}},
        {"GET", "/v1/deep/er", "malformed", .fields = {{"Host", "*.x.test"}}},
        {0},
    });
}

static void presets_are_narrow(void **state)
{
    (void)state;
    declare((const char *[]){"git:https://a.x.test/me/repo.git/", NULL});
    check_all((const struct sample[]){
        {"GET", "/me/repo.git/info/refs?service=git-upload-pack"},
        {"POST", "/me/repo.git/git-upload-pack"},
        {"GET", "/me/repo.git/info/refs?service=git-receive-pack", "path"},
        {"GET", "/me/repo.git/info/refs?service=git-upload-pack&service=git-receive-pack", "path"},
        {"POST", "/me/repo.git/git-receive-pack", "path"},
        {"POST", "/me/repo.git/git-upload-pack/x", "path"},
        {"POST", "/me/other.git/git-upload-pack", "path"},
        {0},
    });
    declare((const char *[]){"anthropic", NULL});
    check_all((const struct sample[]){{"POST", "/v1/messages?beta=true"},
                                      {"POST", "/v1/messages/batches", "path"},
                                      {"POST", "/v1/files", "path"},
                                      {0}});
    declare((const char *[]){"crates", "go", "openai", "gemini", NULL});
    assert_int_equal(door_count, 7);
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(doors[i].rules[0].methods, DOOR_READS);
}

static void the_request_is_rebuilt_without_the_guests_credentials(void **state)
{
    (void)state;
    declare((const char *[]){"https://a.x.test,secret=NOT_SET,header=X-Own-Key", NULL});
    struct request request;
    struct sample sample = {"GET", "/a/../%62?x=1&api_key=mine&y=\xff#&access%5Ftoken=mine",
                            .fields = {{"Host", "A.X.TEST:443"},
                                       {"AUTHORIZATION", "mine"},
                                       {"Cookie", "mine"},
                                       {"x_own_key", "mine"},
                                       {"Proxy-Authorization", "mine"},
                                       {"X-HTTP-Method-Override", "DELETE"},
                                       {"X-Forwarded-Host", "b.x.test"},
                                       {"Accept-Encoding", "gzip"},
                                       {"X-Hop", "1"},
                                       {"Connection", "keep-alive,\tx-hop , Acc, host"},
                                       {"Empty", ""},
                                       {"Accept", "text/plain"}}};
    assert_true(check(&request, sample, 0));
    assert_string_equal(request.url.data, "https://a.x.test/b?x=1&y=%FF%23");
    assert_int_equal(request.headers.count, 3);
    assert_string_equal(request.headers.items[0], "Host: a.x.test");
    assert_string_equal(request.headers.items[1], "Empty;");
    assert_string_equal(request.headers.items[2], "Accept: text/plain");
    request_free(&request);
}

static void a_hint_is_safe_to_paste(void **state)
{
    (void)state;
    declare((const char *[]){"https://a.x.test/v1", NULL});
    static const char *const targets[] = {"/v2/x';id;'", "/v2/x,secret=KEY", "/v2/$(id)/y"};
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        struct request request;
        assert_false(check(&request, (struct sample){"POST", targets[i]}, 0));
        assert_string_equal(request.hint.data, "POST https://a.x.test/v2/");
        request_free(&request);
    }
}

static void heads_and_urls_have_their_limits(void **state)
{
    (void)state;
    declare((const char *[]){"https://a.x.test", NULL});
    for (size_t past = 0; past < 2; past++) {
        char target[DOOR_URL_MAX + 2] = "/";
        memset(target + 1, 'a', DOOR_URL_MAX - 1 + past);
        struct request request;
        assert_int_equal(check(&request, (struct sample){"GET", target}, 0), !past);
        request_free(&request);
        assert_int_equal(check(&request, (struct sample){"GET", "/"}, REQUEST_HEAD_MAX + past),
                         !past);
        request_free(&request);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_refuses),
        cmocka_unit_test(the_narrowest_door_that_allows_it_is_chosen),
        cmocka_unit_test(presets_are_narrow),
        cmocka_unit_test(the_request_is_rebuilt_without_the_guests_credentials),
        cmocka_unit_test(a_hint_is_safe_to_paste),
        cmocka_unit_test(heads_and_urls_have_their_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
