#include "plan/door_url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

#define NAME_LENGTH_MAX 253
#define LABEL_LENGTH_MAX 63
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"
#define DECODINGS_MAX 4 /* layers of percent-encoding that are searched for a dot segment */

static bool is_name(const char *name)
{
    if (strlen(name) > NAME_LENGTH_MAX)
        return false;
    for (const char *label = name;; label++) {
        size_t length = strspn(label, LABEL_CHARACTERS);
        if (length == 0 || length > LABEL_LENGTH_MAX || (label[length] && label[length] != '.'))
            return false;
        /* Resolvers read 0x7f.1 and 2130706433 as addresses. */
        if (!label[length])
            return strspn(label, "0123456789") < length && !text_starts_with(label, "0x");
        label += length;
    }
}

static int read_host(char *host, const char *text, size_t size, struct error *err)
{
    bool bracketed = size > 2 && text[0] == '[' && text[size - 1] == ']';
    const char *start = text + bracketed;
    size_t length = bracketed ? size - 2 : size - (size > 1 && text[size - 1] == '.');
    if (length >= DOOR_HOST_SIZE)
        return fail(err, "the host name is longer than %d characters", NAME_LENGTH_MAX);
    for (size_t i = 0; i < length; i++)
        host[i] = (char)tolower((unsigned char)start[i]);
    host[length] = '\0';
    struct in6_addr address;
    bool valid = bracketed ? inet_pton(AF_INET6, host, &address) == 1
                           : inet_pton(AF_INET, host, &address) == 1 ||
                                 is_name(door_host_is_wildcard(host) ? host + 2 : host);
    if (!valid || strlen(host) != length)
        return fail(err, "'%.*s' is not a host name or an address. Write a name in ASCII",
                    (int)size, text);
    return 0;
}

int door_endpoint_parse(struct door_endpoint *out, const char *text, size_t size,
                        uint16_t default_port, struct error *err)
{
    *out = (struct door_endpoint){.port = default_port};
    const char *colon = size && text[size - 1] != ']' ? memrchr(text, ':', size) : NULL;
    size_t host_size = colon ? (size_t)(colon - text) : size;
    if (read_host(out->host, text, host_size, err) < 0)
        return -1;
    if (!colon)
        return default_port ? 0 : fail(err, "'%.*s' needs a port", (int)size, text);
    AUTO_FREE char *digits = strndup(colon + 1, size - host_size - 1);
    uint64_t port;
    if (!digits)
        return fail_memory(err);
    if (text_parse_count(digits, 1, UINT16_MAX, &port, err) < 0)
        return fail_within(err, "the port");
    out->port = (uint16_t)port;
    return 0;
}

void door_endpoint_format(struct buffer *out, const struct door_endpoint *endpoint,
                          uint16_t default_port)
{
    buffer_printf(out, strchr(endpoint->host, ':') ? "[%s]" : "%s", endpoint->host);
    if (endpoint->port != default_port)
        buffer_printf(out, ":%u", endpoint->port);
}

bool door_host_is_wildcard(const char *host)
{
    return text_starts_with(host, "*.");
}

bool door_host_covers(const char *pattern, const char *host)
{
    if (!door_host_is_wildcard(pattern))
        return strcmp(pattern, host) == 0 || strcmp(pattern, "*") == 0;
    size_t suffix = strlen(pattern + 1), length = strlen(host);
    return length > suffix && strcmp(host + length - suffix, pattern + 1) == 0;
}

bool door_host_listed(const char *list, const char *host)
{
    size_t host_length = strlen(host);
    while (*(list += strspn(list, ", \t"))) {
        const char *entry = list + strspn(list, "*.");
        size_t whole = strcspn(list, ", \t"), length = strcspn(entry, ", \t");
        if (whole == 1 && *list == '*')
            return true;
        if (length > 0 && length <= host_length) {
            const char *tail = host + host_length - length;
            if (strncasecmp(tail, entry, length) == 0 && (tail == host || tail[-1] == '.'))
                return true;
        }
        list += whole;
    }
    return false;
}

/* The first row that holds an address decides. */
static const struct {
    const char *network;
    unsigned bits;
    enum door_address kind;
} ranges[] = {
    {"0.0.0.0", 8, DOOR_ADDRESS_SPECIAL},
    {"100.100.100.200", 32, DOOR_ADDRESS_SPECIAL},
    {"168.63.129.16", 32, DOOR_ADDRESS_SPECIAL},
    {"169.254.0.0", 16, DOOR_ADDRESS_SPECIAL},
    {"192.0.0.0", 24, DOOR_ADDRESS_SPECIAL},
    {"224.0.0.0", 3, DOOR_ADDRESS_SPECIAL},
    {"127.0.0.0", 8, DOOR_ADDRESS_LOOPBACK},
    {"10.0.0.0", 8, DOOR_ADDRESS_PRIVATE},
    {"100.64.0.0", 10, DOOR_ADDRESS_PRIVATE},
    {"172.16.0.0", 12, DOOR_ADDRESS_PRIVATE},
    {"192.168.0.0", 16, DOOR_ADDRESS_PRIVATE},
    {"198.18.0.0", 15, DOOR_ADDRESS_PRIVATE},
    {"0.0.0.0", 0, DOOR_ADDRESS_PUBLIC},
    {"::1", 128, DOOR_ADDRESS_LOOPBACK},
    {"fd00:ec2::", 32, DOOR_ADDRESS_SPECIAL},
    {"fd20:ce::", 32, DOOR_ADDRESS_SPECIAL},
    {"fc00::", 7, DOOR_ADDRESS_PRIVATE},
    {"2001::", 32, DOOR_ADDRESS_SPECIAL}, /* Teredo and 6to4 hold an IPv4 address of any kind */
    {"2002::", 16, DOOR_ADDRESS_SPECIAL},
    {"2000::", 3, DOOR_ADDRESS_PUBLIC},
};

