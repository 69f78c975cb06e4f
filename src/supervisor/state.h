/* A run's state, and what the supervisor's own files do with it. No other folder includes this. */
#pragma once

#include "engine/guest.h"
#include "image/root.h"
#include "record/log.h"
#include "supervisor/channel.h"
#include "supervisor/doors.h"
#include "supervisor/origin.h"
#include "supervisor/watching.h"
#include "supervisor/workspace.h"
#include "switch/switch.h"

#define RUN_COMMANDS_MAX 64 /* at once */
/* In the record, during a rollback: the list of all that was applied, also after the snapshot. */
#define RUN_APPLIED_LATER RECORD_APPLIED ".later"
#define RUN_KEPT_MAX (256u << 20) /* of each of stdout and stderr, with --keep-output */

/* Embed one in whatever waits for the command. */
struct run_command {
    char *const *arguments;
    const struct strings *defaults;  /* variables that the run's override; may be NULL */
    const struct strings *variables; /* and those that override the run's */
    const char *folder;              /* to start in; NULL for the usual one, or relative to that */
    uint32_t flags;                  /* GUEST_EXEC_* */
    bool as_root;                    /* in a run that is not root's anyway */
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

struct kept_output {
    int file;
    uint64_t size;
    bool cut;
};

struct run {
    const struct plan *plan;
    struct origin origin;
    char *directory; /* in which it was started, or NULL */
    struct engine *engine;
    struct root_image image;
    struct record record;
    struct marker marker;
    struct log log;
    struct loop loop;

    struct kill_switch kill_switch;
    struct process warden;
    struct run_watch warden_death, door_deaths[MARKER_PROCESSES_MAX];

    struct guest_listener listener;
    struct guest *guest;
    struct channel channel;
    bool is_up;
    int ports[DOORS_MAX]; /* the VMM's ends of the doors' channels, for a guest that replaces this
                           */
    size_t port_count;
    uint64_t looks, looks_heard; /* how often it was asked to look at the host, and has done so */
    struct watch wall_clock;

    struct host host;
    struct doors *doors;
    struct watching watching;
    struct workspace workspace;
    bool has_mount, has_cgroup;

    struct strings environment;
    struct strings user_defaults; /* for the commands that are not root's */
    struct run_command *commands;
    uint32_t last_command;
    struct tap *taps;
    struct snapshot *snapshots;
    uint64_t last_snapshot;
    struct fork *forks;    /* its own, and not theirs */
    struct server *server; /* NULL if it has no control socket */

    /* The plan's own command, which the run ends with. */
    struct {
        struct run_command command;
        bool exited;
        struct guest_exit how;
        struct kept_output kept[2];
        struct seat *seat; /* NULL unless it can be left and attached to */
    } lead;

    bool ended;
    int status;          /* the run's, if it ends by TRIGGER_EXIT */
    struct error detail; /* why it ended, if there is more to say than the trigger does */
};

/* start.c: a run that holds nothing yet, or NULL. */
struct run *run_new(const struct plan *plan);
/* Returns NULL, with nothing left behind, if the run is refused before it has a record.
 * Otherwise it returns when the guest is ready or the run is over, and run_close must follow. It
 * takes `origin`, which is NULL but for a fork. Questions may be shown on this process's stderr. */
struct run *run_open(const struct plan *plan, struct origin *origin, bool shows_questions,
                     struct error *err);

/* boot.c: opens the guest, and starts it with all that it is to be told first. Unless it
 * `is_new`, its disk has the copies already. */
int run_open_guest(struct run *run, struct guest_origin from, struct error *err);
int run_start_guest(struct run *run, const struct strings *of_doors, bool is_new,
                    struct error *err);
/* Returns once it is up or the run is over, and whether it was resumed from a snapshot. */
bool run_await_guest(struct run *run, bool from_snapshot);
void run_greet_guest(struct channel *channel);
/* Has it look at the host, with the list of applied paths. The second waits until it has. */
uint64_t run_look_at_host(struct run *run, bool is_from_later);
void run_catch_up(struct run *run);

/* events.c */
extern const struct channel_handlers run_channel_handlers;
/* Fills in `host` and `listener`. */
void run_lend(struct run *run);
bool run_is_over(const struct run *run);
/* Waits for events and handles them. */
void run_step(struct run *run, int timeout_ms);
/* Trips the switch, and returns whether this was the first trigger. `detail` may be NULL. */
bool run_stop(struct run *run, enum trigger trigger, const char *detail);
/* Takes `fields`. If the log cannot be written, the run stops. */
int run_log(struct run *run, const char *event, cJSON *fields);

/* variables.c: of the run's variables, later ones win: the image's, scant's own, a dev container's,
 * decoys, the doors', the user's. The first sets those before the decoys, and the second those
 * after. */
int variables_begin(struct run *run, struct error *err);
int variables_finish(struct run *run, const struct strings *of_doors, struct error *err);
/* Adds `text` with each ${containerEnv:NAME} as the run has it so far. */
void variables_expand(const struct run *run, const char *text, struct buffer *out);

/* containers.c */
int containers_admit(const struct plan *plan, struct error *err);
int containers_equip(struct run *run, const struct strings *of_doors, struct error *err);

/* prelude.c: runs a dev container's create commands. If one fails, so does the run. */
void prelude_run(struct run *run);

/* wall_clock.c */
int wall_clock_watch(struct run *run, struct error *err);

/* command.c: `streams` gets a socket for each of the command's three. */
int run_start_command(struct run *run, struct run_command *command, int streams[3],
                      struct error *err);
/* Sends a frame about a command that runs: GUEST_SIGNAL, GUEST_RESIZE or GUEST_CANCEL. */
void run_tell_command(struct run *run, const struct run_command *command, uint32_t type,
                      const void *body, size_t size);
void run_command_exited(struct run *run, uint32_t id, const struct guest_exit *how);
/* `more` may be NULL. */
void run_set_variables(struct strings *environment, const struct strings *more);

/* tap.c: if output is to be searched or kept, takes `*stream` and puts another in its place. */
int tap_stream(struct run *run, const struct run_command *command, int fd, int *stream,
               struct error *err);
/* Passes on what can be without waiting. Returns whether any output is still on its way. */
bool taps_move(struct run *run);
void taps_free(struct run *run);

/* lead.c: NULL if the plan has no command, and empty if it leaves that to an image with none. */
char *const *lead_arguments(const struct run *run);
/* `terminal` is the value of TERM, if `flags` ask for one. */
int lead_start(struct run *run, uint32_t flags, struct guest_window window, const char *terminal,
               int streams[3], struct error *err);
/* For the record, once the run has ended: NULL without --keep-output. */
cJSON *lead_describe_output(const struct run *run);

/* finish.c: confirms the death of the run's processes, after TRIGGER_EXIT if nothing has tripped,
 * and gives their last output a moment. It blocks on nothing else. */
void run_end(struct run *run);
/* Ends the run, settles the stage, the log and the record, says why it stopped, and frees it.
 * Returns the exit status. `record`, unless NULL, gets the final record. */
int run_close(struct run *run, struct record *record);
void run_free(struct run *run);
