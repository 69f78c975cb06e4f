/* The channel between the supervisor and the guest's init. Both ends come from one build and
 * share a byte order. The host trusts nothing that it reads here.
 *
 * When init is ready it connects to GUEST_CHANNEL_PORT. That one connection carries frames both
 * ways. For each command the host then makes one connection per standard stream to the same port in
 * the guest, and starts it with a struct guest_stream; the rest is that stream's bytes.
 *
 * A guest that is resumed from a snapshot finds all its connections reset. The host then makes the
 * new channel, as the stream GUEST_STREAM_CHANNEL, so that no other program can pose as init. It
 * starts with a struct guest_setup, and init answers GUEST_RESUMED. */
#pragma once

#include <stdint.h>

#define GUEST_CID 3
#define GUEST_CHANNEL_PORT 1024
#define GUEST_FIRST_DOOR_PORT 1025 /* door i has this port + i */

#define GUEST_UID 1000 /* the unprivileged user, and its group */
#define GUEST_USER "guest"
#define GUEST_HOME "/home/guest"
#define GUEST_WORKSPACE "/workspace"
/* What belongs to one run, and is in no image made from it. */
#define GUEST_RUN_FOLDER "/run/scant"
#define GUEST_HELPERS GUEST_RUN_FOLDER "/bin"     /* first on PATH, with --sudo */
#define GUEST_CAS GUEST_RUN_FOLDER "/ca.pem"      /* the run's CA comes first */
#define GUEST_JAVA_CAS GUEST_RUN_FOLDER "/ca.jks" /* each Java in an image has a link to this */
/* Has a file, named by its id, for each command whose background processes wrote after its end. */
#define GUEST_LATE_OUTPUT GUEST_RUN_FOLDER "/output"
#define GUEST_LATE_OUTPUT_MAX (1u << 20)      /* of one command */
#define GUEST_LATE_OUTPUT_ALL_MAX (16u << 20) /* of all */
/* The host's own TERM may name a terminal that the guest does not know, or the filter spoils. */
#define GUEST_TERMINAL_NAME "xterm-256color"
#define GUEST_FS_TAG "workspace"
/* Reading this of the workspace waits until a folder is worth listing, and gives its path. It gives
 * "/" when there are changes of the host's: reading the second then gives those, and nothing once
 * the guest has had them all. */
#define GUEST_FS_WANTED_XATTR "trusted.scant.wanted"
#define GUEST_FS_CHANGES_XATTR "trusted.scant.changes"
#define GUEST_FS_CHANGES_MAX 16384
/* Setting this of the workspace to a uint64_t, as in guest_setup's time, sets the files' clock. */
#define GUEST_FS_CLOCK_XATTR "trusted.scant.clock"

/* See guest/kernel/small-requests.patch for these two. */
#define GUEST_FS_INIT_FLAG (1u << 31)
#define GUEST_FS_UNLESS_FOUND 1 /* as the device number of a new regular file */

/* One change, followed by its name with no NUL. The guest's kernel takes it as it is, by an ioctl
 * on any folder of the mount; see guest/kernel/host-changes.patch. */
struct guest_fs_change {
    uint64_t folder, node; /* FUSE's ids; `node` is 0 unless its content is to be read afresh */
    uint32_t events;       /* inotify's */
    uint32_t name_size;
};
#define GUEST_FS_CHANGE_IOCTL 0x4018e57fu /* _IOW(0xe5, 0x7f, struct guest_fs_change) */

/* Two variables reach init from the kernel's command line: how many block groups of the root image
 * to use, and how many bytes to leave free in them. */
#define GUEST_DISK_GROUPS "disk_groups"
#define GUEST_DISK_FREE "disk_free"
#define GUEST_FOR_TEMPLATE "for_template" /* set if the guest is to be saved as one */
#define GUEST_BLOCK_SIZE 4096
#define GUEST_GROUP_BLOCKS 32768
#define GUEST_GROUPS_MAX 2048
/* After the largest file system, the disk goes on with the kernel's modules, read-only. */
#define GUEST_MODULES_BLOCK ((uint64_t)GUEST_GROUPS_MAX * GUEST_GROUP_BLOCKS)
#define GUEST_MODULES_BLOCKS 16384

/* Starts the line in the kernel's log with which init explains a failure before it has connected.
 */
#define GUEST_INIT_FAILED "init failed: "

#define GUEST_FRAME_MAX (4u << 20)  /* the largest body that the host sends */
#define GUEST_REPLY_MAX (64u << 10) /* the largest that it accepts */

