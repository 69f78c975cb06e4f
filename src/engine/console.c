#include "engine/console.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "guest_protocol.h"

#define PANIC "Kernel panic - not syncing: "
#define HALTED "reboot: "

const char *console_last(const struct console *console)
{
    const char *line =
        console->kept[(console->count + CONSOLE_LINES_KEPT - 1) % CONSOLE_LINES_KEPT];
    /* Lines of the kernel start with the time in brackets. */
    const char *after_time = line[0] == '[' ? strstr(line, "] ") : NULL;
    return after_time ? after_time + 2 : line;
}

void console_recall(const struct console *console, void (*show)(const char *line))
{
    size_t first = console->count > CONSOLE_LINES_KEPT ? console->count - CONSOLE_LINES_KEPT : 0;
    for (size_t i = first; i < console->count; i++)
        show(console->kept[i % CONSOLE_LINES_KEPT]);
}

static void end_line(struct console *console)
{
    console->line[console->length] = '\0';
    console->length = 0;
    if (console->show)
        console->show(console->line);
    text_copy(console->kept[console->count++ % CONSOLE_LINES_KEPT], CONSOLE_LINE_MAX,
              console->line);
    const char *text = console_last(console);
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
