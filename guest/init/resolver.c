#include "resolver.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <resolv.h>
#include <stdbool.h>
#include <string.h>

#include "base/text.h"

#define OWN_NAME "scant"
#define ANSWER_SECONDS 5 /* a name gets another address when a door is added for it */

static bool ends_with(const char *name, const char *suffix)
{
    size_t length = strlen(name), tail = strlen(suffix);
    return length > tail && strcmp(name + length - tail, suffix) == 0;
}

static bool is_own(const char *name)
{
    return strcmp(name, OWN_NAME) == 0 || strcmp(name, "localhost") == 0 ||
           ends_with(name, ".localhost");
}

/* An exact name wins, and then the longest wildcard. Returns 0 for a name that is not declared. */
static uint32_t find_address(const struct guest_door *table, size_t count, const char *name)
{
    const struct guest_door *best = NULL;
    for (const struct guest_door *row = table; row < table + count; row++) {
        if (row->kind != GUEST_DOOR_NAME)
            continue;
        if (strcmp(row->name, name) == 0)
            return row->address;
        if (text_starts_with(row->name, "*.") && ends_with(name, row->name + 1) &&
            (!best || strlen(row->name) > strlen(best->name)))
            best = row;
    }
    if (best)
        return best->address;
    return is_own(name) ? htonl(INADDR_LOOPBACK) : 0;
}

/* Clients ask these on their own account: apt for a declared host's service record, and servers
 * for the name of a loopback peer. */
static bool is_routine(const struct guest_door *table, size_t count, const char *name, int type)
{
    static const char *const services[] = {"_http._tcp.", "_https._tcp."};
    for (size_t i = 0; type == ns_t_srv && i < sizeof services / sizeof *services; i++)
        if (text_starts_with(name, services[i]))
            return find_address(table, count, name + strlen(services[i])) != 0;
    return type == ns_t_ptr &&
           (ends_with(name, ".127.in-addr.arpa") || ends_with(name, ".2.0.192.in-addr.arpa") ||
            strcmp(name, "0.0.0.0.in-addr.arpa") == 0 ||
            ends_with(name, ".0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.ip6.arpa"));
}

static size_t add_address(unsigned char *packet, size_t size, uint32_t address)
{
    unsigned char *at = packet + size;
    NS_PUT16(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, at); /* the name in the question */
    NS_PUT16(ns_t_a, at);
    NS_PUT16(ns_c_in, at);
    NS_PUT32(ANSWER_SECONDS, at);
    NS_PUT16(NS_INADDRSZ, at);
    NS_PUT32(ntohl(address), at);
    return (size_t)(at - packet);
}

size_t resolver_answer(const struct guest_door *table, size_t count,
                       unsigned char packet[RESOLVER_PACKET_MAX], size_t size,
                       struct resolver_question *question)
{
    question->name[0] = '\0';
    HEADER query;
    if (size < sizeof query)
        return 0;
    memcpy(&query, packet, sizeof query);
    char name[NS_MAXDNAME];
    int length = dn_expand(packet, packet + size, packet + NS_HFIXEDSZ, name, sizeof name);
    size_t end = NS_HFIXEDSZ + (size_t)length + NS_QFIXEDSZ;
    if (query.qr || query.opcode != ns_o_query || ntohs(query.qdcount) != 1 || length < 0 ||
        length > NS_MAXCDNAME || end > size)
        return 0;
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    int type = packet[end - NS_QFIXEDSZ] << 8 | packet[end - NS_QFIXEDSZ + 1];
    uint32_t address = strcmp(name, GUEST_DOOR_ANY) ? find_address(table, count, name) : 0;
    question->declared = address != 0;
    if (!is_own(name) && (address || !is_routine(table, count, name, type)))
        text_copy(question->name, sizeof question->name, name);
    if (!address && question->name[0])
        address = find_address(table, count, GUEST_DOOR_ANY);
    bool answers = address && type == ns_t_a;
    HEADER reply = {.id = query.id,
                    .qr = 1,
                    .aa = 1,
                    .rd = query.rd,
                    .ra = 1,
                    .rcode = address ? ns_r_noerror : ns_r_nxdomain,
                    .qdcount = htons(1),
                    .ancount = htons(answers)};
    memcpy(packet, &reply, sizeof reply);
    return answers ? add_address(packet, end, address) : end;
}
