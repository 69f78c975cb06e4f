/* Lets a process give the terminal back to the shell and go on. A shell waits for the process that
 * it started, so that one only stands in for a child, which does the work. Until it is released,
 * the stand-in passes on signals and the exit status, and the child dies with it. */
#pragma once

#include "base/error.h"

/* Forks, so call it before any thread starts. Returns only in the child. */
int stand_in_begin(struct error *err);
/* Leaves the terminal, its session and the current folder, and has the stand-in exit with 0. */
int stand_in_release(struct error *err);
