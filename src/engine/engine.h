/* Starting a guest, on either engine. Stopping one is the same everywhere: kill its processes. */
#pragma once

#include "base/digest.h"
#include "base/process.h"
#include "plan/plan.h"
#include "vmm/protocol.h"

#define ENGINE_PROCESSES_MAX 2
#define ENGINE_BOOT_SECONDS 300

struct engine {
    enum engine_name name; /* never ENGINE_AUTO */
    int kvm;
    char *qemu;
    struct error fallback; /* why `auto` did not take kvm, or empty */
};

#define ENGINE_NONE ((struct engine){.kvm = -1})

/* Starts nothing, and does not wait for a boot to find that an engine cannot work. */
int engine_choose(struct engine *engine, enum engine_name wanted, struct error *err);
void engine_close(struct engine *engine);
#define AUTO_ENGINE __attribute__((cleanup(engine_close)))
/* Changes whenever scant, the VMM, the kernel or init does. */
int engine_build_id(struct digest *id, struct error *err);

/* None of the descriptors is taken. */
struct guest_parts {
    const struct plan *plan;
    int image, template_file; /* the template may be -1 */
    int folder;               /* on the file system that is to hold the disk's layer */
    const int *ports;         /* the VMM's end of each vsock port's channel */
    size_t port_count;
    const struct fuse_settings *fuse; /* NULL with no workspace */
    const char *stage;                /* or NULL */
    int extra;                        /* or -1 */
};

struct guest {
    /* The first is scant-vmm; the second, if there is one, QEMU. They are the caller's to kill. */
    struct process processes[ENGINE_PROCESSES_MAX];
    int controls[ENGINE_PROCESSES_MAX]; /* give struct vmm_event */
    size_t count;
    int console; /* the kernel's log, and whatever the processes print; does not block */
    struct vmm_config config;
};

/* Starts the processes, which wait. Even on failure, `count` of them exist. */
int guest_spawn(struct guest *guest, const struct engine *engine, const struct guest_parts *parts,
                struct error *err);
/* The same for a guest that is only to be saved to `parts->template_file`. */
int guest_spawn_for_template(struct guest *guest, const struct engine *engine,
                             const struct guest_parts *parts, struct error *err);
/* Lets them go on, once the kill switch holds them. */
int guest_release(struct guest *guest, struct error *err);
/* Returns 1 and the next event with its texts terminated, 0 if there is none now, -1 at the end. */
int guest_next_event(int control, struct vmm_event *event);
void guest_close(struct guest *guest);

/* For `scant doctor`, two of the steps above alone: a nameless file, and a helper's way into its
 * jail. */
int guest_open_layer(int folder, struct error *err);
int guest_try_jail(struct error *err);
