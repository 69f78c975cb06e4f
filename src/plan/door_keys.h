/* The KEY=VALUE parts of a door's spec. */
#pragma once

#include "plan/door.h"

#define DOOR_RATE_MAX 100000

/* A relative path in the value is taken from `base`, or from the current folder if that is NULL. */
int door_key_set(struct door_entry *entry, const char *part, const char *base, struct error *err);
bool door_key_is_credential(const char *part);
