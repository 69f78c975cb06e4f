/* The text of one door: "[METHODS ]URL", and then the parts of door_keys.h. */
#pragma once

#include "base/clock.h"
#include "plan/door.h"

#define DOOR_IDLE_DEFAULT (600 * SECOND)
#define DOOR_REFRESH_DEFAULT (300 * SECOND)

/* A door with no rule, no secret and no budget. */
void door_spec_init(struct door_entry *entry);
/* Sets the door's origin, and adds one rule unless it is a raw door. */
int door_spec_target(struct door *door, const char *target, struct error *err);
/* Splits a spec into its target and its KEY=VALUE parts. Two commas stand for one. */
int door_spec_split(const char *spec, struct strings *parts, struct error *err);
/* Checks the keys against each other, and fills in defaults. */
int door_spec_finish(struct door_entry *entry, struct error *err);
