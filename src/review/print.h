/* Showing paths and lines that the guest chose. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

enum tone {
    TONE_PLAIN,
    TONE_HEADER,
    TONE_HUNK,
    TONE_ADDED,
    TONE_REMOVED,
    TONE_WARNING
};

struct printer {
    FILE *to;
    bool escape; /* for a person: nothing in a line can act on a terminal */
    bool colour;
};

/* Escapes if `to` is a terminal. `colour` is "auto", "always" or "never". */
struct printer printer_for(FILE *to, const char *colour);
/* Writes one line, given without its newline. */
void print_line(const struct printer *printer, enum tone tone, const char *text, size_t size);
void print_text(const struct printer *printer, enum tone tone, const char *format, ...)
    PRINTF_LIKE(3);

/* The first `size` bytes of a path after `prefix`, in C's quotes if it needs them, as git has it.
 * It is safe on a terminal. The text lasts until the fourth call after this one. */
const char *print_quote_part(const char *prefix, const char *path, size_t size);
const char *print_quote(const char *prefix, const char *path);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
