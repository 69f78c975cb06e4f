/* Reading and checking the value of a door's secret. No message here ever holds one. */
#pragma once

#include "plan/door.h"
#include "plan/plan.h"

#define DOOR_SECRET_MIN 4 /* shorter text cannot be masked in replies without damaging them */

/* Reads a secret from its variable or file. One that is absent leaves the value empty, because
 * describing a run does not need it. */
int door_secret_load(struct door_entry *entry, struct error *err);
/* Stores `text`, without the white space around it, if it can be this door's secret. */
int door_secret_accept(const struct door *door, char value[DOOR_SECRET_SIZE], const char *text,
                       size_t size, struct error *err);
/* Fails if doors to different origins would hold the same secret. `one` and `other` are the values.
 */
int door_secret_check_pair(const struct door *first, const char *one, const struct door *second,
                           const char *other, struct error *err);
/* Fails if the guest could read this value of the door's secret by another way. */
int door_secret_check_outside(const struct plan *plan, const struct door_entry *entry,
                              const char *value, struct error *err);
/* The part of a value that must stay hidden: for Basic, the password. */
const char *door_secret_core(const struct door *door, const char *value);
const char *door_source_text(enum door_source source);
