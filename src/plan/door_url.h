/* Host names, addresses and paths, each read in exactly one way. What is matched against a door's
 * rules is what is then dialled and sent. Every function here takes hostile text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/buffer.h"

#define DOOR_HOST_SIZE 256

struct door_endpoint {
    char host[DOOR_HOST_SIZE]; /* lower case, with no final dot; an IPv6 address has no brackets */
    uint16_t port;
};

/* Reads HOST[:PORT]. With a `default_port` of 0 the port is required. HOST is a name, "*." and a
 * name, or an address. */
int door_endpoint_parse(struct door_endpoint *out, const char *text, size_t size,
                        uint16_t default_port, struct error *err);
/* Adds HOST[:PORT], leaving out the default port. */
void door_endpoint_format(struct buffer *out, const struct door_endpoint *endpoint,
                          uint16_t default_port);

bool door_host_is_wildcard(const char *host);
/* Whether all that `host` names (it may be a wildcard too) is named by `pattern`. No user
 * can write the pattern "*", which names all. */
bool door_host_covers(const char *pattern, const char *host);
/* Whether a NO_PROXY list names the host. */
bool door_host_listed(const char *list, const char *host);

enum door_address {
    DOOR_ADDRESS_NONE, /* a name */
    DOOR_ADDRESS_PUBLIC,
    DOOR_ADDRESS_PRIVATE,
    DOOR_ADDRESS_LOOPBACK,
    DOOR_ADDRESS_SPECIAL, /* link-local, multicast, unspecified, or a cloud's metadata service */
};

enum door_address door_address_of(const struct sockaddr *address);
enum door_address door_address_of_text(const char *host);

/* Adds the normal form of an absolute path: unreserved characters decoded, other escapes in upper
 * case, dot segments resolved. Fails on a path that servers could read in different ways. */
int door_path_normalize(struct buffer *out, const char *path, size_t size, struct error *err);
/* Decodes percent escapes in place, and returns the new size. */
size_t door_percent_decode(char *text, size_t size);
