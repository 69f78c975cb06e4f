/* The table that each engine fills, and what the engines share. Only src/engine includes this. */
#pragma once

#include "base/message.h"
#include "engine/console.h"
#include "engine/guest.h"
#include "engine/templates.h"

#define ENGINE_MEMBERS_MAX 3

struct engine {
    const struct engine_ops *ops;
    int kvm;
    char *qemu;
    const char *uri;       /* libvirt's */
    struct error fallback; /* or empty */
};

/* One of a guest's processes. The first is always the VMM. */
struct member {
    struct guest *guest;
    const char *name;     /* for messages */
    struct watch control; /* gives struct vmm_event; -1 if it says nothing */
    struct watch death;   /* its pidfd, which is the listener's */
    bool is_machine;      /* its exit with 0 means that the guest has shut down */
    bool stays_awake;     /* in a pause */
    bool is_foreign;      /* it is no child, so it cannot be waited for */
};

struct guest {
    const struct engine *engine;
    const struct plan *plan;
    const struct guest_listener *listener;
    int image;
    struct cached_template cached;
    struct saved_link *chain; /* what its memory and its disk rest on, or NULL */
    enum guest_start start;
    struct error why_cold;
    pid_t vmm;
    ino_t layer; /* of the file that its disk is written to */
    struct {
        int state; /* -1 unless it is being saved */
        ino_t next_layer;
        bool whole;
        struct error problem;
    } save;
    struct vmm_config config;
    struct member members[ENGINE_MEMBERS_MAX];
    size_t count;
    struct watch log; /* the kernel's, and whatever the processes print */
    struct console console;
    bool is_up, disk_saved, ended;
    void *own; /* the engine's */
};

/* What a scant-vmm starts with; see VMM_FD_*. */
struct vmm_files {
    int fds[PROCESS_FDS_MAX];
    size_t count;
};

struct engine_ops {
    enum engine_name name;
    enum vmm_mode mode;
    const char *warning; /* as in struct engine_facts */
    bool has_templates;
    int (*open)(struct engine *engine, struct error *err);
    const char *(*boundary)(const struct engine *engine);
    /* Starts the members, which wait. */
    int (*spawn)(struct guest *guest, struct vmm_files *files, const char *id, struct error *err);
    int (*release)(struct guest *guest, struct error *err);
    /* These may be NULL. The first gets events from VMM_ENGINES_OWN on, but never the VMM's. */
    void (*hear)(struct guest *guest, const struct vmm_event *event, struct message_fds *fds);
    void (*close)(struct guest *guest);
};

extern const struct engine_ops engine_kvm, engine_qemu, engine_libvirt;

/* vmm_process.c */
int vmm_configure(struct vmm_config *config, const struct plan *plan, int image,
                  const struct guest_parts *parts, struct error *err);
int vmm_open_layer(int folder, struct error *err);
/* No file but the standard streams. */
struct vmm_files vmm_no_files(size_t count, int console);
/* Returns the control socket. */
int vmm_spawn(struct vmm_files *files, struct process *process, struct error *err);
int vmm_send_config(int control, const struct vmm_config *config, const struct message_fds *fds,
                    struct error *err);
/* Returns 1 and the next event with its texts terminated, 0 if there is none now, or -1 at the end.
 * `fds` may be NULL. */
int vmm_next_event(int control, struct vmm_event *event, struct message_fds *fds);

int vmm_ask(int control, char request, const struct message_fds *files);
int vmm_open_pagemap(pid_t vmm, struct error *err);

/* rehearsal.c: plays a start from a new template, and adds the pages that it wrote to that. */
void template_rehearse(const struct plan *plan, struct vmm_files *files, int folder, int file);

/* chain.c */
int chain_send(int control, const struct saved_link *link, struct error *err);
ino_t chain_inode_of(int file);
/* Handles VMM_SAVED and VMM_NOT_SAVED while it is being saved. */
void chain_hear(struct guest *guest, const struct vmm_event *event, struct message_fds *fds);

/* guest.c: makes a process a member and gives it to the listener. Takes `member.control.fd`. */
int guest_add(struct guest *guest, struct member member, struct process *process,
              struct error *err);
/* The same for a new scant-vmm. */
int guest_add_vmm(struct guest *guest, struct member member, struct vmm_files *files,
                  struct error *err);

/* hear.c: the loop's callbacks for a member, and for the log. */
void guest_on_events(struct watch *watch, uint32_t events);
void guest_on_death(struct watch *watch, uint32_t events);
/* Takes `fd`, in place of any earlier one. */
int guest_listen_to_log(struct guest *guest, int fd, struct error *err);
bool guest_stop(const struct guest *guest, enum trigger trigger, const char *detail);
