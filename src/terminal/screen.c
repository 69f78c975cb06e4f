#include "terminal/screen.h"

#include <string.h>

#define LINE_SEARCH 4096

/* The cut comes after a line if one ends nearby, and never inside a sequence or a character. */
static void trim(struct screen *screen)
{
    struct buffer *recent = &screen->recent;
    AUTO_BUFFER struct buffer unwanted = {0};
    size_t cut = recent->size - SCREEN_RECENT - LINE_SEARCH;
    const char *line_end = memchr(recent->data + cut, '\n', LINE_SEARCH - FILTER_SEQUENCE_MAX);
    if (line_end)
        cut = (size_t)(line_end + 1 - recent->data);
    filter_feed(&screen->past, recent->data, cut, &unwanted, &unwanted);
    while (cut < recent->size && (screen->past.state != FILTER_TEXT || screen->past.size > 0))
        filter_feed(&screen->past, recent->data + cut++, 1, &unwanted, &unwanted);
    buffer_drop_front(recent, cut);
}

void screen_feed(struct screen *screen, unsigned rows, const char *data, size_t size,
                 struct buffer *shown, struct buffer *answers)
{
    struct buffer *recent = &screen->recent;
    size_t before = recent->size;
    screen->live.rows = rows;
    filter_feed(&screen->live, data, size, recent, answers);
    buffer_add(shown, buffer_text(recent) + before, recent->size - before);
    shown->failed |= recent->failed;
    if (recent->size > 2 * (size_t)SCREEN_RECENT)
        trim(screen);
}

void screen_replay(const struct screen *screen, struct buffer *shown)
{
    filter_resume(&screen->past, shown);
    for (size_t i = 0; i < screen->recent.size; i++)
        if (screen->recent.data[i] != '\a')
            buffer_add(shown, &screen->recent.data[i], 1);
}

void screen_free(struct screen *screen)
{
    buffer_free(&screen->recent);
}
