/* What a terminal that comes late is shown: a command's recent output, after the filter. */
#pragma once

#include "terminal/filter.h"

#define SCREEN_RECENT (256u << 10) /* at least so much is kept, and at most twice that */

/* Starts as {0}. */
struct screen {
    struct filter live;
    struct filter past; /* has seen all that came before `recent`, and so knows the modes there */
    struct buffer recent;
};

/* As filter_feed, for a terminal with so many rows. */
void screen_feed(struct screen *screen, unsigned rows, const char *data, size_t size,
                 struct buffer *shown, struct buffer *answers);
/* Adds the modes and the recent output, without its bells. */
void screen_replay(const struct screen *screen, struct buffer *shown);
void screen_free(struct screen *screen);