enum guest_frame_type {
    /* From the host. */
    GUEST_SETUP = 1, /* struct guest_setup, and then the places; first, and once */
    GUEST_FILE,      /* struct guest_file, the path and its NUL, the content */
    GUEST_DOORS,     /* see guest_doors.h */
    GUEST_EXEC,      /* struct guest_exec, then strings with NULs: folder, arguments, variables */
    GUEST_RESIZE,    /* struct guest_window */
    GUEST_SIGNAL,    /* a uint32_t signal for the command's process group */
    GUEST_CANCEL,    /* kill the command and all that it started */
    GUEST_SYNC,  /* write cached changes to the workspace, and with a body to the disk too; answered
                    by GUEST_SYNCED */
    GUEST_WATCH, /* see guest_watch.h; before the commands to watch; only the first counts */
    GUEST_CLOCK, /* a uint64_t as in guest_setup's time, after the host's clock has jumped */
    GUEST_CONTAINERS, /* the variables for a container daemon, with NULs; only the first counts */
    /* From the guest. */
    GUEST_EXITED = 64, /* struct guest_exit */
    GUEST_FAILED,      /* text: why init cannot go on */
    GUEST_REPORT,      /* a kind, a NUL, and text: something that init saw */
    GUEST_SYNCED,
    GUEST_EVENTS, /* see guest_watch.h */
    GUEST_RESUMED,
};

struct guest_frame {
    uint32_t type;
    uint32_t id;   /* the command that it is about, or 0 */
    uint32_t size; /* of the body that follows */
};

enum {
    GUEST_HAS_WORKSPACE = 1 << 0,
    GUEST_WORKSPACE_READ_ONLY = 1 << 1,
    /* The mount's top is then a hall, with each share as a folder named by its number. */
    GUEST_HAS_HALL = 1 << 2,
    GUEST_HAS_SUDO = 1 << 3,
};

/* A place is one of these letters, a share's number as one byte, and a path with its NUL. */
enum {
    GUEST_PLACE_READ_ONLY = 'r',
    GUEST_PLACE_WRITABLE = 'w',
    GUEST_PLACE_WORKSPACE = 's', /* a second path to the workspace and all that is mounted in it */
};

struct guest_setup {
    uint64_t time; /* nanoseconds since 1970 */
    uint8_t seed[32];
    uint32_t flags;
    uint32_t owner;    /* of the folders that are made on the way to a place */
    uint32_t programs; /* how many the watch has reported to this host so far */
    uint32_t unused;
};

enum {
    GUEST_FILE_APPEND = 1 << 0,
    GUEST_FILE_IF_MISSING = 1 << 1,
    GUEST_FILE_IF_PRESENT = 1 << 2,
};

/* Missing parent folders are made, with the same owner. S_IFDIR in `mode` makes a folder, and
 * S_IFLNK a symlink to the content. */
struct guest_file {
    uint32_t mode, owner, flags;
};

struct guest_window {
    uint16_t rows, columns;
};

enum {
    GUEST_EXEC_TERMINAL = 1 << 0,        /* stdin and stdout are a terminal */
    GUEST_EXEC_TERMINAL_STDERR = 1 << 1, /* so is stderr, whose connection stays empty */
    GUEST_EXEC_LAST = 1 << 2,            /* when it ends, kill all else and sync the workspace */
    GUEST_EXEC_SYNC_DISK = 1 << 3,       /* and the guest's own disk */
    GUEST_EXEC_BUILTIN = 1 << 4,         /* the first argument names one of init's file tools */
    GUEST_EXEC_NO_SET_ID = 1 << 5,       /* no program gives it more rights than its user has */
};

/* The file tools run as the command's user. They explain a failure on stderr, and exit with its
 * errno. Those of `scant serve` are in guest/init/builtin_tree.c.
 *   read PATH lines|bytes SKIP COUNT
 *   write PATH SIZE                     stdin is the content
 *   edit PATH one|all                   stdin is the old and new texts, with NULs
 *   list PATH DEPTH
 *   search PATH REGEX GLOB FLAGS        FLAGS holds i to ignore case, and f for fixed text
 *   pack PATH, unpack PATH NAME         see protocol/parcel.h */

#define GUEST_USER_GROUPS_MAX 32

/* All zeros is root. */
struct guest_user {
    uint32_t id, group;
    uint32_t group_count, groups[GUEST_USER_GROUPS_MAX];
};

struct guest_exec {
    uint32_t flags, argument_count, variable_count;
    struct guest_user user;
    struct guest_window window;
};

#define GUEST_STREAM_CHANNEL 3

struct guest_stream {
    uint32_t id, fd;
};

enum {
    GUEST_OUT_OF_MEMORY = 1 << 0, /* the kernel killed a process for memory */
    GUEST_OUT_OF_DISK = 1 << 1,
    GUEST_NO_INTERPRETER = 1 << 2, /* the program exists, but its interpreter does not */
    GUEST_NO_FOLDER = 1 << 3,      /* the folder to start in cannot be entered */
    GUEST_MACHINE_SHIFT = 16,      /* above that is e_machine, of an ELF file that did not start */
};

struct guest_exit {
    uint32_t status;      /* as a shell gives it */
    uint32_t start_errno; /* why the command could not start, or 0 */
    uint32_t flags;
};
