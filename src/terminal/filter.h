/* Filters guest output on its way to a terminal. Text, colours, cursor movement and the usual
 * screen modes pass. All else is dropped: every string sequence (clipboard, title, links, file
 * transfer, graphics), every query, and every change to how keys are encoded. The two queries that
 * programs cannot do without are answered here, so that the terminal never types anything back. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define FILTER_SEQUENCE_MAX 128
#define FILTER_STRING_MAX (1u << 20) /* a longer string is taken to have lost its end */

struct filter {
    enum {
        FILTER_TEXT,
        FILTER_ESCAPE,
        FILTER_CONTROL,
        FILTER_STRING
    } state;
    char held[FILTER_SEQUENCE_MAX + 1]; /* an unfinished sequence or character */
    size_t size;
    uint32_t modes; /* those that the guest has left other than they were */
    bool styled;
    unsigned rows; /* of the terminal, for the answer to a position query */
};

/* Adds what may be shown to `shown`, and what the guest is to be told to `answers`. */
void filter_feed(struct filter *filter, const char *data, size_t size, struct buffer *shown,
                 struct buffer *answers);
/* Adds what puts the terminal back as it was. */
void filter_restore(const struct filter *filter, struct buffer *shown);
/* Adds what puts a terminal at rest into the modes that the guest has set. */
void filter_resume(const struct filter *filter, struct buffer *shown);