static bool in_range(int family, const uint8_t *address, const char *network, unsigned bits)
{
    uint8_t start[sizeof(struct in6_addr)];
    if (inet_pton(family, network, start) != 1 || memcmp(address, start, bits / 8) != 0)
        return false;
    return bits % 8 == 0 || (address[bits / 8] ^ start[bits / 8]) >> (8 - bits % 8) == 0;
}

static enum door_address classify(int family, const uint8_t *address)
{
    /* IPv4 in IPv6 form, directly or through NAT64, is judged as what it leads to. */
    bool translated = family == AF_INET6 && in_range(family, address, "64:ff9b::", 96);
    if (translated || (family == AF_INET6 && in_range(family, address, "::ffff:0:0", 96))) {
        enum door_address inner = classify(AF_INET, address + 12);
        return translated && inner == DOOR_ADDRESS_LOOPBACK ? DOOR_ADDRESS_SPECIAL : inner;
    }
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
        if (in_range(family, address, ranges[i].network, ranges[i].bits))
            return ranges[i].kind;
    return DOOR_ADDRESS_SPECIAL;
}

enum door_address door_address_of(const struct sockaddr *address)
{
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    if (address->sa_family == AF_INET)
        return classify(AF_INET, (const uint8_t *)&four->sin_addr);
    return address->sa_family == AF_INET6 ? classify(AF_INET6, six->sin6_addr.s6_addr)
                                          : DOOR_ADDRESS_SPECIAL;
}

enum door_address door_address_of_text(const char *host)
{
    uint8_t address[sizeof(struct in6_addr)] = {0};
    int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    return inet_pton(family, host, address) == 1 ? classify(family, address) : DOOR_ADDRESS_NONE;
}

/* The byte that an escape at `text` stands for, or -1. */
static int escape_at(const char *text, size_t size)
{
    if (size < 3 || text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
        !isxdigit((unsigned char)text[2]))
        return -1;
    return (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
}

size_t door_percent_decode(char *text, size_t size)
{
    size_t kept = 0;
    for (size_t at = 0; at < size; kept++) {
        int byte = escape_at(text + at, size - at);
        text[kept] = byte < 0 ? text[at] : (char)byte;
        at += byte < 0 ? 1 : 3;
    }
    return kept;
}

/* Some servers decode twice, split at an encoded slash or a backslash, or drop what follows a
 * semicolon. None of those readings may climb out of a door's path. */
static bool hides_a_climb(char *text, size_t size)
{
    for (int round = 0;; round++) {
        size_t decoded = door_percent_decode(text, size);
        if (decoded == size)
            break;
        if (round == DECODINGS_MAX)
            return true;
        size = decoded;
    }
    for (size_t i = 0; i + 1 < size; i++)
        if (text[i] == '.' && text[i + 1] == '.' && (i == 0 || strchr("/\\", text[i - 1])) &&
            (i + 2 == size || strchr("/\\;?# \t", text[i + 2])))
            return true;
    return false;
}

static int normalize_segment(struct buffer *out, const char *text, size_t size, struct error *err)
{
    for (size_t at = 0; at < size;) {
        int escaped = escape_at(text + at, size - at);
        int byte = escaped < 0 ? (unsigned char)text[at] : escaped;
        if (escaped < 0 && byte == '%')
            return fail(err, "the path has a %% that starts no escape");
        if (byte < ' ' || byte == 0x7f)
            return fail(err, "the path has a control character");
        if (isalnum(byte) || strchr("-._~", byte) || (escaped < 0 && strchr("!$&'()*+,;=:@", byte)))
            buffer_add(out, &(char){(char)byte}, 1);
        else
            buffer_printf(out, "%%%02X", byte);
        at += escaped < 0 ? 1 : 3;
    }
    return out->failed ? fail_memory(err) : 0;
}

int door_path_normalize(struct buffer *out, const char *path, size_t size, struct error *err)
{
    if (size == 0 || path[0] != '/')
        return fail(err, "the path does not start with /");
    size_t root = out->size;
    AUTO_BUFFER struct buffer segment = {0};
    for (const char *at = path, *end = path + size, *next; at < end; at = next) {
        next = memchr(at + 1, '/', (size_t)(end - at - 1));
        next = next ? next : end;
        segment.size = 0;
        buffer_add_text(&segment, "/");
        if (normalize_segment(&segment, at + 1, (size_t)(next - at - 1), err) < 0)
            return -1;
        bool climbs = strcmp(segment.data, "/..") == 0;
        if (climbs || strcmp(segment.data, "/.") == 0) {
            const char *last = climbs && out->size > root ? strrchr(out->data + root, '/') : NULL;
            if (last)
                buffer_resize(out, (size_t)(last - out->data));
            if (next == end)
                buffer_add_text(out, "/");
            continue;
        }
        buffer_add(out, segment.data, segment.size);
        if (hides_a_climb(segment.data, segment.size))
            return fail(err, "the path hides a '..' segment");
    }
    return out->failed ? fail_memory(err) : 0;
}
