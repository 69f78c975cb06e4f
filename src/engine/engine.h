/* Starting a guest, on any engine. Stopping one is the same everywhere: kill its processes. */
#pragma once

#include "base/digest.h"
#include "base/process.h"
#include "plan/plan.h"
#include "protocol/vmm.h"

#define ENGINE_PROCESSES_MAX 2
#define ENGINE_BOOT_SECONDS 300

struct engine {
    enum engine_name name; /* never ENGINE_AUTO */
    int kvm;
    char *qemu;
    const char *uri;       /* libvirt's */
    struct error fallback; /* why `auto` did not take kvm, or why libvirt must emulate; or empty */
};

#define ENGINE_NONE ((struct engine){.kvm = -1})

/* Starts nothing, and does not wait for a boot to find that an engine cannot work. */
int engine_choose(struct engine *engine, enum engine_name wanted, struct error *err);
void engine_close(struct engine *engine);
#define AUTO_ENGINE __attribute__((cleanup(engine_close)))
/* What stands between a guest and the host, as a clause. */
const char *engine_boundary(const struct engine *engine);
/* Changes whenever scant, the VMM, the kernel or init does. */
int engine_build_id(struct digest *id, struct error *err);

/* None of the descriptors is taken. */
struct guest_parts {
    const struct plan *plan;
    const char *id;           /* the run's */
    int image, template_file; /* the template may be -1 */
    int folder;               /* on the file system that is to hold the disk's layer */
    const int *ports;         /* the VMM's end of each vsock port's channel */
    size_t port_count;
    const struct fuse_settings *fuse; /* NULL with no workspace */
    const char *stage;                /* or NULL */
    int extra;                        /* or -1 */
};

enum {
    GUEST_VMM,
    GUEST_QEMU,                /* on the qemu engine */
    GUEST_LIBVIRT = GUEST_QEMU /* scant-libvirt, on its engine */
};

struct guest {
    /* They are the caller's to kill. */
    struct process processes[ENGINE_PROCESSES_MAX];
    int controls[ENGINE_PROCESSES_MAX]; /* give struct vmm_event */
    size_t count;
    int console; /* the kernel's log, and whatever the processes print; does not block */
    struct vmm_config config;
    struct managed *managed; /* NULL but on the libvirt engine */
    struct process qemu;     /* libvirt's, which is no child; its pid is 0 until it has started */
};

/* Starts the processes, which wait. Even on failure, `count` of them exist. */
int guest_spawn(struct guest *guest, const struct engine *engine, const struct guest_parts *parts,
                struct error *err);
/* The same for a guest that is only to be saved to `parts->template_file`. */
int guest_spawn_for_template(struct guest *guest, const struct engine *engine,
                             const struct guest_parts *parts, struct error *err);
/* Lets them go on, once the kill switch holds them. */
int guest_release(struct guest *guest, struct error *err);
/* On the libvirt engine, a release leads only to VMM_QEMU_STARTED, with which `qemu` and a new
 * `console` are set. No guest code runs until the kill switch holds QEMU too, and this is called.
 */
int guest_resume(struct guest *guest, struct error *err);
/* Returns 1 and a process's next event with its texts terminated, 0 if there is none now, or -1 at
 * the end. */
int guest_next_event(struct guest *guest, size_t process, struct vmm_event *event);
/* For messages; NULL if it is none of `processes`. */
const char *guest_process_name(const struct guest *guest, pid_t pid);
void guest_close(struct guest *guest);

/* For `scant doctor`, two of the steps above alone: a nameless file, and a helper's way into its
 * jail. */
int guest_open_layer(int folder, struct error *err);
int guest_try_jail(struct error *err);
