/* The supervisor's side of doors: starts one jailed process for each, and logs what they report.
 * Every function takes NULL for a run with no doors. */
#pragma once

#include "plan/door.h"
#include "protocol/control.h"
#include "supervisor/host.h"

struct doors;

/* What the doors of a run that starts from a snapshot go on from. */
struct doors_heritage {
    const cJSON *hosts; /* as doors_hosts had them: the guest's programs know their addresses */
    const int *files;   /* of a fork: the budgets that it shares; else NULL. They are not taken */
};

/* Refuses a secret that is missing, or that the guest could read. doors_start does so too, and for
 * those that a command gives. */
int doors_check_secrets(const struct plan *plan, struct error *err);
/* `ports` gets the VMM's end of one channel per door, in the order of their vsock ports; see
 * virtio/vsock.h for what passes on them. */
int doors_start(struct doors **doors, const struct host *host,
                const struct doors_heritage *heritage, int ports[DOORS_MAX], size_t *port_count,
                struct error *err);
/* Sends init its table and files, and adds the variables that the guest needs (placeholders, the
 * CA) to `environment`. */
int doors_equip_guest(struct doors *doors, struct strings *environment, struct error *err);
/* The doors that are open now, or NULL for none. With `files`, it is for a fork: published ports
 * are left out, and that gets the heritage's descriptors, which stay the doors'. */
int doors_list_open(const struct doors *doors, struct door_list **list, struct buffer *files,
                    struct error *err);
const struct strings *doors_hosts(const struct doors *doors);
/* The operator's acts. Each is logged, and adds lines that say what it did to `said`. Only
 * doors_remove works without --ask. `which` is a number, a preset, a host or a URL. */
int doors_add(struct doors *doors, const struct door_list *list, struct strings *environment,
              struct strings *said, struct error *err);
int doors_remove(struct doors *doors, const char *which, struct strings *said, struct error *err);
/* `question` may be 0 if only one is open. */
int doors_answer(struct doors *doors, uint64_t question, enum control_answer answer,
                 struct strings *said, struct error *err);
/* The VMM has had no room for a connection to the front with this port. */
void doors_note_crowded(struct doors *doors, uint64_t port);
/* A GUEST_REPORT from init, both parts untrusted. */
void doors_guest_report(struct doors *doors, const char *kind, const char *text);
/* Once the doors are dead: logs what they left unread, prints the summary of refusals unless the
 * plan is quiet, and returns their totals for the record, or NULL. */
cJSON *doors_finish(struct doors *doors);
void doors_free(struct doors *doors);
