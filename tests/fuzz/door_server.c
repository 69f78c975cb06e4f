/* A whole door, with libmicrohttpd, GnuTLS and libcurl. The input's first line is the name for a
 * real TLS handshake. Then comes what the guest sends, and after each byte 0x01 an answer of the
 * server's. If that line is "raw", all the rest takes the place of the handshake. A stand-in for
 * the supervisor lets each request go on. */
#include "fuzz.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/message.h"
#include "base/text.h"
#include "door/authority.h"
#include "door/client.h"
#include "door/control.h"
#include "door/server.h"
#include "peer.h"

#define NAMES "*.b.test"
#define SECRET "abab-secret-abab"

static gnutls_certificate_credentials_t no_certificate;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_message_send(int socket, const void *data, size_t size, const struct message_fds *fds,
                        int flags);
ssize_t __wrap_message_receive(int socket, void *data, size_t size, struct message_fds *fds,
                               int flags);
void __wrap_client_return(struct client *client);

int __wrap_message_send(int socket, const void *data, size_t size, const struct message_fds *fds,
                        int flags)
{
    (void)fds, (void)flags;
    require(socket == DOOR_FD_CONTROL && size <= sizeof(struct door_notice));
    require(((const struct door_notice *)data)->slot < DOOR_CONNECTIONS_MAX);
    return 0;
}

ssize_t __wrap_message_receive(int socket, void *data, size_t size, struct message_fds *fds,
                               int flags)
{
    (void)socket, (void)fds, (void)flags;
    *(struct door_answer *)data = (struct door_answer){true};
    return (ssize_t)size;
}

/* One that was kept would carry its connections into the next input. */
void __wrap_client_return(struct client *client)
{
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    free(client);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void check_request(const char *request)
{
    const char *path = strchr(request, ' ');
    require(text_starts_with(request, "GET ") || text_starts_with(request, "HEAD ") ||
            text_starts_with(request, "POST "));
    require(path && text_starts_with(path, " /v1") && strchr("/? ", path[strlen(" /v1")]));
}

static void put_file(int at, const void *data, size_t size)
{
    int fd = scratch_file(data, size);
    require(dup2(fd, at) == at);
    if (fd != at)
        close(fd);
}

/* The door ends TLS, and its server has none. */
void fuzz_setup(void)
{
    static const struct door_meter meter;
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct door_list *list = NULL;
    struct error err;
    size_t size = sizeof(struct door_setup) + sizeof(struct door);
    AUTO_FREE struct door_setup *own = calloc(1, size);
    char spec[128];
    for (int fd = DOOR_FD_SETUP; fd <= DOOR_FD_POOL; fd++)
        put_file(fd, &meter, sizeof meter);
    peer_start((struct sockaddr *)&address, sizeof address, check_request);
    snprintf(spec, sizeof spec, "GET,POST http://" NAMES ":443/v1,websocket,to=127.0.0.1:%d",
             ntohs(address.sin_port));
    AUTO_JSON cJSON *made = authority_make((char *[]){NAMES, NULL}, &err);
    require(own && made && door_list_add(&list, spec, NULL, &err) == 0);
    const cJSON *identity = cJSON_GetObjectItemCaseSensitive(made, "doors")->child;
    *own = (struct door_setup){.ends_tls = true, .secret = SECRET, .count = 1};
    own->doors[0] = list->entries[0].door;
    door_list_free(list);
    text_copy(own->certificate, DOOR_PEM_SIZE, json_text(identity, "certificate", ""));
    text_copy(own->key, DOOR_PEM_SIZE, json_text(identity, "key", ""));
    put_file(DOOR_FD_SETUP, own, size);
    require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    require(gnutls_certificate_allocate_credentials(&no_certificate) == 0);
    require(control_open(&err) == 0 && server_start(&err) == 0);
}

static void converse(int fd, struct input name, struct input request, struct buffer *seen)
{
    gnutls_session_t session;
    char data[4096];
    require(gnutls_init(&session, GNUTLS_CLIENT) == 0 && gnutls_set_default_priority(session) == 0);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, no_certificate);
    gnutls_server_name_set(session, GNUTLS_NAME_DNS, name.data, name.size);
    gnutls_transport_set_int(session, fd);
    if (gnutls_handshake(session) == 0) {
        gnutls_record_send(session, request.data, request.size);
        gnutls_bye(session, GNUTLS_SHUT_WR);
        shutdown(fd, SHUT_WR);
        for (ssize_t got;
             (got = gnutls_record_recv(session, data, sizeof data)) > 0 || got == GNUTLS_E_AGAIN;)
            buffer_add(seen, data, got > 0 ? (size_t)got : 0);
    }
    gnutls_deinit(session);
}

void fuzz_one(struct input *in)
{
    struct input name = input_until(in, '\n');
    bool is_raw = name.size == 3 && memcmp(name.data, "raw", 3) == 0;
    struct input request = is_raw ? input_part(in, in->size) : input_until(in, 1);
    AUTO_BUFFER struct buffer seen = {0};
    int ends[2];
    peer_answer_with(*in);
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    server_add(ends[1]);
    if (is_raw)
        write_full(ends[0], request.data, request.size);
    else
        converse(ends[0], name, request, &seen);
    shutdown(ends[0], SHUT_WR);
    for (char data[4096]; read(ends[0], data, sizeof data) > 0;)
        continue;
    close(ends[0]);
    peer_answer_with((struct input){in->data, 0});
    /* The door's own words repeat what the guest sent. */
    require(memmem(buffer_text(&seen), seen.size, "\r\n\r\nscant", 9) ||
            !memmem(buffer_text(&seen), seen.size, SECRET, strlen(SECRET)));
}
