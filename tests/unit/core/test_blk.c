/* The queue, the virtio-mmio transport and the disk, against a driver that does not play fair. */
#include "unit.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "driver.h"
#include "virtio/blk.h"

#define LIMIT_BLOCKS 64
#define HEADER_AT DRIVER_BUFFERS_AT
#define STATUS_AT (DRIVER_BUFFERS_AT + 0x100)
#define TABLE_AT (DRIVER_BUFFERS_AT + 0x1000)
#define DATA_AT (DRIVER_BUFFERS_AT + 0x10000)
#define WRITE VRING_DESC_F_WRITE
#define NEXT VRING_DESC_F_NEXT
#define INDIRECT VRING_DESC_F_INDIRECT

static int image, file;
static struct layer *layer;
static struct driver *driver;

static void open_disk(void)
{
    struct error err;
    char block[LAYER_BLOCK];
    image = memfd_create("image", 0);
    file = memfd_create("layer", 0);
    for (int fill = 'a'; fill <= 'c'; fill++)
        assert_int_equal(write_full(image, memset(block, fill, sizeof block), sizeof block), 0);
    layer = layer_open(image, file, LIMIT_BLOCKS * LAYER_BLOCK, &err);
    driver = driver_open(blk_open(layer, &err));
}

static void close_disk(void)
{
    driver_close(driver);
    layer_close(layer);
    close(image);
    close(file);
}

static void expect_fault(const char *words)
{
    if (!strstr(driver->fault, words))
        fail_msg("wanted '%s', got '%s'", words, driver->fault);
    assert_true(driver_read(driver, VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET);
    close_disk();
}

/* The header and the data are each split at an odd place. */
static int request(uint32_t type, uint64_t sector, uint32_t size)
{
    struct virtio_blk_outhdr header = {type, 0, sector};
    uint16_t way = type == VIRTIO_BLK_T_IN ? WRITE : 0;
    memcpy(driver->ram + HEADER_AT, &header, sizeof header);
    driver->ram[STATUS_AT] = 99;
    struct vring_desc parts[] = {{HEADER_AT, 3},
                                 {HEADER_AT + 3, sizeof header - 3},
                                 {DATA_AT, 101, way},
                                 {DATA_AT + 101, size - 101, way},
                                 {STATUS_AT, 1, WRITE}};
    driver_submit(driver, 0, parts, ARRAY_SIZE(parts));
    return driver->ram[STATUS_AT];
}

TEST(writes_cover_the_image_and_never_reach_it)
{
    char stored[2][LAYER_BLOCK];
    open_disk();
    driver_start(driver);
    memset(driver->ram + DATA_AT, 'w', LAYER_BLOCK);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 8, LAYER_BLOCK), VIRTIO_BLK_S_OK);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 40, LAYER_BLOCK), VIRTIO_BLK_S_OK);
    memset(driver->ram + DATA_AT, 'x', 7 * LAYER_BLOCK);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 0, 7 * LAYER_BLOCK), VIRTIO_BLK_S_OK);
    for (size_t at = 0; at < 7 * LAYER_BLOCK; at++)
        assert_int_equal(driver->ram[DATA_AT + at], "awc\0\0w\0"[at / LAYER_BLOCK]);
    assert_int_equal(driver->rings[0].used->ring[2].len, 7 * LAYER_BLOCK + 1);

    assert_int_equal(pread(image, stored[0], 1, LAYER_BLOCK), 1);
    assert_int_equal(stored[0][0], 'b');
    assert_int_equal(pread(file, stored[0], LAYER_BLOCK, LAYER_BLOCK), LAYER_BLOCK);
    assert_int_equal(pread(file, stored[1], LAYER_BLOCK, 5 * LAYER_BLOCK), LAYER_BLOCK);
    assert_null(memmem(stored, sizeof stored, "wwwwww", 6));
    assert_memory_not_equal(stored[0], stored[1], 16);
    assert_memory_not_equal(stored[0], stored[0] + 16, 16);
    close_disk();
}

TEST(requests_outside_the_disk_fail_and_writes_past_the_cap_halt_it)
{
    open_disk();
    driver_start(driver);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 8 * (LAYER_BLOCKS - 1), LAYER_BLOCK), 0);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 8 * LAYER_BLOCKS, LAYER_BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, UINT64_MAX - 7, LAYER_BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 1, LAYER_BLOCK), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(VIRTIO_BLK_T_IN, 0, 512), VIRTIO_BLK_S_IOERR);
    assert_int_equal(request(77, 0, LAYER_BLOCK), VIRTIO_BLK_S_UNSUPP);
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 8 * (LIMIT_BLOCKS - 1), LAYER_BLOCK), 0);
    assert_string_equal(driver->fault, "");
    assert_int_equal(request(VIRTIO_BLK_T_OUT, 8 * LIMIT_BLOCKS, LAYER_BLOCK), VIRTIO_BLK_S_IOERR);
    expect_fault("wrote past the 256 KiB");
}

