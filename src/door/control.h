/* The door's line to the supervisor, its meter, and its settings. Any thread may use these. */
#pragma once

#include "door/credential.h"
#include "door/sinkhole.h"
#include "protocol/door.h"

/* Set once by control_open. setup->doors[0] is this door. */
extern const struct door_setup *setup;

int control_open(struct error *err);
/* DOOR_READY, or DOOR_FAILED. */
void control_announce(const struct error *failure);

/* Returns once the request is in the log, with whether it may go on. */
bool control_request(size_t slot, const char *method, const char *url);
/* Ends a request that was let through. `problem` may be NULL. */
void control_ended(size_t slot, const char *problem);
/* A router's request waits until the supervisor has a door for it, or the guest hangs up on
 * `guest`. Returns the connection to that door. Otherwise the request is refused, and that is in
 * the log. */
int control_route(struct request *request, const char *method, int guest);
/* DOOR_DISTRUSTED or DOOR_DONE. */
void control_tell(enum door_notice_type type, const char *name);
/* Returns once the refusal is in the log. */
void control_refused(const char *const texts[DOOR_TEXT_COUNT]);
/* Returns once the request is in the log. */
void control_sunk(const struct sunk *sunk, const char *url);

/* A search for the run's decoys, if it has any, in what the guest sends. */
struct decoy_scan control_new_search(void);
/* Searches one more part, before it is passed on. Returns once all that it found is in the log. */
void control_search(struct decoy_scan *scan, const char *method, const char *url, const char *data,
                    size_t size);

/* The current credential, to be released, or NULL if the door has none. */
struct credential *control_credential(void);

/* Counts bytes before they are passed on. If they would exceed a budget, it never returns. */
void control_count(size_t slot, enum door_direction direction, size_t size);
void control_status(size_t slot, unsigned status);
/* For the log, in case the door is ended before it can tell. */
void control_succeeded(size_t slot);
