/* What a run starts from, if that is a snapshot: a live one of its parent's, or a kept one. */
#pragma once

#include "engine/guest.h"
#include "protocol/control.h"

/* A fork's supervisor has this argument, and its link under this number. */
#define FORK_ARGUMENT "fork"
#define FORK_LINK 3
#define FORK_WORDS 2 /* of CONTROL_START_FORK, before the plan */

struct origin {
    cJSON *about; /* NULL if there is no snapshot */
    struct guest_origin guest;
    int kept;   /* its folder, if it is kept */
    int folder; /* as a live snapshot has it */
    int image;

    /* Of a fork: */
    char *directory;
    int family;
    struct buffer budgets; /* the descriptors of struct doors_heritage */
};

#define ORIGIN_NONE ((struct origin){.kept = -1, .folder = -1, .image = -1, .family = -1})

/* fork.c: reads what follows CONTROL_START_FORK on the link. */
int origin_receive(struct origin *origin, int link, const struct control_message *request,
                   struct error *err);
/* origin.c: opens the snapshot that a plan names. The second unpacks it, once there is a record. */
int origin_open_kept(struct origin *origin, const struct plan *plan, struct error *err);
int origin_unpack(struct origin *origin, const struct plan *plan, const struct engine *engine,
                  const struct record *record, struct error *err);
/* The id of the run that it is a fork of, or NULL. */
const char *origin_parent(const struct origin *origin);
/* Lets go of all but the description. */
void origin_leave(struct origin *origin, const struct record *record);
