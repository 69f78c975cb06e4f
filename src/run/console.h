/* The guest kernel's log, which is untrusted text. Only the line that best explains a stop is kept.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONSOLE_LINE_MAX 256

struct console {
    char line[CONSOLE_LINE_MAX];
    size_t length;
    char last[CONSOLE_LINE_MAX];  /* the last line that was not empty */
    char cause[CONSOLE_LINE_MAX]; /* from the first panic or failure of init, or "" */
    bool halted;                  /* the kernel says that it has stopped, and will not reset */
    void (*show)(const char *line);
};

void console_feed(struct console *console, const char *data, size_t size);
