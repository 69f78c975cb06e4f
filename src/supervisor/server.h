/* The supervisor's end of a run's control socket; see protocol/control.h. It serves only this user,
 * and waits for no caller. All but the first of these take NULL, for a run that has no socket. */
#pragma once

#include "supervisor/state.h"

#define SERVER_CALLERS_MAX 256
#define SERVER_SYNC_SECONDS 10   /* that a checkpoint waits for the guest */
#define SERVER_LOOK_SECONDS 120  /* that `scant sync` waits for it */
#define SERVER_CANCEL_SECONDS 60 /* after which a guest that kills no command is itself killed */

/* Callers wait from the first of these until the third, or if they ask about doors the second. */
struct server *server_open(struct run *run, struct error *err);
int server_listen(struct server *server, struct error *err);
void server_admit_all(struct server *server);
/* From now on a caller may take the lead's seat. */
void server_offer_seat(struct server *server);
/* Carries out the requests that need the run to itself. It is called between two steps of the loop.
 */
void server_work(struct server *server);
/* init has answered a GUEST_SYNC. */
void server_synced(struct server *server, uint32_t id);
/* The guest has heard of the host's changes, as far as this many looks have found them. */
void server_caught_up(struct server *server, uint64_t looks);
/* Call the first when the VM is dead and the second once the record is saved, so that a caller
 * whose connection ends finds the reason there. */
void server_stop(struct server *server);
void server_free(struct server *server);
