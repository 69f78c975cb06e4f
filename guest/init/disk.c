#include "disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "guest_protocol.h"

#define SUPERBLOCK_AT 1024

/* Fields of ext4's superblock, counted in 32-bit words. The kernel works out the free counts and
 * the overhead again when it mounts. */
enum {
    INODE_COUNT = 0,
    BLOCK_COUNT = 1,
    FREE_BLOCKS = 3,
    FREE_INODES = 4,
    INODES_PER_GROUP = 10,
    OVERHEAD = 146,
    SUPERBLOCK_WORDS = 256,
};

int disk_mount(const char *target, uint64_t groups, struct error *err)
{
    /* While the device stays open, the mount finds the change in the cache, with no trip out. */
    AUTO_CLOSE int device = open(DISK_DEVICE, O_RDWR | O_CLOEXEC);
    uint32_t super[SUPERBLOCK_WORDS];
    if (device < 0 || pread_full(device, super, sizeof super, SUPERBLOCK_AT) != sizeof super)
        return fail_errno(err, "read the root disk");
    super[INODE_COUNT] = (uint32_t)groups * super[INODES_PER_GROUP];
    super[BLOCK_COUNT] = (uint32_t)groups * GUEST_GROUP_BLOCKS;
    super[FREE_BLOCKS] = super[FREE_INODES] = super[OVERHEAD] = 0;
    if (pwrite_full(device, super, sizeof super, SUPERBLOCK_AT) < 0)
        return fail_errno(err, "size the root disk");
    if (mount(DISK_DEVICE, target, "ext4", MS_NOATIME,
              "noinit_itable,no_prefetch_block_bitmaps,nobarrier,noblock_validity") < 0)
        return fail_errno(err, "mount the root image");
    return 0;
}

int disk_limit(uint64_t free_bytes, struct error *err)
{
    struct statfs space;
    if (statfs("/", &space) < 0)
        return fail_errno(err, "measure the root disk");
    uint64_t wanted = free_bytes / GUEST_BLOCK_SIZE;
    if (space.f_bavail <= wanted)
        return 0;
    AUTO_CLOSE int setting = open("/sys/fs/ext4/vda/reserved_clusters", O_WRONLY | O_CLOEXEC);
    if (setting < 0 || dprintf(setting, "%" PRIu64, (uint64_t)space.f_bfree - wanted) < 0)
        return fail_errno(err, "limit the root disk");
    return 0;
}
