#include "run/console.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "guest_protocol.h"

#define PANIC "Kernel panic - not syncing: "
#define HALTED "reboot: "

static void end_line(struct console *console)
{
    console->line[console->length] = '\0';
    console->length = 0;
    if (console->show)
        console->show(console->line);
    /* Lines of the kernel start with the time in brackets. */
    const char *after_time = console->line[0] == '[' ? strstr(console->line, "] ") : NULL;
    const char *text = after_time ? after_time + 2 : console->line;
    text_copy(console->last, sizeof console->last, text);
    if (!console->cause[0] && text_starts_with(text, PANIC))
        snprintf(console->cause, sizeof console->cause, "its kernel panicked: %s",
                 text + strlen(PANIC));
    if (!console->cause[0] && text_starts_with(text, GUEST_INIT_FAILED))
        text_copy(console->cause, sizeof console->cause, text);
    if (text_starts_with(text, HALTED) && strstr(text, "System halted"))
        console->halted = true;
}

void console_feed(struct console *console, const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n' && console->length > 0)
            end_line(console);
        else if (data[i] && !strchr("\r\n", data[i]) && console->length < CONSOLE_LINE_MAX - 1)
            console->line[console->length++] = data[i];
    }
}
