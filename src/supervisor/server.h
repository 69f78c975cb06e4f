/* The supervisor's end of a lasting run's control socket; see control/control.h. It serves only
 * this user, and waits for no client. */
#pragma once

#include "supervisor/run.h"

#define SERVER_CLIENTS_MAX 256
#define SERVER_SYNC_SECONDS 10   /* that a checkpoint waits for the guest */
#define SERVER_CANCEL_SECONDS 60 /* after which a guest that kills no command is itself killed */

struct server {
    struct run *run;
    struct watch listener;
    struct client *clients;
    uint32_t last_sync;
    size_t holders; /* of a checkpoint */
};

int server_open(struct server *server, struct run *run, struct error *err);
/* Call the first before run_close and the second after it, so that a client whose connection ends
 * finds the reason in the record. */
void server_stop(struct server *server);
void server_close(struct server *server);
