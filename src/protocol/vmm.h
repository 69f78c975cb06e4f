/* What passes between the supervisor and scant-vmm. The helper trusts the supervisor; the
 * supervisor trusts nothing that comes back. The helper starts no guest before it has its
 * configuration. Ahead of that come the links of the chain that it starts from, oldest first: each
 * is one byte with its state and, unless it is a template, its disk. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* In the libexec folder. */
#define VMM_PROGRAM "scant-vmm"
#define VMM_KERNEL "boot/kernel"
#define VMM_MODULES "boot/modules" /* may be missing */
#define VMM_INITRAMFS "boot/initramfs"

/* The descriptors that it starts with; those that a mode does not use are /dev/null. The guest
 * kernel's log goes to stdout. */
enum {
    VMM_FD_CONTROL = 3,
    VMM_FD_KVM,
    VMM_FD_IMAGE,
    VMM_FD_LAYER,
    VMM_FD_TEMPLATE,                            /* to write */
    VMM_FD_EXTRA,                               /* for the FUSE server */
    VMM_FD_FIRST_VHOST,                         /* a socket for each enum vmm_device */
    VMM_FD_FIRST_PORT = VMM_FD_FIRST_VHOST + 3, /* the channel of each vsock port */
};

enum vmm_device {
    VMM_DISK,
    VMM_VSOCK,
    VMM_WORKSPACE
};

enum vmm_mode {
    VMM_KVM,      /* the whole machine */
    VMM_TEMPLATE, /* boot, save the guest and exit; it has no workspace and no port */
    VMM_DEVICES,  /* the devices, for QEMU */
    VMM_QEMU,     /* enter a jail and become QEMU */
    VMM_TRY_JAIL, /* enter a jail and exit */
};

#define FUSE_PATTERNS_MAX 16384
#define FUSE_SHARES_MAX 19 /* besides the workspace */
#define FUSE_SHARE_BYTES_MAX 16384

/* A share is one of these letters and three strings with their NULs: a host folder, the folder of
 * its stage or "", and a detail. */
enum share_kind {
    SHARE_WORKSPACE = 'w', /* in no list of shares */
    SHARE_MOUNT = 'm',
    SHARE_GIT = 'g',       /* git's folder; detail: the index in it */
    SHARE_WORK_TREE = 't', /* the tracked files around the workspace; detail: the way to that */
    SHARE_HISTORY = 'h',   /* only a stage */
};

/* For the workspace's server. */
struct fuse_settings {
    uint32_t owner; /* the guest's user and group */
    uint64_t stage_bytes, stage_files;
    uint64_t last_file; /* a stage numbers its files from the next */
    char patterns[FUSE_PATTERNS_MAX];
    bool tells_reads, follows;
    int descriptors;                   /* how many the VMM may have open */
    char shares[FUSE_SHARE_BYTES_MAX]; /* an empty string ends them */
};

struct vmm_config {
    uint32_t mode, cpus, port_count;
    bool has_mount, has_extra;
    bool resumes; /* from the chain's memory, and not only on its disk and stages */
    uint64_t memory, disk_limit;
    char kernel_arguments[256];
    char qemu[PATH_MAX];
    char workspace[PATH_MAX]; /* "" if the mount has only other shares */
    char stage[PATH_MAX];     /* "" for a read-only workspace */
    struct fuse_settings fuse;
};

static inline int vmm_device_count(const struct vmm_config *config)
{
    return 1 + (config->has_mount ? VMM_WORKSPACE : VMM_VSOCK);
}

/* After the configuration, a request is one of these bytes. */
enum {
    VMM_SAVE_DISK, /* with the file to export it to */
    VMM_SYNC,      /* show the host's files as they are; may have the list of applied paths */
    VMM_SYNC_ROLLED_BACK, /* the same, for paths that were applied from a later state */
    /* Add a link to the chain, or start a new one. With its file, the disk's next, and on kvm the
     * VMM's pagemap. */
    VMM_SAVE,
    VMM_SAVE_WHOLE,
    VMM_UNPIN,    /* the stages' files are shared now. It may have the frozen disk, read-only */
    VMM_SAVE_HOT, /* with a template and the VMM's pagemap */
};

enum vmm_event_type {
    VMM_FAILED = 1,   /* it could not start, or could not do as asked */
    VMM_FAULT,        /* the guest has misused a device, which has halted */
    VMM_STOPPED,      /* the guest stopped; `text` is "" if it reset itself */
    VMM_NOTICE,       /* from the FUSE server, or VMM_NOTICE_CROWDED */
    VMM_BAD_TEMPLATE, /* it was not saved, or the guest boots cold instead */
    VMM_SAVED, /* it is written; a link comes with its disk, and is no snapshot if there is a `text`
                */
    VMM_DISK_FULL,        /* the disk has halted at a hard cap */
    VMM_NOT_SAVED,        /* and nothing has changed */
    VMM_RESUMED,          /* before any guest code runs */
    VMM_ENGINES_OWN = 32, /* from here on, they are between an engine and its own helper */
};

/* The `kind` of a notice that a port, whose index is the text, has been refused a connection. */
#define VMM_NOTICE_CROWDED "crowded"
/* The `kind` of a bad template, if no other would fare better on this host. */
#define VMM_HOSTS_FAULT "host"

struct vmm_event {
    uint32_t type;
    char kind[32];
    char text[PATH_MAX];
};
