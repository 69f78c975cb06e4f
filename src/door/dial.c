#include "door/dial.h"

#include <netdb.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/message.h"
#include "door/control.h"

int dial_channel(int channel)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int near = ends[0], far = ends[1];
    if (message_send(channel, "", 1, &(struct message_fds){{far}, 1}, 0) < 0)
        return -1;
    return take_fd(&near);
}

void dial_drop_on_close(int fd, bool drops)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){drops, 0}, sizeof(struct linger));
}

static bool vet(struct dial *dial, const struct sockaddr *address, socklen_t size)
{
    enum door_address kind = door_address_of(address);
    if (kind == DOOR_ADDRESS_PUBLIC ||
        (setup->doors[0].may_be_private && kind != DOOR_ADDRESS_SPECIAL))
        return true;
    if (!dial->refused[0] && getnameinfo(address, size, dial->refused, sizeof dial->refused, NULL,
                                         0, NI_NUMERICHOST) != 0)
        dial->refused[0] = '?';
    return false;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct dial *dial = context;
    if (dial->routed)
        return take_fd(&dial->routed);
    if (dial->door > 0)
        return dial_channel(DOOR_FD_FIRST_PEER + (int)dial->door - 1);
    if (!dial->trusted && !vet(dial, &address->addr, address->addrlen))
        return CURL_SOCKET_BAD;
    dial->tried = true;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    dial_drop_on_close(fd, true);
    return fd;
}

static int already_connected(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context, (void)fd, (void)purpose;
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

#if LIBCURL_VERSION_MAJOR < 8
/* libcurl 7.88 connects a socket even when told that it is connected. This stands in for libc's
 * function. The only Unix sockets that a door can have are connected ones. */
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    const struct sockaddr *name = address.__sockaddr__;
    if (name->sa_family == AF_UNIX)
        return getpeername(fd, &(struct sockaddr){0}, &(socklen_t){0});
    return (int)syscall(SYS_connect, fd, name, size);
}
#endif

/* A proxy does its own lookup. What can be known here is whether this host sees the name as an
 * inner one; behind a proxy it often cannot resolve it at all. */
static bool vet_name(struct dial *dial, const char *host)
{
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return true;
    bool allowed = true;
    for (const struct addrinfo *at = found; allowed && at; at = at->ai_next)
        allowed = vet(dial, at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
    return allowed;
}

static int route(struct dial *dial, CURL *easy, const char *host)
{
    const struct door *door = setup->doors;
    AUTO_BUFFER struct buffer text = {0};
    if (dial->door > 0 || dial->routed) {
        /* The path is never opened. It keeps each peer's connections apart in libcurl's cache. */
        buffer_printf(&text, "/door-%zu", dial->door);
        return text.failed || curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, text.data) ||
               (dial->routed && curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L)) ||
               curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, already_connected);
    }
    if (door->to.port) {
        buffer_add_text(&text, "::");
        door_endpoint_format(&text, &door->to, 0);
        dial->trusted = true;
        return text.failed || !(dial->pin = curl_slist_append(NULL, text.data)) ||
               curl_easy_setopt(easy, CURLOPT_CONNECT_TO, dial->pin);
    }
    if (!setup->proxy[0] || door_host_listed(setup->no_proxy, host))
        return 0;
    dial->trusted = true;
    return !vet_name(dial, host) || curl_easy_setopt(easy, CURLOPT_PROXY, setup->proxy) ||
           curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
}

int dial_prepare(struct dial *dial, CURL *easy, size_t door, const char *host)
{
    dial->door = door;
    bool failed = curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) ||
                  curl_easy_setopt(easy, CURLOPT_PROXY, "") ||
                  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)DIAL_SECONDS) ||
                  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L) ||
                  curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket) ||
                  curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, dial) || route(dial, easy, host);
    return failed ? -1 : 0;
}

bool dial_was_refused(const struct dial *dial)
{
    return dial->refused[0] && !dial->tried;
}

void dial_free(struct dial *dial)
{
    if (dial->routed)
        close_fd(&dial->routed);
    curl_slist_free_all(dial->pin);
}
