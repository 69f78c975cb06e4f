/* The vhost-user transport, from QEMU's side. The input chooses a device, and is then a list of
 * steps: messages, writes to guest memory, and notifications. */
#include "raw.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/message.h"
#include "virtio/vhost_user.h"

#define WORDS_MAX 40

struct peer {
    int socket, memory, bell;
};

/* Its type, flags, count of 64-bit words, words, count of descriptors, and their kinds. */
static void send_message(const struct peer *peer, struct input *in)
{
    uint32_t header[3];
    header[0] = (uint32_t)input_edgy(in);
    header[1] = (uint32_t)input_number(in, 1);
    size_t count = input_choice(in, WORDS_MAX);
    header[2] = (uint32_t)(count * sizeof(uint64_t));
    /* The device waits for the rest of a message, so one with a false size has to be the last. */
    bool is_last = header[1] >= 0xf0;
    if (is_last)
        header[2] = (uint32_t)input_edgy(in);
    AUTO_BUFFER struct buffer message = {0};
    buffer_add(&message, header, sizeof header);
    while (count-- > 0)
        buffer_add(&message, &(uint64_t){input_edgy(in)}, sizeof(uint64_t));
    struct message_fds fds = {.count = input_choice(in, MESSAGE_FDS_MAX + 1)};
    for (size_t i = 0; i < fds.count; i++)
        fds.fds[i] = input_choice(in, 2) ? peer->bell : peer->memory;
    message_send(peer->socket, message.data, message.size, &fds, MSG_DONTWAIT);
    if (is_last)
        shutdown(peer->socket, SHUT_WR);
}

static void check_replies(int socket)
{
    uint32_t reply[128];
    for (ssize_t size; (size = recv(socket, reply, sizeof reply, MSG_DONTWAIT)) > 0;)
        require(size >= 12 && reply[2] == size - 12);
}

void fuzz_one(struct input *in)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    AUTO_CLOSE int socket = ends[0], memory = scratch_file("", 0), bell = eventfd(0, EFD_NONBLOCK);
    require(ftruncate(memory, RAW_RAM) == 0);
    char *ram = mmap(NULL, RAW_RAM, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    struct raw_parts parts;
    struct vhost_user vhost;
    struct error err;
    struct device *device = raw_open(&parts, in);
    require(ram != MAP_FAILED && device && vhost_user_open(&vhost, device, ends[1], &err) == 0);
    /* As the device's own thread would, this stops at a fault. */
    while (in->size > 0 && !device->broken) {
        unsigned step = input_choice(in, 3);
        if (step == 0) {
            raw_scribble(ram, in);
            continue;
        }
        if (step == 1)
            send_message(&(struct peer){socket, memory, bell}, in);
        else
            eventfd_write(bell, 1);
        /* One eventfd may serve in both directions, and then the device need never be idle. */
        for (int turn = 0; turn < 4 && loop_step(&device->loop, 0) > 0; turn++)
            check_replies(socket);
    }
    vhost_user_close(&vhost);
    device_close(device);
    raw_close(&parts);
    munmap(ram, RAW_RAM);
}
