/* Slow requests, through the device: others are answered first, and nothing is lost. Each test
 * offers all its requests before the device runs, so the order of the answers does not depend on
 * timing. */
#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../core/driver.h"
#include "base/fd.h"
#include "stage/stage.h"
#include "virtio/fs.h"
#include "virtio/vhost_user.h"

#define REQUESTS 1
#define SLOT_BYTES 0x4000
#define PATIENCE_MS 60000

static struct driver *driver;
static unsigned offered;

static void start(struct client *client)
{
    struct error err;
    if (!client->server)
        client_start(client);
    driver = driver_open(fs_open(&err));
    assert_int_equal(fs_attach(driver->device, client->server, &err), 0);
    driver_start(driver);
    offered = 0;
}

static char *slot(unsigned number, bool reply)
{
    return driver->ram + DRIVER_BUFFERS_AT + (size_t)(2 * number + reply) * SLOT_BYTES;
}

static void offer(uint32_t opcode, int64_t node, const void *in, size_t size, const char *data)
{
    struct vring *ring = &driver->rings[REQUESTS];
    struct fuse_in_header header = {sizeof header + size + strlen(data), opcode, 1, (uint64_t)node};
    char *request = slot(offered, false);
    uint64_t address = (uint64_t)(request - driver->ram);
    stpcpy(mempcpy(mempcpy(request, &header, sizeof header), in, size), data);
    uint16_t head = (uint16_t)(2 * offered);
    ring->desc[head] = (struct vring_desc){address, header.len, VRING_DESC_F_NEXT, head + 1};
    ring->desc[head + 1] =
        (struct vring_desc){address + SLOT_BYTES, SLOT_BYTES, VRING_DESC_F_WRITE};
    ring->avail->ring[offered] = head;
    ring->avail->idx = (uint16_t)++offered;
}

static void offer_write(int64_t node, uint64_t offset, const char *text)
{
    struct fuse_write_in in = {.offset = offset, .size = (uint32_t)strlen(text)};
    offer(FUSE_WRITE, node, &in, sizeof in, text);
}

static void offer_quick_one(void)
{
    offer(FUSE_GETATTR, FUSE_ROOT_ID, "", 0, "");
}

/* A digit for each request, as they are answered. */
static const char *await_order(void)
{
    static char order[DRIVER_QUEUE_SIZE];
    const struct vring_used *used = driver->rings[REQUESTS].used;
    while (used->idx < offered)
        assert_true(loop_step(&driver->device->loop, PATIENCE_MS) > 0);
    memset(order, 0, sizeof order);
    for (unsigned i = 0; i < offered; i++)
        order[i] = (char)('0' + used->ring[i].id / 2);
    return order;
}

static int error_of(unsigned number)
{
    struct fuse_out_header header;
    memcpy(&header, slot(number, true), sizeof header);
    return header.error;
}

static void writes_wait_for_a_long_copy_and_others_do_not(void **state)
{
    struct client *client = *state;
    client_shell(client, "yes | head -c %d > big; head -c -4096 big > small", (int)STAGE_SLOW_COPY);
    start(client);
    int64_t big = client_find(client, "big");
    offer_write(big, 0, "A");
    offer_write(big, 2, "B");
    offer_write(client_find(client, "small"), 0, "C");
    offer_quick_one();
    assert_string_equal(await_order(), "2301");
    assert_int_equal(client_read(client, big, 0, 6), 6);
    assert_memory_equal(client->reply, "A\nB\ny\n", 6);
    assert_int_equal(client_status(client, big).size, STAGE_SLOW_COPY);
    driver_close(driver);
}

static void a_copy_under_way_counts_against_the_cap(void **state)
{
    struct client *client = *state;
    client_shell(client, "yes | head -c %d | tee one > two", (int)(2 * STAGE_SLOW_COPY));
    client->settings.stage_bytes = 3 * STAGE_SLOW_COPY;
    start(client);
    offer_write(client_find(client, "one"), 0, "A");
    offer_write(client_find(client, "two"), 0, "B");
    assert_string_equal(await_order(), "10");
    assert_int_equal(error_of(0), 0);
    assert_int_equal(error_of(1), -ENOSPC);
    driver_close(driver);
}

