/* One connection to the control socket: what server.c, which keeps them, shares with requests.c. */
#pragma once

#include "protocol/control.h"
#include "supervisor/server.h"

struct server {
    struct run *run;
    struct watch listener;
    struct caller *callers;
    struct caller *sitter; /* who has the lead's seat, or NULL */
    bool offers_seat;
    uint32_t last_sync;
    uint32_t last_synced;
    size_t holders;        /* of a checkpoint */
    bool is_working;       /* on a request that needs the run to itself; all new ones wait */
    bool is_starting;      /* all wait then too, but those about doors */
    struct caller *worker; /* whose request that is, unless it has gone */
};

struct caller {
    struct caller *next;
    struct server *server;
    struct watch socket, timer;
    const struct request_kind *kind; /* NULL until it has asked */

    struct run_command command;
    uint32_t ending; /* CONTROL_TIMED_OUT or CONTROL_CANCELLED, once the command is being killed */
    uint32_t sync;   /* that its checkpoint waits for, or 0 */
    uint64_t look;   /* that it waits for, or 0 */
    bool holds;      /* the VM still */
    struct control_message waiting; /* a request for `work`, until its turn */
    struct snapshot *snapshot;      /* that lasts as long as this connection, or NULL */
};

struct request_kind {
    enum control_type type;
    /* Answers, now or later. If it fails, the caller is refused and forgotten. */
    int (*begin)(struct caller *caller, const struct control_message *request, struct error *err);
    /* A later message. NULL if it takes none. */
    void (*steer)(struct caller *caller, const struct control_header *order);
    /* Its timer has run out. */
    void (*due)(struct caller *caller);
    /* Its connection has ended. This forgets the caller, now or later. */
    void (*hung_up)(struct caller *caller);
    bool awaits_record; /* if the run ends first */
    /* In place of `begin`: runs when no other request is half done, and may wait for the guest. */
    int (*work)(struct run *run, const struct control_message *request,
                struct control_message *answer, struct error *err);
};

/* requests.c: NULL if there is none of that type. */
const struct request_kind *request_kind_of(uint32_t type);

/* snapshot.c, rollback.c and fork.c: the work of their requests. */
typedef int request_work(struct run *run, const struct control_message *request,
                         struct control_message *answer, struct error *err);
request_work snapshot_work, snapshot_drop_work, rollback_work, fork_work;

/* widen.c: begins each request that is about doors or the timeout. */
int widen_begin(struct caller *caller, const struct control_message *request, struct error *err);

/* server.c. A caller that has gone shows as the end of its connection, so a reply cannot fail. */
void caller_reply(const struct caller *caller, const struct control_message *message);
/* 0 stops it. */
void caller_set_timer(const struct caller *caller, uint64_t span);
/* Each of these two frees it. */
void caller_refuse(struct caller *caller, const char *why);
void caller_forget(struct caller *caller);
