#include "image/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

#define SLOW_AFTER (500 * MILLISECOND)
#define BAR_EVERY (100 * MILLISECOND)
#define LINE_EVERY (5 * SECOND)
#define BAR_CELLS 16
#define BAR_TITLE_MAX 32 /* so that the line fits 80 columns */
#define ERASE_LINE "\r\033[K"

static struct {
    const char *style;
    char title[128];
    uint64_t due;
    bool drawn;
} state = {"quiet"};

void progress_set_style(const char *style)
{
    state.style = style;
    state.due = clock_now() + SLOW_AFTER;
}

const char *progress_style(void)
{
    return state.style;
}

bool progress_is_quiet(void)
{
    return strcmp(state.style, "quiet") == 0;
}

void progress_begin(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    vsnprintf(state.title, sizeof state.title, format, list);
    va_end(list);
}

static void draw_bar(const char *amount, uint64_t done, uint64_t total)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_text(&line, ERASE_LINE "scant: ");
    text_escape(&line, state.title, strnlen(state.title, BAR_TITLE_MAX));
    if (total > 0) {
        buffer_add_text(&line, " [");
        for (uint64_t cell = 1; cell <= BAR_CELLS; cell++)
            buffer_add_text(&line, cell * total <= done * BAR_CELLS ? "#" : "-");
        buffer_add_text(&line, "]");
    }
    buffer_printf(&line, " %s", amount);
    state.drawn = !line.failed && write_full(STDERR_FILENO, line.data, line.size) == 0;
}

void progress_update(uint64_t done, uint64_t total)
{
    uint64_t now = clock_now();
    if (progress_is_quiet() || now < state.due)
        return;
    bool is_bar = strcmp(state.style, "bar") == 0;
    state.due = now + (is_bar ? BAR_EVERY : LINE_EVERY);
    char amount[80];
    snprintf(amount, sizeof amount, "%s%s%s", text_size(done).text, total ? " of " : "",
             total ? text_size(total).text : "");
    if (is_bar)
        draw_bar(amount, done, total);
    else
        say("%s: %s", state.title, amount);
}

void progress_clear(void)
{
    if (state.drawn)
        (void)write_full(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
    state.drawn = false;
}