static void a_file_may_be_removed_and_forgotten_during_its_copy(void **state)
{
    struct client *client = *state;
    client_shell(client, "yes | head -c %d > big", (int)STAGE_SLOW_COPY);
    start(client);
    int64_t big = client_find(client, "big");
    assert_int_equal(client_remove(client, "big", false), 0);
    offer_write(big, 0, "A");
    offer(FUSE_FORGET, big, &(struct fuse_forget_in){UINT64_MAX}, sizeof(uint64_t), "");
    assert_string_equal(await_order(), "10");
    assert_int_equal(error_of(0), -ESTALE);
    assert_int_equal(faccessat(client->stage, "2", F_OK, 0), -1);
    driver_close(driver);
}

static void a_chain_that_is_changed_while_set_aside_is_checked_again(void **state)
{
    struct client *client = *state;
    client_shell(client, "yes | head -c %d > big", (int)STAGE_SLOW_COPY);
    start(client);
    offer_write(client_find(client, "big"), 0, "A");
    driver->device->type->notified(driver->device, REQUESTS);
    driver->rings[REQUESTS].desc[1].addr = DRIVER_MEMORY;
    while (!driver->fault[0])
        assert_true(loop_step(&driver->device->loop, PATIENCE_MS) > 0);
    assert_non_null(strstr(driver->fault, "outside memory"));
    driver_close(driver);
}

static void stopping_a_vhost_user_queue_answers_what_is_set_aside(void **state)
{
    struct client *client = *state;
    client_shell(client, "yes | head -c %d > big", (int)STAGE_SLOW_COPY);
    start(client);
    int ends[2];
    struct vhost_user vhost;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    AUTO_CLOSE int qemu = ends[1];
    assert_int_equal(vhost_user_open(&vhost, driver->device, ends[0], &(struct error){0}), 0);
    offer_write(client_find(client, "big"), 0, "A");
    driver->device->type->notified(driver->device, REQUESTS);
    const struct vring_used *used = driver->rings[REQUESTS].used;
    assert_int_equal(used->idx, 0);

    struct {
        uint32_t type, version, size, queue, next;
    } get_base = {11, 1, 8, REQUESTS};
    assert_int_equal(write_full(qemu, &get_base, sizeof get_base), 0);
    vhost.socket.ready(&vhost.socket, EPOLLIN);
    assert_int_equal(read_full(qemu, &get_base, sizeof get_base), sizeof get_base);
    assert_int_equal(get_base.next, 1);
    assert_int_equal(used->idx, 1);
    assert_int_equal(error_of(0), 0);

    /* The errand's bell rings after all, on a queue that runs again. */
    driver->device->queues[REQUESTS].running = true;
    driver_settle(driver);
    assert_int_equal(used->idx, 1);
    vhost_user_close(&vhost);
    driver_close(driver);
}

static void a_read_from_the_hosts_disk_lets_others_pass(void **state)
{
    struct client *client = *state;
    client_shell(client, "seq 1000000 > cold; sync cold");
    AUTO_CLOSE int fd = openat(client->top, "cold", O_RDONLY | O_CLOEXEC);
    char byte;
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    if (preadv2(fd, &(struct iovec){&byte, 1}, 1, 6 * MIB, RWF_NOWAIT) >= 0 || errno != EAGAIN) {
        print_message("the file system of /tmp does not say when a read would wait\n");
        skip();
    }
    /* Now and then the disk answers before the kernel has said that it would have to wait. */
    bool passed = false;
    for (int tries = 0; tries < 50 && !passed; tries++) {
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        start(client);
        struct fuse_read_in in = {.offset = 2, .size = 4};
        offer(FUSE_READ, client_find(client, "cold"), &in, sizeof in, "");
        offer_quick_one();
        passed = strcmp(await_order(), "10") == 0;
        assert_memory_equal(slot(0, true) + sizeof(struct fuse_out_header), "2\n3\n", 4);
        driver_close(driver);
    }
    assert_true(passed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(writes_wait_for_a_long_copy_and_others_do_not),
        CLIENT_TEST(a_copy_under_way_counts_against_the_cap),
        CLIENT_TEST(a_file_may_be_removed_and_forgotten_during_its_copy),
        CLIENT_TEST(a_chain_that_is_changed_while_set_aside_is_checked_again),
        CLIENT_TEST(stopping_a_vhost_user_queue_answers_what_is_set_aside),
        CLIENT_TEST(a_read_from_the_hosts_disk_lets_others_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
