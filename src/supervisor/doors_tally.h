/* Counts of distinct lines, in bounded memory, for the summary at the end of a run. */
#pragma once

#include <stdint.h>

#include "base/json.h"

#define TALLY_LINES_MAX 100
#define TALLY_LINE_MAX 700
#define TALLY_SHOWN 10

/* Starts as {0}. */
struct tally {
    struct strings lines;
    uint64_t counts[TALLY_LINES_MAX];
    uint64_t total;
};

/* Returns false if the line has been counted before. */
bool tally_add(struct tally *tally, const char *format, ...) PRINTF_LIKE(2);
/* Prints the heading and the first lines, unless there are none. */
void tally_print(const struct tally *tally, const char *heading);
void tally_free(struct tally *tally);
