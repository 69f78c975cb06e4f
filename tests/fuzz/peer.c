#include "peer.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "base/thread.h"

static struct {
    int listener;
    void (*check)(const char *request);
    pthread_mutex_t lock;
    struct input replies;
} peer = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* An accept that waits already holds a descriptor's number, which would count as a leak. */
static int take_connection(void)
{
    while (!wait_for(peer.listener, POLLIN, -1))
        continue;
    return accept4(peer.listener, NULL, NULL, SOCK_CLOEXEC);
}

static void *serve(void *unused)
{
    for (int fd; (fd = take_connection()) >= 0; close(fd)) {
        char request[16384] = "";
        if (read(fd, request, sizeof request - 1) <= 0)
            continue;
        peer.check(request);
        pthread_mutex_lock(&peer.lock);
        struct input reply = input_until(&peer.replies, 1);
        write_full(fd, reply.data, reply.size);
        pthread_mutex_unlock(&peer.lock);
        shutdown(fd, SHUT_WR);
        while (read(fd, request, sizeof request) > 0)
            continue;
    }
    return unused;
}

void peer_start(struct sockaddr *address, socklen_t size, void (*check)(const char *request))
{
    pthread_t thread;
    fuzz_has_threads = true;
    peer.check = check;
    peer.listener = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(bind(peer.listener, address, size) == 0 && listen(peer.listener, 8) == 0);
    require(getsockname(peer.listener, address, &size) == 0);
    require(thread_start(&thread, serve, NULL, &(struct error){0}) == 0);
}

void peer_answer_with(struct input replies)
{
    pthread_mutex_lock(&peer.lock);
    peer.replies = replies;
    pthread_mutex_unlock(&peer.lock);
}
