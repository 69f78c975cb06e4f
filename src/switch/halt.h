/* The halt latch: while its file exists, no run of this user starts. A run makes its marker and
 * then checks the latch; a halt sets the latch and then reads the markers. So one always sees the
 * other. */
#pragma once

#include "base/error.h"

int halt_set(const char *why, struct error *err);
/* Returns whether there was a halt to lift, or -1. */
int halt_lift(struct error *err);
/* Fails, with a message for the user, unless it is certain that there is no halt. */
int halt_check(struct error *err);
