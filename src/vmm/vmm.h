/* The parts of scant-vmm. */
#pragma once

#include "base/message.h"
#include "fuse/fuse.h"
#include "jail/jail.h"
#include "protocol/saved.h"
#include "protocol/vmm.h"
#include "virtio/device.h"
#include "virtio/layer.h"

#define VMM_DEVICES_MAX 4

/* What the guest starts from. */
struct vmm_chain {
    struct {
        int state, disk; /* a template has no disk */
    } links[SAVED_CHAIN_MAX];
    size_t count;
};

extern struct vmm_chain vmm_chain;

struct vm;

struct vmm_devices {
    struct vm *vm; /* NULL beside QEMU */
    bool has_resumed;
    int rest; /* an eventfd that calls the devices to rest */
    struct vmm_rester {
        struct watch watch;
        struct device *device;
    } resters[VMM_DEVICES_MAX];
    struct layer *layer;
    struct device *list[VMM_DEVICES_MAX]; /* those of enum vmm_device, then any of the engine's */
    size_t count;
};

/* report.c: tells the supervisor, from any thread. */
void vmm_report(uint32_t type, const char *kind, const char *text);
void vmm_report_with(uint32_t type, const char *kind, const char *text,
                     const struct message_fds *fds);

/* folders.c: call the first before entering the jail, and the second in it. */
#define VMM_MOUNTS_MAX (2 * (1 + FUSE_SHARES_MAX))
size_t vmm_list_mounts(const struct vmm_config *config, struct jail_mount *mounts);
struct fuse_server *vmm_open_server(const struct vmm_config *config, bool has_resumed,
                                    struct error *err);

/* devices.c: the first closes the jail but for its system calls, before any saved state is read. */
int vmm_shut_in(const struct vmm_config *config, struct error *err);
int vmm_devices_open(struct vmm_devices *devices, const struct vmm_config *config,
                     struct error *err);
/* The virtio-fs device, or NULL. */
struct device *vmm_mount_of(const struct vmm_devices *devices);
void vmm_devices_close(struct vmm_devices *devices);
/* Restricts the system calls, and only then opens the workspace and the stage. */
int vmm_confine(struct vmm_devices *devices, const struct vmm_config *config,
                const struct jail_filter *filter, struct error *err);
/* Gives each device its thread. */
int vmm_devices_start(struct vmm_devices *devices, struct error *err);
/* Answers the supervisor until it goes. */
int vmm_serve(struct vmm_devices *devices, struct error *err);

/* save.c: call the first before the devices start. The second answers VMM_SAVE and VMM_SAVE_WHOLE,
 * and fails only if the guest cannot go on. */
int vmm_prepare_to_save(struct vmm_devices *devices, struct error *err);
int vmm_save(struct vmm_devices *devices, bool whole, struct message_fds *files, struct error *err);

/* One for each mode. */
int vmm_run_kvm(const struct vmm_config *config, struct error *err);
int vmm_make_template(const struct vmm_config *config, struct error *err);
int vmm_run_devices(const struct vmm_config *config, struct error *err);
int vmm_become_qemu(const struct vmm_config *config, struct error *err);

/* qemu_devices.c: QEMU connects to sockets in `folder`, or with NULL has them as descriptors. */
void vmm_qemu_devices(const struct vmm_config *config, const char *folder, struct strings *options);

/* qemu_ARCH.c: adds the machine's options, and the start of the kernel's command line. */
extern const char vmm_qemu_loader[];
void vmm_qemu_machine(unsigned cpus, struct strings *options, struct buffer *kernel_arguments);
