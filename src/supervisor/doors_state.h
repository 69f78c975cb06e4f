/* What the files of the supervisor's side of doors share. Nothing else includes this. */
#pragma once

#include "protocol/door.h"
#include "supervisor/doors.h"
#include "supervisor/doors_tally.h"

#define DOORS_COMMAND_SECONDS 30
#define DOORS_EVER_MAX 250 /* in the life of a run with --ask, its routers included */
#define QUESTIONS_MAX 64
#define QUESTION_WAITERS_MAX 96 /* half of the connections that a port can count on */

/* A secret-command that is running. */
struct secret_command {
    struct process process;
    int output;
    struct watch exit, timer;
};

/* The requests that count against a door's budget. */
struct door_account {
    _Atomic uint64_t requests;
    _Atomic uint64_t recent[]; /* the times of the last budget.rate of them, as a ring */
};

/* One door, as the supervisor knows it. */
struct live_door {
    struct doors *doors;
    struct door_entry *entry;
    size_t number; /* from 1, as in the log */
    int held;      /* by the host, or -1 if it has no process */
    int near, far; /* the ends of its channel; a front's far one is the VMM's */
    size_t port;   /* of a front: which of the VMM's channels it has */
    bool is_removed, is_once, is_done;
    const cJSON *identity; /* its certificate and key, if it ends TLS */
    struct watch control;
    const struct door_meter *meter;
    uint64_t open[DOOR_CONNECTIONS_MAX]; /* the request in each slot, or 0 */
    uint64_t requests, refused;
    uint64_t bytes_before[2]; /* those of a process that has been ended */
    struct door_account *account;
    int account_file, pool_file; /* which the same door of a fork shares */
    char secret[DOOR_SECRET_SIZE];
    uint64_t secret_time;
    struct secret_command command;
};

struct doors {
    const struct plan *plan;
    struct host host;
    struct live_door *list;
    size_t count;
    cJSON *identities;
    const cJSON *any_identity;   /* that every router shows */
    struct door_guest for_guest; /* of the plan's doors, and of all that were added */
    const int *inherited;        /* while it starts: two files for each of the plan's doors */
    struct strings hosts;        /* in the order of their addresses in the guest */
    int spare_ports[DOORS_MAX];  /* with --ask: the near ends, for the fronts to come */
    size_t port_count;           /* how many have been given to fronts */
    struct door_budget policy_left[DOORS_MAX];
    struct questions *questions; /* NULL without --ask */
    uint64_t last_request;
    bool stopped; /* nothing more is let through, and the switch is not pulled again */
    struct tally refusals, failures, names, distrusted, crowded;
};

static inline bool live_door_is_front(const struct live_door *live)
{
    return live->entry->front == live->number - 1;
}

/* Whether the operator has declared it, and it is still there. */
static inline bool live_door_is_open(const struct live_door *live)
{
    return !live->is_removed && !live->is_once && !live->entry->door.router &&
           !live->entry->door.sinkhole;
}

/* doors.c: adds a copy to the list, and fetches its secret. Returns NULL on failure. */
struct live_door *doors_append(struct doors *doors, const struct door_entry *entry,
                               struct error *err);
void doors_note_for_guest(struct doors *doors, const struct door_list *list);
int doors_check_secret(const struct door_entry *entry, struct error *err);
/* With --ask, puts each door for HTTP behind the router of its port, and appends those that lack.
 */
int doors_append_routers(struct doors *doors, struct error *err);

/* doors_spawn.c: starts every door and waits until each is in its jail. */
int doors_spawn(struct doors *doors, int ports[DOORS_MAX], size_t *port_count, struct error *err);
/* The same for one door of a run that is under way. */
int live_door_spawn(struct live_door *live, struct error *err);
/* Ends its process, and logs the end of its requests. */
void live_door_end(struct live_door *live);
/* The file of CAs that the host trusts, or NULL. */
const char *doors_host_ca_file(void);

/* doors_guest.c: as doors_equip_guest, for the doors of `list`, which have just been added. */
int doors_equip_for(struct doors *doors, const struct door_list *list, struct strings *environment,
                    struct error *err);

/* doors_change.c: starts a door that takes one request, and then ends. */
struct live_door *doors_add_once(struct doors *doors, const struct door_entry *entry,
                                 struct error *err);

/* doors_ask.c */
int questions_open(struct doors *doors, struct error *err);
/* Handles a DOOR_ROUTE, and takes `socket`. Returns false if it makes no sense. */
bool questions_route(struct live_door *router, const char *const *texts, bool upgrades, int socket);
/* Lets through those that a door now allows. */
void questions_review(struct doors *doors);
void questions_close(struct doors *doors);

/* doors_events.c: handles the notices that are waiting. */
void live_door_read_notices(struct live_door *live, size_t most);
/* Lets the request that the door is waiting with go on, or not. `secret` may be "". */
void live_door_answer(struct live_door *live, bool proceed, const char *secret);
/* Logs a refusal, which with --tripwire stops the run. */
void live_door_refuse(struct live_door *live, const char *const *texts);
/* Logs the end of each request that was under way when the door was killed. */
void live_door_close_requests(struct live_door *live, const char *why);
void doors_trip(struct doors *doors, enum trigger trigger, const char *format, ...) PRINTF_LIKE(3);

/* doors_command.c: runs a secret-command to its end. */
int live_door_fetch_secret(struct live_door *live, struct error *err);
/* The same in the background. It answers the door when it is done. */
void live_door_renew_secret(struct live_door *live);
void live_door_stop_command(struct live_door *live);
