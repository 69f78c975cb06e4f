/* The vsock device. The input is a list of steps: packets and receive buffers from the guest, and
 * what the host's ends of the connections do. */
#include "driver.h"

#include <linux/virtio_vsock.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/message.h"
#include "guest_protocol.h"
#include "virtio/vsock.h"

#define PORTS 2
#define ENDS 8
#define HOST_CID 2
#define FIRST_HOST_PORT (1u << 30)
#define DATA_MAX (300 * KIB)
#define GUEST_BYTE 'g'
#define HOST_BYTE 'h'

enum {
    TO_GUEST,
    FROM_GUEST
};

struct world {
    struct driver driver;
    int channels[PORTS];
    int ends[ENDS]; /* the latest connections */
    size_t next_end;
};

static char from_guest[DATA_MAX], from_host[DATA_MAX], received[DATA_MAX];

void fuzz_setup(void)
{
    memset(from_guest, GUEST_BYTE, DATA_MAX);
    memset(from_host, HOST_BYTE, DATA_MAX);
}

static void keep_end(struct world *world, int fd)
{
    int *end = &world->ends[world->next_end++ % ENDS];
    close_fd(end);
    *end = fd;
}

/* The first byte has the operation, and says whether the packet is whole and well addressed. */
static void send_packet(struct world *world, struct input *in)
{
    unsigned shape = input_choice(in, 256), port = input_choice(in, 8);
    struct virtio_vsock_hdr header = {
        .src_cid = GUEST_CID + (shape >> 3 == 31),
        .dst_cid = HOST_CID + (shape >> 3 == 30),
        .type = VIRTIO_VSOCK_TYPE_STREAM + (shape >> 3 == 29),
        .op = shape & 7,
        .src_port = GUEST_CHANNEL_PORT + input_choice(in, 4),
        .dst_port = port < 4 ? GUEST_CHANNEL_PORT + port : FIRST_HOST_PORT + port - 4,
    };
    header.flags = header.len = (uint32_t)input_edgy(in);
    header.buf_alloc = (uint32_t)input_edgy(in);
    header.fwd_cnt = (uint32_t)input_edgy(in);
    size_t carried = header.op != VIRTIO_VSOCK_OP_RW ? 0
                     : shape >> 3 == 28              ? 100
                                                     : min_u64(header.len, DATA_MAX);
    AUTO_BUFFER struct buffer packet = {0};
    buffer_add(&packet, &header, sizeof header - (shape >> 3 == 27 && !carried));
    buffer_add(&packet, from_guest, carried);
    driver_offer(&world->driver, FROM_GUEST, &packet, 0, (uint8_t)input_number(in, 1));
}

static void call_guest(struct world *world, int channel)
{
    int pair[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    AUTO_FDS struct message_fds theirs = {{pair[1]}, 1};
    message_send(channel, "", 1, &theirs, MSG_DONTWAIT);
    keep_end(world, pair[0]);
}

static void act_as_host(struct world *world, struct input *in)
{
    unsigned action = input_choice(in, 8), which = input_choice(in, ENDS);
    int *end = &world->ends[which], *channel = &world->channels[which % PORTS];
    if (action == 0) {
        send(*end, from_host, min_u64(input_edgy(in), DATA_MAX), MSG_DONTWAIT);
    } else if (action == 1) {
        ssize_t got = recv(*end, received, min_u64(input_edgy(in), DATA_MAX), MSG_DONTWAIT);
        require(got <= 0 || memcmp(received, from_guest, (size_t)got) == 0);
    } else if (action < 4) {
        shutdown(*end, action == 2 ? SHUT_RD : SHUT_WR);
    } else if (action < 6) {
        close_fd(action == 4 ? end : channel);
    } else {
        call_guest(world, *channel);
    }
}

static void collect(struct world *world)
{
    AUTO_BUFFER struct buffer packet = {0};
    struct virtio_vsock_hdr header;
    while (driver_take(&world->driver, FROM_GUEST, &packet))
        continue;
    while (driver_take(&world->driver, TO_GUEST, &packet)) {
        require(packet.size >= sizeof header);
        memcpy(&header, packet.data, sizeof header);
        require(header.len == packet.size - sizeof header && header.dst_cid == GUEST_CID);
        require((header.len > 0) == (header.op == VIRTIO_VSOCK_OP_RW));
        require(memcmp(packet.data + sizeof header, from_host, header.len) == 0);
    }
    for (size_t i = 0; i < PORTS; i++) {
        struct message_fds given;
        while (message_receive(world->channels[i], &(char){0}, 1, &given, MSG_DONTWAIT) > 0)
            require(given.count == 1), keep_end(world, given.fds[0]);
    }
}

static void take_step(struct world *world, struct input *in)
{
    unsigned step = input_choice(in, 4);
    if (step < 2) {
        send_packet(world, in);
    } else if (step == 2) {
        act_as_host(world, in);
    } else {
        size_t room = min_u64(input_edgy(in), 80 * KIB);
        uint8_t cuts = (uint8_t)input_number(in, 1);
        for (unsigned left = 1 + input_choice(in, 8); left > 0; left--)
            driver_offer(&world->driver, TO_GUEST, &(struct buffer){0}, room, cuts);
    }
    driver_settle(world->driver.device);
    collect(world);
}

void fuzz_one(struct input *in)
{
    struct world world = {0};
    AUTO_FDS struct message_fds theirs = {.count = PORTS};
    struct error err;
    memset(world.ends, -1, sizeof world.ends);
    for (size_t i = 0; i < PORTS; i++)
        require(message_pair(&world.channels[i], &theirs.fds[i]) == 0);
    driver_start(&world.driver, vsock_open(theirs.fds, PORTS, &err), input_choice(in, 2));
    while (in->size > 0 && !world.driver.device->broken)
        take_step(&world, in);
    driver_close(&world.driver);
    for (size_t i = 0; i < ENDS; i++)
        close_fd(&world.ends[i]);
    for (size_t i = 0; i < PORTS; i++)
        close_fd(&world.channels[i]);
}
