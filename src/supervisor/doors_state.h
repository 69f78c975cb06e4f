/* What the files of the supervisor's side of doors share. Nothing else includes this. */
#pragma once

#include "protocol/door.h"
#include "supervisor/doors.h"
#include "supervisor/doors_tally.h"

#define DOORS_COMMAND_SECONDS 30

/* A secret-command that is running. */
struct secret_command {
    struct process process;
    int output;
    struct watch exit, timer;
};

/* One door, as the supervisor knows it. */
struct live_door {
    struct doors *doors;
    const struct door_entry *entry;
    size_t number; /* from 1, as in the log */
    struct watch control;
    const struct door_meter *meter;
    uint64_t open[DOOR_CONNECTIONS_MAX]; /* the request in each slot, or 0 */
    uint64_t requests, refused;
    uint64_t *recent; /* the times of the last budget.rate requests, as a ring */
    char secret[DOOR_SECRET_SIZE];
    uint64_t secret_time;
    struct secret_command command;
};

struct doors {
    const struct plan *plan;
    struct host host;
    struct live_door *list;
    size_t count;
    struct door_entry *sinkholes; /* the entries of the last list, or NULL */
    uint64_t last_request;
    bool stopped; /* nothing more is let through, and the switch is not pulled again */
    struct tally refusals, failures, names;
};

static inline bool live_door_is_front(const struct live_door *live)
{
    return live->entry->front == live->number - 1;
}

/* doors_spawn.c: starts every door and waits until each is in its jail. `authority` gets the run's
 * CA certificate if any door ends TLS. */
int doors_spawn(struct doors *doors, int ports[DOORS_MAX], size_t *port_count,
                struct buffer *authority, struct error *err);
/* The file of CAs that the host trusts, or NULL. */
const char *doors_host_ca_file(void);

/* doors_guest.c: sends init its table and files, and adds the guest's variables. */
int doors_equip_guest(const struct doors *doors, const struct buffer *authority,
                      struct strings *environment, struct error *err);

/* doors_events.c: handles the notices that are waiting. */
void live_door_read_notices(struct live_door *live, size_t most);
/* Lets the request that the door is waiting with go on, or not. `secret` may be "". */
void live_door_answer(struct live_door *live, bool proceed, const char *secret);
/* Logs the end of each request that was under way when the door was killed. */
void live_door_close_requests(struct live_door *live);
void doors_trip(struct doors *doors, enum trigger trigger, const char *format, ...) PRINTF_LIKE(3);

/* doors_command.c: runs a secret-command to its end. */
int live_door_fetch_secret(struct live_door *live, struct error *err);
/* The same in the background. It answers the door when it is done. */
void live_door_renew_secret(struct live_door *live);
void live_door_stop_command(struct live_door *live);
