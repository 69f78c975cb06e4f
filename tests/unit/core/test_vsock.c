/* The vsock device: ports, credit and half-close, and a guest that lies about each. */
#include "unit.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/message.h"
#include "driver.h"
#include "guest_protocol.h"
#include "virtio/vsock.h"
#include "virtio/vsock_connection.h"

#define OWN_PORT 5000
#define SEND_AT DRIVER_BUFFERS_AT
#define RECEIVE_AT (DRIVER_MEMORY / 2)
#define HEADER sizeof(struct virtio_vsock_hdr)
#define OP(name) VIRTIO_VSOCK_OP_##name

static struct driver *driver;
static int owners[2], channels[2];
static bool buffer_offered;
static uint32_t window, taken;

static int open_device(void **state)
{
    (void)state;
    struct error err;
    for (int i = 0; i < 2; i++)
        assert_int_equal(message_pair(&owners[i], &channels[i]), 0);
    driver = driver_open(vsock_open(channels, 2, &err));
    driver_start(driver);
    buffer_offered = false;
    window = 1000;
    taken = 0;
    return 0;
}

static int close_device(void **state)
{
    (void)state;
    driver_close(driver);
    for (int i = 0; i < 2; i++) {
        close(owners[i]);
        close(channels[i]);
    }
    return 0;
}

static void send_packet(struct virtio_vsock_hdr header, uint32_t carried)
{
    header.src_cid = GUEST_CID;
    header.dst_cid = 2;
    header.type = VIRTIO_VSOCK_TYPE_STREAM;
    header.src_port = header.src_port ? header.src_port : OWN_PORT;
    header.dst_port = header.dst_port ? header.dst_port : GUEST_CHANNEL_PORT;
    header.buf_alloc = window;
    header.fwd_cnt = taken;
    memcpy(driver->ram + SEND_AT, &header, HEADER);
    struct vring_desc parts[] = {{SEND_AT, 5}, {SEND_AT + 5, HEADER - 5 + carried}};
    driver_submit(driver, 1, parts, 2);
}

#define SEND(...) send_packet((struct virtio_vsock_hdr){__VA_ARGS__}, 0)

static void send_data(uint32_t size)
{
    send_packet((struct virtio_vsock_hdr){.op = OP(RW), .len = size}, size);
}

/* The next packet from the device; its operation is 0 if there is none. */
static struct virtio_vsock_hdr receive(void)
{
    struct virtio_vsock_hdr header = {0};
    struct vring_desc parts[] = {{RECEIVE_AT, 7, VRING_DESC_F_WRITE},
                                 {RECEIVE_AT + 7, 4096, VRING_DESC_F_WRITE}};
    if (!buffer_offered)
        driver_submit(driver, 0, parts, 2);
    driver_settle(driver);
    buffer_offered = driver->rings[0].used->idx != driver->rings[0].avail->idx;
    if (!buffer_offered)
        memcpy(&header, driver->ram + RECEIVE_AT, HEADER);
    return header;
}

static int accept_at(int owner)
{
    char byte;
    struct message_fds given;
    assert_int_equal(message_receive(owner, &byte, 1, &given, MSG_DONTWAIT), 1);
    return given.fds[0];
}

static int connect_to_agent(void)
{
    SEND(.op = OP(REQUEST));
    assert_int_equal(receive().op, OP(RESPONSE));
    return accept_at(owners[0]);
}

TEST(only_declared_ports_answer)
{
    static const uint32_t undeclared[] = {1, GUEST_CHANNEL_PORT - 1, GUEST_CHANNEL_PORT + 2,
                                          UINT32_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(undeclared); i++) {
        SEND(.op = OP(REQUEST), .dst_port = undeclared[i]);
        struct virtio_vsock_hdr answer = receive();
        assert_int_equal(answer.op, OP(RST));
        assert_int_equal(answer.src_port, undeclared[i]);
    }
    send_data(10);
    assert_int_equal(receive().op, OP(RST));
    SEND(.op = OP(RST));
    assert_int_equal(receive().op, 0);
}

TEST(each_side_can_go_on_after_the_other_has_finished_sending)
{
    char data[8];
    AUTO_CLOSE int host = connect_to_agent();
    send_data(5);
    SEND(.op = OP(SHUTDOWN), .flags = VIRTIO_VSOCK_SHUTDOWN_SEND);
    assert_int_equal(read_full(host, data, sizeof data), 5);
    assert_int_equal(write(host, "reply", 5), 5);
    shutdown(host, SHUT_WR);
    assert_int_equal(receive().len, 5);
    assert_memory_equal(driver->ram + RECEIVE_AT + HEADER, "reply", 5);
    struct virtio_vsock_hdr end = receive();
    assert_int_equal(end.op, OP(SHUTDOWN));
    assert_true(end.flags & VIRTIO_VSOCK_SHUTDOWN_SEND);
    SEND(.op = OP(SHUTDOWN), .flags = VIRTIO_VSOCK_SHUTDOWN_RCV);
    assert_int_equal(receive().op, OP(RST));
}

