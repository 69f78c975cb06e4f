/* Child processes, held by pidfd so that a reused process id can never be signalled. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

#define PROCESS_BY_PIDFD ((idtype_t)3) /* P_PIDFD, which glibc names only from 2.36 on */

struct process {
    pid_t pid;
    int pidfd; /* -1 when there is none; readable once the process is dead */
};

#define PROCESS_FDS_MAX 64

struct process_spec {
    const char *path;
    char *const *argv;
    char *const *environment; /* NULL for this process's own */
    const int *fds;           /* become 0, 1, 2, ... in the child; -1 gives /dev/null */
    size_t fd_count;          /* at least 3; the child has no other descriptor */
    uint64_t namespaces;      /* CLONE_NEW* flags; see jail_spawn */
    bool own_session;         /* out of reach of the terminal and its signals */
    /* Runs in the parent while the child waits to start. May be NULL. */
    int (*prepare)(pid_t child, struct error *err);
};

/* Starts a program in "/". The kernel kills it when the calling thread ends. */
int process_spawn(const struct process_spec *spec, struct process *out, struct error *err);
/* Starts a line of the user's in /bin/sh, with these further variables. Its output goes to stderr.
 */
int process_spawn_shell(const char *line, const struct strings *variables, struct process *out,
                        struct error *err);
/* These two report through errno. */
int process_open(pid_t pid);
int process_signal(int pidfd, int signal_number);
/* Waits for a child and closes its pidfd. Returns its exit status, 128+N for signal N, or -1. */
int process_wait(struct process *process);
/* Whether it has begun to exit, which can be well before its pidfd says so. Needs Linux 5.15. */
bool process_is_dying(int pidfd);
/* Says how a child that is dead, but not reaped, ended. Returns its exit status, or -1 for a
 * signal. */
int process_explain_death(int pidfd, const char *name, struct error *text);
/* Kills a child and waits for it. Does nothing if there is none. */
void process_end(struct process *process);
/* From /proc. `birth` counts ticks since boot, and tells a process from a later one with its id. */
struct process_facts {
    char name[16];
    pid_t parent;
    uint64_t birth;
    bool is_suspended;
};
int process_describe(pid_t pid, struct process_facts *out, struct error *err);
/* The CPU time of all its threads, time in a guest included, or 0 if it is gone. */
uint64_t process_cpu_time(pid_t pid);
/* Blocks SIGINT and SIGTERM, and SIGHUP unless it is ignored, as under nohup. Returns those. */
sigset_t process_put_off_stops(void);
/* Runs the libexec program argv[0] to its end with this process's stdin and stderr. Its stdout goes
 * to `output`, or to this process's if that is NULL. Returns as process_wait does. */
int process_run_helper(char *const *argv, struct buffer *output, struct error *err);
/* Replaces this process with the libexec program argv[0]. Returns only on failure. */
int process_become_helper(char *const *argv, struct error *err);
