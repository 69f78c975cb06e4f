/* Shows a run's open questions on this process's terminal. They go into its title, with a bell: the
 * filter lets no guest set that, while any line of text could be the guest's. Where stderr is no
 * terminal, each is a line there. */
#pragma once

#include "record/record.h"

/* Does nothing if the run asks no questions. */
void notice_start(const struct record *record);
/* Puts the title back. */
void notice_stop(void);