TEST(the_device_sends_no_more_than_the_guest_has_room_for)
{
    static const char data[2500];
    AUTO_CLOSE int host = connect_to_agent();
    assert_int_equal(write(host, data, sizeof data), sizeof data);
    assert_int_equal(receive().len, 1000);
    assert_int_equal(receive().op, 0);
    taken = 5000; /* more than was ever sent */
    SEND(.op = OP(CREDIT_UPDATE));
    assert_int_equal(receive().op, 0);
    taken = 400;
    SEND(.op = OP(CREDIT_UPDATE));
    assert_int_equal(receive().len, 400);
}

static void fill_host_socket(void)
{
    for (uint32_t before = UINT32_MAX, now = 0; now != before;) {
        before = now;
        send_data(4096);
        SEND(.op = OP(CREDIT_REQUEST));
        now = receive().fwd_cnt;
    }
}

TEST(a_guest_that_ignores_its_credit_is_cut_off)
{
    AUTO_CLOSE int host = connect_to_agent();
    assert_true(host >= 0);
    fill_host_socket();
    send_data(CONNECTION_WINDOW - 4096);
    assert_int_equal(receive().op, 0);
    send_data(1);
    assert_int_equal(receive().op, OP(RST));
}

TEST(what_was_sent_before_a_reset_still_arrives)
{
    static char data[CONNECTION_WINDOW];
    AUTO_CLOSE int host = connect_to_agent();
    size_t total = 0;
    fill_host_socket();
    SEND(.op = OP(CREDIT_REQUEST));
    size_t sent = receive().fwd_cnt + 4096;
    SEND(.op = OP(RST));
    for (ssize_t got; (got = recv(host, data, sizeof data, MSG_DONTWAIT)) > 0;
         driver_settle(driver))
        total += (size_t)got;
    assert_int_equal(total, sent);
}

TEST(a_length_beyond_the_buffer_ends_the_connection)
{
    char byte;
    AUTO_CLOSE int host = connect_to_agent();
    send_packet((struct virtio_vsock_hdr){.op = OP(RW), .len = 11}, 10);
    assert_int_equal(receive().op, OP(RST));
    assert_int_equal(read(host, &byte, 1), 0);
}

TEST(doors_cannot_take_the_connections_of_the_agent_channel)
{
    for (uint32_t i = 1; i <= VSOCK_CONNECTIONS_MAX + 1; i++) {
        int door = i <= VSOCK_DOOR_CONNECTIONS_MAX;
        if (i == VSOCK_DOOR_CONNECTIONS_MAX + 1) {
            SEND(.op = OP(REQUEST), .src_port = i, .dst_port = GUEST_FIRST_DOOR_PORT);
            assert_int_equal(receive().op, OP(RST));
        }
        SEND(.op = OP(REQUEST), .src_port = i, .dst_port = GUEST_CHANNEL_PORT + door);
        assert_int_equal(receive().op, i <= VSOCK_CONNECTIONS_MAX ? OP(RESPONSE) : OP(RST));
        if (i <= VSOCK_CONNECTIONS_MAX) {
            close(accept_at(owners[door]));
            assert_int_equal(receive().op, OP(SHUTDOWN));
        }
    }
}

TEST(the_host_can_call_the_guest_and_hears_a_refusal)
{
    int ends[2];
    char byte;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_int_equal(message_send(owners[1], "", 1, &(struct message_fds){{ends[1]}, 1}, 0), 0);
    close(ends[1]);
    struct virtio_vsock_hdr call = receive();
    assert_int_equal(call.op, OP(REQUEST));
    assert_int_equal(call.dst_port, GUEST_FIRST_DOOR_PORT);
    SEND(.op = OP(RST), .src_port = call.dst_port, .dst_port = call.src_port);
    assert_int_equal(recv(ends[0], &byte, 1, MSG_DONTWAIT), 0);
    close(ends[0]);
}

TEST(a_short_packet_halts_the_device)
{
    driver_submit(driver, 1, &(struct vring_desc){SEND_AT, HEADER - 1}, 1);
    assert_non_null(strstr(driver->fault, "shorter than its header"));
}

#define WITH_DEVICE(test) cmocka_unit_test_setup_teardown(test, open_device, close_device)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(only_declared_ports_answer),
        WITH_DEVICE(each_side_can_go_on_after_the_other_has_finished_sending),
        WITH_DEVICE(the_device_sends_no_more_than_the_guest_has_room_for),
        WITH_DEVICE(a_guest_that_ignores_its_credit_is_cut_off),
        WITH_DEVICE(what_was_sent_before_a_reset_still_arrives),
        WITH_DEVICE(a_length_beyond_the_buffer_ends_the_connection),
        WITH_DEVICE(doors_cannot_take_the_connections_of_the_agent_channel),
        WITH_DEVICE(the_host_can_call_the_guest_and_hears_a_refusal),
        WITH_DEVICE(a_short_packet_halts_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
