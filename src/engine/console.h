/* The guest kernel's log, which is untrusted text. Only its end is kept, and the line that best
 * explains a stop. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONSOLE_LINE_MAX 256
#define CONSOLE_LINES_KEPT 40 /* an oops, with its registers and its trace */

struct console {
    char line[CONSOLE_LINE_MAX];
    size_t length;
    char kept[CONSOLE_LINES_KEPT][CONSOLE_LINE_MAX]; /* a ring */
    size_t count;                                    /* of all lines that were not empty */
    char cause[CONSOLE_LINE_MAX]; /* from the first panic or failure of init, or "" */
    bool halted;                  /* the kernel says that it has stopped, and will not reset */
    void (*show)(const char *line);
};

void console_feed(struct console *console, const char *data, size_t size);
/* The last line without its time, or "". */
const char *console_last(const struct console *console);
/* Shows the lines that are kept, oldest first. */
void console_recall(const struct console *console, void (*show)(const char *line));
