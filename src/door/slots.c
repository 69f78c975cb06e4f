#include "door/slots.h"

#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "protocol/door.h"

static struct {
    bool used;
    int fd;
    _Atomic uint64_t deadline;
} slots[DOOR_CONNECTIONS_MAX];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

size_t slot_open(int fd)
{
    pthread_mutex_lock(&lock);
    size_t slot = 0;
    while (slot < DOOR_CONNECTIONS_MAX && slots[slot].used)
        slot++;
    if (slot < DOOR_CONNECTIONS_MAX) {
        slots[slot].used = true;
        slots[slot].fd = fd;
        slots[slot].deadline = 0;
    }
    pthread_mutex_unlock(&lock);
    return slot < DOOR_CONNECTIONS_MAX ? slot : SLOT_NONE;
}

void slot_close(size_t slot)
{
    pthread_mutex_lock(&lock);
    slots[slot].used = false;
    pthread_mutex_unlock(&lock);
}

void slot_allow(size_t slot, uint64_t span)
{
    slots[slot].deadline = span ? clock_now() + span : 0;
}

void slots_sweep(void)
{
    uint64_t now = clock_now();
    pthread_mutex_lock(&lock);
    for (size_t slot = 0; slot < DOOR_CONNECTIONS_MAX; slot++) {
        uint64_t deadline = slots[slot].deadline;
        if (slots[slot].used && deadline && deadline < now)
            shutdown(slots[slot].fd, SHUT_RDWR);
    }
    pthread_mutex_unlock(&lock);
}
