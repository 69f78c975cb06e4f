/* The guest's resolver, with queries that libc builds and replies read in place. */
#include <arpa/inet.h>
#include <resolv.h>

#include "../../../guest/init/resolver.h"
#include "unit.h"

static const struct guest_door table[] = {
    {GUEST_DOOR_NAME, 1, .name = "*.x.test"},
    {GUEST_DOOR_NAME, 2, .name = "*.deep.x.test"},
    {GUEST_DOOR_NAME, 3, .name = "a.deep.x.test"},
    {GUEST_DOOR_OUT, 4, .name = "listener.test"},
};

static size_t make_query(unsigned char *packet, const char *name, int type)
{
    int size = res_mkquery(ns_o_query, name, ns_c_in, type, NULL, 0, NULL, packet, NS_PACKETSZ);
    assert_true(size > 0);
    return (size_t)size;
}

static void only_declared_names_are_answered(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int type, code;
        uint32_t address;
        const char *reported;
    } rows[] = {
        {"B.x.Test", ns_t_a, ns_r_noerror, 1, ""},
        {"b.deep.x.test", ns_t_a, ns_r_noerror, 2, ""},
        {"a.deep.x.test", ns_t_a, ns_r_noerror, 3, ""},
        {"a.deep.x.test", ns_t_aaaa, ns_r_noerror, 0, ""},
        {"x.test", ns_t_a, ns_r_nxdomain, 0, "x.test"},
        {"listener.test", ns_t_a, ns_r_nxdomain, 0, "listener.test"},
        {"DATA.other.test", ns_t_txt, ns_r_nxdomain, 0, "data.other.test"},
        {"\\027c.test", ns_t_a, ns_r_nxdomain, 0, "\\027c.test"},
        {"_http._tcp.scant", ns_t_srv, ns_r_nxdomain, 0, ""},
        {"_http._tcp.other.test", ns_t_srv, ns_r_nxdomain, 0, "_http._tcp.other.test"},
        {"1.0.77.127.in-addr.arpa", ns_t_ptr, ns_r_nxdomain, 0, ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        unsigned char packet[RESOLVER_PACKET_MAX];
        struct resolver_question question;
        size_t asked = make_query(packet, rows[i].name, rows[i].type);
        size_t size = resolver_answer(table, ARRAY_SIZE(table), packet, asked, &question);
        assert_int_equal(size, asked + (rows[i].address ? 2 + NS_RRFIXEDSZ + NS_INADDRSZ : 0));
        assert_int_equal(packet[3] & 0xf, rows[i].code);
        assert_string_equal(question.declared ? "" : question.name, rows[i].reported);
        if (rows[i].address)
            assert_memory_equal(packet + size - NS_INADDRSZ, &rows[i].address, NS_INADDRSZ);
    }
}

static void a_sinkhole_answers_for_undeclared_names_which_are_still_reported(void **state)
{
    (void)state;
    static const struct guest_door sinking[] = {{GUEST_DOOR_NAME, 1, .name = "*.x.test"},
                                                {GUEST_DOOR_NAME, 9, .name = GUEST_DOOR_ANY}};
    static const struct {
        const char *name;
        uint32_t address;
    } rows[] = {{"a.x.test", 1}, {"other.test", 9}, {GUEST_DOOR_ANY, 9}};
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        unsigned char packet[RESOLVER_PACKET_MAX];
        struct resolver_question question;
        size_t asked = make_query(packet, rows[i].name, ns_t_a);
        size_t size = resolver_answer(sinking, ARRAY_SIZE(sinking), packet, asked, &question);
        assert_memory_equal(packet + size - NS_INADDRSZ, &rows[i].address, NS_INADDRSZ);
        assert_string_equal(question.name, rows[i].name);
        assert_int_equal(question.declared, rows[i].address == 1);
    }
}

static void broken_queries_get_no_reply(void **state)
{
    (void)state;
    unsigned char packet[RESOLVER_PACKET_MAX];
    struct resolver_question question;
    size_t whole = make_query(packet, "b.x.test", ns_t_a);
    for (size_t size = 0; size < whole; size++)
        assert_int_equal(resolver_answer(table, ARRAY_SIZE(table), packet, size, &question), 0);
    packet[NS_HFIXEDSZ] = NS_CMPRSFLGS; /* a name that points to itself */
    packet[NS_HFIXEDSZ + 1] = NS_HFIXEDSZ;
    assert_int_equal(resolver_answer(table, ARRAY_SIZE(table), packet, whole, &question), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_declared_names_are_answered),
        cmocka_unit_test(a_sinkhole_answers_for_undeclared_names_which_are_still_reported),
        cmocka_unit_test(broken_queries_get_no_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
