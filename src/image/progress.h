/* Progress on stderr, shown only once a job has proved slow: a bar on a terminal, otherwise a line
 * now and then. The helper does one job at a time, so the state is its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* "quiet", "lines" or "bar". */
void progress_set_style(const char *style);
const char *progress_style(void);
bool progress_is_quiet(void);
/* Names the step that is under way. */
void progress_begin(const char *format, ...) PRINTF_LIKE(1);
/* In bytes. `total` is 0 if it is not known. */
void progress_update(uint64_t done, uint64_t total);
/* Takes the bar off the screen, before anything else is printed. */
void progress_clear(void);
