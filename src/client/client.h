/* What the files of libscant share, and what scant's own front ends use beyond the public header.
 */
#pragma once

#include <sys/types.h>

#include "protocol/control.h"
#include "record/record.h"
#include "scant.h"

struct scant_plan {
    struct strings options;
    int notices;
};

/* Never changed once it is made, so threads can share it. */
struct scant_vm {
    struct record record;
    int link;       /* to the supervisor of a VM that dies with this process, or -1 */
    int supervisor; /* a pidfd, or -1 if it had gone */
};

/* The two kinds of error are one under two names, and each side looks only through its own. */
_Static_assert(sizeof(struct error) == sizeof(struct scant_error) &&
                   offsetof(struct error, text) == offsetof(struct scant_error, text),
               "the public error is the inner one");
#define INNER(given) ((given) ? (struct error *)(void *)(given) : &(struct error){0})
#define PUBLIC(err) ((struct scant_error *)(void *)(err))

static inline void client_close_vm(struct scant_vm **vm)
{
    scant_close(*vm);
}
#define AUTO_VM __attribute__((cleanup(client_close_vm)))

static inline void client_free_process(struct scant_process **process)
{
    scant_process_free(*process);
}
#define AUTO_PROCESS __attribute__((cleanup(client_free_process)))

static inline void client_free_plan(struct scant_plan **plan)
{
    scant_plan_free(*plan);
}
#define AUTO_SCANT_PLAN __attribute__((cleanup(client_free_plan)))

/* resolved.c: as scant_start, for a plan that is resolved already. Its notices go to stderr.
 * `window` is the size of the terminal that its command gets, if it has one. */
struct scant_vm *client_start(const struct plan *plan, struct guest_window window,
                              struct error *err);

/* vm.c: starts a supervisor, and sends it that request. */
struct scant_vm *client_ask_start(const struct control_message *request, bool lasting, int notices,
                                  struct error *err);
/* The same on a link that is there. `request` may be NULL. Takes the link unless it is `lasting`.
 */
struct scant_vm *client_await_start(int *link, const struct control_message *request, bool lasting,
                                    struct error *err);
/* Says why a VM takes no requests. Returns -1. */
int client_explain_end(const struct scant_vm *vm, struct error *err);
int client_connect(const struct scant_vm *vm, struct error *err);

/* snapshot.c: as scant_fork. The forks' notices go to `notices`, unless it is -1. */
int client_fork(struct scant_vm *vm, const char *snapshot, bool lasting, int notices,
                struct scant_vm **forks, size_t count, struct error *err);

/* process.c: starts one of init's file tools; see guest_protocol.h. */
struct scant_process *client_exec_builtin(struct scant_vm *vm, const struct scant_command *command,
                                          struct error *err);
/* Takes the seat of a detached run's own command. It has no stderr, and its end is
 * client_await_seat. */
struct scant_process *client_take_seat(struct scant_vm *vm, struct guest_window window,
                                       struct error *err);
/* Always fails, saying why the seat is lost: with ESRCH if the run has ended. */
int client_await_seat(struct scant_process *process, struct error *err);
/* Like scant_collect, but keeps only the start of each stream and then stops reading. */
int client_collect_start(struct scant_process *process, const void *input, size_t input_size,
                         size_t limit, struct scant_output output[2], struct error *err);

/* helper.c: starts the libexec program argv[0] with this stdout and stderr (-1 for none), and with
 * `extra`, unless it is -1, under its own number. */
int client_spawn(char *const *argv, int output, int errors, int extra, pid_t *child,
                 struct error *err);
/* The exit status, or -1 if another part of the program has reaped the child. */
int client_reap(pid_t child);
/* In one of two files, since the shared library cannot tell by the program that runs. */
char *client_find_helper(const char *name, struct error *err);

/* changes.c: like scant_changes, but keeps only the first `limit` bytes. */
char *client_changes(struct scant_vm *vm, enum scant_format format, size_t limit, bool *cut,
                     struct error *err);
