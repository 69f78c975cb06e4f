/* What the watch has seen, on its way to the host; see guest_watch.h. */
#pragma once

#include <stdbool.h>

#include "guest_watch.h"

void events_begin(void);
/* Whether they have begun, which is whether the run is watched. */
bool events_are_on(void);
/* Queues an event, unless it only repeats the one before. `texts` ends with NULL, or is NULL. */
void events_note(struct guest_event event, const char *const *texts);
/* The same, for `event.size` bytes of texts that have their NULs. */
void events_note_packed(struct guest_event event, const char *texts);
void events_send(void);
/* The host knows of this many programs, and of none of those that have started here so far. */
void events_restart(uint32_t programs);