TEST(misshapen_chains_halt_the_device)
{
    static const struct {
        const char *fault;
        struct vring_desc table[2], indirect;
    } cases[] = {
        {"loops", {{HEADER_AT, 8, NEXT, 1}, {HEADER_AT, 8, NEXT, 0}}},
        {"loops", {{HEADER_AT, 0, NEXT, 0}}},
        {"leads out", {{HEADER_AT, 16, NEXT, DRIVER_QUEUE_SIZE}}},
        {"outside memory", {{DRIVER_MEMORY - 15, 16}}},
        {"outside memory", {{UINT64_MAX - 7, 16}}},
        {"follows a writable", {{STATUS_AT, 1, WRITE | NEXT, 1}, {HEADER_AT, 16}}},
        {"no header", {{HEADER_AT, 15, NEXT, 1}, {STATUS_AT, 1, WRITE}}},
        {"no room for its status", {{HEADER_AT, 16}}},
        {"indirect table", {{TABLE_AT, 16, INDIRECT}}, {TABLE_AT, 16, INDIRECT}},
        {"indirect table", {{TABLE_AT, 17, INDIRECT}}},
        {"indirect table", {{TABLE_AT, 16, INDIRECT | NEXT, 1}}},
        {"indirect table", {{TABLE_AT, 16 * (CHAIN_PARTS_MAX + 1), INDIRECT}}},
        {"indirect table", {{DRIVER_MEMORY - 8, 16, INDIRECT}}},
        {"leads out", {{TABLE_AT, 0, INDIRECT}}},
        {"loops", {{TABLE_AT, 16, INDIRECT}}, {HEADER_AT, 16, NEXT, 0}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        open_disk();
        driver_start(driver);
        memcpy(driver->rings[0].desc, cases[i].table, sizeof cases[i].table);
        memcpy(driver->ram + TABLE_AT, &cases[i].indirect, sizeof cases[i].indirect);
        driver_offer(driver, 0, 0);
        assert_int_equal(driver->rings[0].used->idx, 0);
        expect_fault(cases[i].fault);
    }
}

TEST(a_chain_may_have_as_many_parts_as_the_limit_and_no_more)
{
    for (uint16_t direct = 0; direct <= 1; direct++) {
        open_disk();
        driver_start(driver);
        struct vring_desc *table = (struct vring_desc *)(void *)(driver->ram + TABLE_AT);
        for (uint16_t i = 0; i < CHAIN_PARTS_MAX - 1; i++)
            table[i] = (struct vring_desc){DATA_AT, 1, NEXT, i + 1};
        table[CHAIN_PARTS_MAX - 1] = (struct vring_desc){STATUS_AT, 1, WRITE};
        struct vring_desc parts[] = {{DATA_AT, 1}, {TABLE_AT, 16 * CHAIN_PARTS_MAX, INDIRECT}};
        driver_submit(driver, 0, parts + 1 - direct, 1 + direct);
        assert_int_equal(driver->rings[0].used->idx, !direct);
        if (direct)
            expect_fault("too large");
        else
            close_disk();
    }
}

TEST(a_ring_that_claims_too_much_halts_the_device)
{
    open_disk();
    driver_start(driver);
    driver->rings[0].avail->idx = DRIVER_QUEUE_SIZE;
    driver_offer(driver, 0, 0);
    expect_fault("more chains");
}

TEST(queues_are_checked_when_they_start_and_frozen_after)
{
    static const struct {
        uint32_t offset, value;
        bool after_start;
        const char *fault;
    } cases[] = {
        {VIRTIO_MMIO_QUEUE_NUM, 0, false, "power of two"},
        {VIRTIO_MMIO_QUEUE_NUM, 12, false, "power of two"},
        {VIRTIO_MMIO_QUEUE_NUM, 512, false, "power of two"},
        {VIRTIO_MMIO_QUEUE_DESC_HIGH, 1, false, "outside memory"},
        {VIRTIO_MMIO_QUEUE_USED_LOW, DRIVER_MEMORY - 8, false, "outside memory"},
        {VIRTIO_MMIO_QUEUE_AVAIL_LOW, 0x101, false, "misaligned"},
        {VIRTIO_MMIO_STATUS, 0, false, "before its features"},
        {VIRTIO_MMIO_QUEUE_NUM, 8, true, "changed after"},
        {VIRTIO_MMIO_QUEUE_USED_LOW, 0, true, "changed after"},
        {VIRTIO_MMIO_STATUS, 0, true, "a second time"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        open_disk();
        if (cases[i].after_start)
            driver_start(driver);
        driver_write(driver, cases[i].offset, cases[i].value);
        driver_start(driver);
        expect_fault(cases[i].fault);
    }
}

TEST(reads_past_the_configuration_give_zeros)
{
    open_disk();
    assert_int_equal(driver_read(driver, VIRTIO_MMIO_CONFIG), LAYER_BLOCKS * 8);
    for (uint64_t at = VIRTIO_MMIO_CONFIG + DEVICE_CONFIG_MAX - 3; at < MMIO_SIZE; at++)
        assert_int_equal(driver_read(driver, at), 0);
    close_disk();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_cover_the_image_and_never_reach_it),
        cmocka_unit_test(requests_outside_the_disk_fail_and_writes_past_the_cap_halt_it),
        cmocka_unit_test(misshapen_chains_halt_the_device),
        cmocka_unit_test(a_chain_may_have_as_many_parts_as_the_limit_and_no_more),
        cmocka_unit_test(a_ring_that_claims_too_much_halts_the_device),
        cmocka_unit_test(queues_are_checked_when_they_start_and_frozen_after),
        cmocka_unit_test(reads_past_the_configuration_give_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
