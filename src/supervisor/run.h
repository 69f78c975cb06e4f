/* The supervisor: one run's life from its record to the confirmed death of its processes. All of it
 * happens on the thread that opened the run, and the kernel ends the run if that thread ends. */
#pragma once

#include "base/loop.h"
#include "engine/console.h"
#include "engine/engine.h"
#include "engine/kvm/templates.h"
#include "image/root.h"
#include "protocol/outcome.h"
#include "record/log.h"
#include "supervisor/channel.h"
#include "supervisor/doors.h"
#include "supervisor/watching.h"
#include "supervisor/workspace.h"
#include "switch/switch.h"

#define RUN_COMMANDS_MAX 64 /* at once */
/* The host's own TERM may name a terminal that the guest does not know, or the filter spoils. */
#define RUN_TERMINAL_NAME "xterm-256color"

struct run;
struct server;

/* Embed one in whatever waits for the command. */
struct run_command {
    char *const *arguments;
    const struct strings *defaults;  /* variables that the run's override; may be NULL */
    const struct strings *variables; /* and those that override the run's */
    const char *folder;              /* to start in; NULL for the usual one, or relative to that */
    uint32_t flags;                  /* GUEST_EXEC_* */
    struct guest_window window;
    /* Called once, unless the run ends first. */
    void (*exited)(struct run_command *command, const struct guest_exit *how);

    uint32_t id;
    struct run_command *next;
};

struct run_watch {
    struct watch watch;
    struct run *run;
};

struct run {
    const struct plan *plan;
    uint64_t started;
    struct engine engine;
    struct root_image image;
    struct cached_template cached;
    struct record record;
    struct marker marker;
    struct log log;
    struct workspace workspace;
    bool has_workspace;
    struct strings environment;
    struct loop loop;
    struct kill_switch kill_switch;
    struct process warden;
    struct door_host door_host;
    struct doors *doors;
    struct guest guest;
    struct console console;
    struct agent agent;
    struct watch wall_clock;
    struct watching watching;

    struct run_watch deaths[MARKER_PROCESSES_MAX + 1], events[ENGINE_PROCESSES_MAX], console_watch;
    struct run_command *commands;
    uint32_t last_command;
    bool disk_saved, ended;
    struct server *server;                        /* NULL unless the run has a control socket */
    void (*synced)(struct run *run, uint32_t id); /* may be NULL */

    int status;          /* the run's, if it ends by TRIGGER_EXIT */
    struct error detail; /* why it ended, if there is more to say than the trigger does */
};

/* start.c: returns NULL, with nothing left behind, if the run is refused before it has a record.
 * Otherwise it returns when the guest is ready or the run is over, and run_close must follow.
 * `command` is only for the record, and may be NULL. */
struct run *run_open(const struct plan *plan, char *const *command, struct error *err);

/* events.c */
bool run_is_over(const struct run *run);
/* Waits for events and handles them. */
void run_step(struct run *run, int timeout_ms);
/* Trips the switch. `detail` may be NULL. */
void run_stop(struct run *run, enum trigger trigger, const char *detail);
/* Takes `fields`. If the log cannot be written, the run stops. */
int run_log(struct run *run, const char *event, cJSON *fields);

/* command.c: `streams` gets a socket for each of the command's three. */
int run_start_command(struct run *run, struct run_command *command, int streams[3],
                      struct error *err);
/* Sends a frame about a command that runs: GUEST_SIGNAL, GUEST_RESIZE or GUEST_CANCEL. */
void run_tell_command(struct run *run, const struct run_command *command, uint32_t type,
                      const void *body, size_t size);

/* finish.c: confirms the death of the run's processes, after TRIGGER_EXIT if nothing has tripped.
 * It blocks on nothing else. */
void run_end(struct run *run);
/* Ends the run, settles the stage, the log and the record, says why it stopped, and frees it.
 * Returns the exit status. `result`, unless NULL, gets the final record. */
int run_close(struct run *run, cJSON **result);

/* foreground.c: one command on this process's own streams, in a run of its own. */
struct run_options {
    /* An empty file, or -1. After exit status 0 it gets the guest's disk, as a sparse raw ext4. */
    int keep_disk;
    cJSON **result;   /* as for run_close */
    bool keep_output; /* in the record's folder, as well as passing it on */
    /* Pairs of a path in the guest and its content, ending with NULL, to write first unless a
     * file is there. May be NULL. */
    const char *const *files;
};
/* `command` may be empty if the image has one. Returns the exit status, or -1 if it was refused. */
int run_foreground(const struct plan *plan, char *const *command, const struct run_options *options,
                   struct error *err);
