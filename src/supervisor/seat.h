/* The seat: the terminal of a lead that can be left and come back to. One sitter at a time gets its
 * input and output. With none, the output is still read, so the command never waits for it. */
#pragma once

#include "supervisor/state.h"

/* Starts the lead on a terminal of that size, with nobody at it, and sets `run->lead.seat`. */
int seat_open(struct run *run, struct guest_window window, const char *terminal, struct error *err);
/* Gives the seat to a new sitter, whose `streams` get its input and its output. The output starts
 * with what was shown lately. The streams of an earlier sitter end. */
int seat_take(struct seat *seat, int streams[2], struct error *err);
void seat_leave(struct seat *seat);
/* A window of no size is ignored. With `redraw`, the command sees a change even if there is none.
 */
void seat_resize(struct seat *seat, struct guest_window window, bool redraw);
/* Handles events until the run is over, or until a lead in a seat has ended and its output is out.
 */
void run_unattended(struct run *run);

/* These two take NULL. The first is as taps_move. */
bool seat_move(struct seat *seat);
void seat_free(struct seat *seat);
