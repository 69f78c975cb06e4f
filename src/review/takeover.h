/* --continue: moves the stages of a run that has ended to a new one, each as a list to start from.
 */
#pragma once

#include "review/review.h"

/* `history` is the folder of the one history that the heir mounts. The others move as they are. */
int takeover_run(struct review *earlier, const struct record *heir, const char *history,
                 struct error *err);
