/* libscant: disposable microVMs from C. Build with `pkg-config --cflags --libs scant`.
 *
 * Each VM has a supervisor process of its own, so the library installs no signal handler, starts no
 * thread, and never prints or exits. Any thread may make any call, and several may use one VM at
 * once. A function that fails returns -1 or NULL and fills in `error`, which may be NULL. */
#ifndef SCANT_H
#define SCANT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct scant_error {
    int code;        /* the errno behind it, or 0; ESRCH if the VM has ended */
    char text[1024]; /* may quote the guest, so escape it before it reaches a terminal */
};

const char *scant_version(void);

/* A plan: all that a VM may have. One thread at a time may change it. */
struct scant_plan;

struct scant_plan *scant_plan_new(void);
/* Adds one option of `scant start`, named without its dashes. `value` is NULL for one that takes
 * none. Names and values are checked by scant_start. */
int scant_plan_add(struct scant_plan *plan, const char *need, const char *value,
                   struct scant_error *error);
/* Where the supervisor's own notices go. Without this they are dropped. `fd` stays the caller's. */
void scant_plan_notices(struct scant_plan *plan, int fd);
void scant_plan_free(struct scant_plan *plan);

struct scant_vm;

enum {
    /* The VM outlives this process. With no "timeout" or "lease" it gets a timeout of an hour. */
    SCANT_LASTING = 1 << 0,
};

/* Returns when the guest is ready. Unless it is lasting, the VM dies with this process. */
struct scant_vm *scant_start(const struct scant_plan *plan, unsigned flags,
                             struct scant_error *error);
/* Finds a run by its name or a prefix of its id; with NULL, the current folder's latest. */
struct scant_vm *scant_attach(const char *run, struct scant_error *error);
const char *scant_id(const struct scant_vm *vm);
/* Trips the kill switch, and returns once the VM and its doors are dead. */
int scant_kill(struct scant_vm *vm, struct scant_error *error);
/* Ends the VM as the end of `scant run` would, carrying out "apply" if no command is running. */
int scant_finish(struct scant_vm *vm, struct scant_error *error);
/* Frees the handle, which no other call may be using. If it started a VM that is not lasting, that
 * is killed. The record and the stage stay. */
void scant_close(struct scant_vm *vm);

enum scant_format {
    SCANT_CHANGES_JSON,  /* as `scant diff --json` */
    SCANT_CHANGES_PATCH, /* as `scant diff` */
    SCANT_CHANGES_STAT,  /* as `scant diff --stat` */
};

/* These two return text to free(), whether the VM runs or has ended. The record is JSON. */
char *scant_changes(struct scant_vm *vm, enum scant_format format, struct scant_error *error);
char *scant_record(struct scant_vm *vm, struct scant_error *error);

/* Snapshots. Each has a VM's memory, disk and stage at one instant, and goes when the VM ends.
 * The calls that save or start from one return 0, or SCANT_NO_MEMORY if the engine has only the
 * disk and the stage, so that the guest boots afresh on them. */
#define SCANT_NO_MEMORY 1

enum {
    SCANT_KEEP = 1 << 1, /* it also outlasts the VM, for a plan with "from" */
};

int scant_snapshot(struct scant_vm *vm, const char *name, unsigned flags,
                   struct scant_error *error);
/* With `vm` NULL, these two are about the kept ones. The list is JSON, to free(). */
int scant_snapshot_remove(struct scant_vm *vm, const char *name, struct scant_error *error);
char *scant_snapshots(struct scant_vm *vm, struct scant_error *error);
/* Its commands end with status 137. Its log and its budgets do not go back. */
int scant_rollback(struct scant_vm *vm, const char *name, struct scant_error *error);
/* Starts `count` VMs from that snapshot, or with NULL from the VM as it is now; all of them, or
 * none. `flags` are those of scant_start, but a fork always ends with its parent. */
int scant_fork(struct scant_vm *vm, const char *snapshot, unsigned flags, struct scant_vm **forks,
               size_t count, struct scant_error *error);

/* A command in a VM. Leave what you do not set at zero. */
struct scant_command {
    const char *const *arguments; /* ends with NULL; no shell reads it */
    const char *const *variables; /* NAME=VALUE, on top of the plan's; ends with NULL */
    const char *folder;           /* to start in; a relative one starts at the usual one */
    uint64_t timeout_ms;
    uint16_t rows, columns; /* of the terminal */
    unsigned flags;
    uint64_t reserved[4];
};

enum {
    SCANT_TERMINAL = 1 << 0,        /* stdin and stdout are a pseudo-terminal */
    SCANT_TERMINAL_STDERR = 1 << 1, /* so is stderr, whose own stream stays empty */
    SCANT_ROOT = 1 << 2,            /* as the guest's root, which the run's log and report say */
};

struct scant_exit {
    int status; /* as a shell gives it; 124 after a timeout */
    int timed_out, cancelled;
    char note[1024]; /* why it could not start or was killed, or ""; as for an error's text */
};

struct scant_process;

struct scant_process *scant_exec(struct scant_vm *vm, const struct scant_command *command,
                                 struct scant_error *error);
/* Hands over the socket of stream 0, 1 or 2, to close. Returns -1 if it was taken before. Write
 * with MSG_NOSIGNAL. What is read is the guest's, unfiltered. */
int scant_take_stream(struct scant_process *process, int stream);
/* A descriptor, which stays the library's, that is readable once scant_wait would not block. */
int scant_process_fd(const struct scant_process *process);

/* These three may be called while another thread waits, and do nothing once the command is over. */
void scant_signal(struct scant_process *process, int signal_number);
void scant_resize(struct scant_process *process, uint16_t rows, uint16_t columns);
/* Kills the command and every process that it started. */
void scant_cancel(struct scant_process *process);

struct scant_output {
    char *data; /* to free(); followed by a NUL that `size` does not count */
    size_t size;
    uint64_t dropped; /* bytes left out of the middle, at size / 2 */
};

/* Writes `input` to stdin and closes it, and reads stdout and stderr to their ends, keeping at most
 * `limit` bytes of each. Passes over streams that were taken. */
int scant_collect(struct scant_process *process, const void *input, size_t input_size, size_t limit,
                  struct scant_output output[2], struct scant_error *error);
/* Waits for the command's end. The output of streams that are still the library's is dropped.
 * One thread at a time may take, collect or wait. */
int scant_wait(struct scant_process *process, struct scant_exit *how, struct scant_error *error);
/* Cancels the command if it still runs. Free each process before its VM is closed. */
void scant_process_free(struct scant_process *process);

#ifdef __cplusplus
}
#endif

#endif
