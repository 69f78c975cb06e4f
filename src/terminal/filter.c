#include "terminal/filter.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define ESC '\033'
#define REPLACEMENT "\xef\xbf\xbd"
#define PLAIN_CONTROLS "\a\b\t\n\v\f\r"
#define PLAIN_ESCAPES "78=>DEHM"
#define STRING_OPENERS "]PX^_k"
#define PLAIN_FINALS "@ABCDEFGHIJKLMPSTXZ`abdefgmrsu"
#define DIGITS "0123456789"

/* The private modes that may be set, and whether each is on in a terminal at rest. */
static const struct {
    unsigned number;
    bool usual;
} modes[] = {
    {1, false},                                                 /* application cursor keys */
    {6, false},                                                 /* origin */
    {7, true},                                                  /* wrapping */
    {12, false},                                                /* blinking cursor */
    {25, true},                                                 /* visible cursor */
    {47, false},   {1047, false}, {1049, false},                /* the alternate screen */
    {1000, false}, {1002, false}, {1003, false}, {1006, false}, /* the mouse */
    {1004, false},                                              /* focus events */
    {2004, false},                                              /* bracketed paste */
    {2026, false},                                              /* synchronised output */
};

static void set_modes(struct filter *filter, const char *numbers, char final, struct buffer *shown)
{
    for (char *end; *numbers; numbers = end + 1) {
        unsigned long number = strtoul(numbers, &end, 10);
        for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
            if (modes[i].number != number)
                continue;
            buffer_printf(shown, "\033[?%lu%c", number, final);
            filter->modes &= ~(1u << i);
            filter->modes |= (uint32_t)((final == 'h') != modes[i].usual) << i;
        }
        if (*end != ';')
            break;
    }
}

static void end_control(struct filter *filter, char final, struct buffer *shown,
                        struct buffer *answers)
{
    const char *body = filter->held;
    const char *after_numbers = body + strspn(body, DIGITS ";:");
    bool sets = final == 'h' || final == 'l';
    if (body[0] == '?' && sets && !body[1 + strspn(body + 1, DIGITS ";")]) {
        set_modes(filter, body + 1, final, shown);
    } else if (final == 'n' && strcmp(body, "6") == 0) {
        buffer_printf(answers, "\033[%u;1R", filter->rows ? filter->rows : 1);
    } else if (final == 'c' && (!body[0] || strcmp(body, "0") == 0)) {
        buffer_add_text(answers, "\033[?62;22c"); /* a VT220 with colour */
    } else if ((!*after_numbers && strchr(PLAIN_FINALS, final)) ||
               (sets && strcmp(body, "4") == 0) ||                  /* insertion */
               (final == 'q' && strcmp(after_numbers, " ") == 0)) { /* the cursor's shape */
        buffer_printf(shown, "\033[%s%c", body, final);
        filter->styled = true;
    }
}

static void end_escape(struct filter *filter, char final, struct buffer *shown)
{
    const char *body = filter->held;
    filter->state = FILTER_TEXT;
    if (!body[0] && final == '[') {
        filter->state = FILTER_CONTROL;
    } else if (!body[0] && strchr(STRING_OPENERS, final)) {
        filter->state = FILTER_STRING;
    } else if ((!body[0] && strchr(PLAIN_ESCAPES, final)) ||
               (strcmp(body, "(") == 0 && strchr("B0", final))) { /* line drawing */
        buffer_printf(shown, "\033%s%c", body, final);
        filter->styled = true;
    }
}

/* A sequence that is too long gets a byte that no allowed one holds. */
static void hold(struct filter *filter, char byte)
{
    if (filter->size < FILTER_SEQUENCE_MAX)
        filter->held[filter->size++] = byte;
    else
        filter->held[0] = '<';
    filter->held[filter->size] = '\0';
}

static void forget(struct filter *filter)
{
    filter->size = 0;
    filter->held[0] = '\0';
}

/* Bytes that are not UTF-8 could be 8-bit controls, and so could U+0080 to U+009F. */
static void feed_text(struct filter *filter, unsigned char byte, struct buffer *shown)
{
    if (filter->size > 0 && (byte & 0xc0) != 0x80) {
        buffer_add_text(shown, REPLACEMENT);
        forget(filter);
    }
    if (byte == ESC) {
        filter->state = FILTER_ESCAPE;
    } else if (byte < 0x80) {
        if ((byte >= ' ' && byte != 0x7f) || (byte && strchr(PLAIN_CONTROLS, byte)))
            buffer_add(shown, &byte, 1);
    } else {
        hold(filter, (char)byte);
        unsigned char lead = (unsigned char)filter->held[0];
        if (filter->size < (lead >= 0xf0 ? 4u : lead >= 0xe0 ? 3u : lead >= 0xc0 ? 2u : 1u))
            return;
        uint32_t character;
        bool valid = text_decode(filter->held, filter->size, &character) > 0 && character > 0x9f;
        buffer_add_text(shown, valid ? filter->held : REPLACEMENT);
        forget(filter);
    }
}

static void feed_sequence(struct filter *filter, unsigned char byte, struct buffer *shown,
                          struct buffer *answers)
{
    unsigned char first_final = filter->state == FILTER_CONTROL ? '@' : '0';
    if (byte >= ' ' && byte < first_final) {
        hold(filter, (char)byte);
        return;
    }
    bool is_final = byte >= first_final && byte < 0x7f;
    if (is_final && filter->state == FILTER_ESCAPE) {
        end_escape(filter, (char)byte, shown);
    } else {
        if (is_final)
            end_control(filter, (char)byte, shown, answers);
        filter->state = FILTER_TEXT;
    }
    forget(filter);
    if (!is_final)
        feed_text(filter, byte, shown);
}

void filter_feed(struct filter *filter, const char *data, size_t size, struct buffer *shown,
                 struct buffer *answers)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)data[i];
        if (filter->state == FILTER_TEXT) {
            feed_text(filter, byte, shown);
        } else if (filter->state != FILTER_STRING) {
            feed_sequence(filter, byte, shown, answers);
        } else if (byte == ESC || byte == '\a' || byte == 0x18 || byte == 0x1a ||
                   ++filter->size > FILTER_STRING_MAX) {
            filter->state = byte == ESC ? FILTER_ESCAPE : FILTER_TEXT;
            forget(filter);
        }
    }
}

static void put_modes(const struct filter *filter, bool at_rest, struct buffer *shown)
{
    for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
        if (filter->modes >> i & 1)
            buffer_printf(shown, "\033[?%u%c", modes[i].number,
                          modes[i].usual == at_rest ? 'h' : 'l');
}

void filter_resume(const struct filter *filter, struct buffer *shown)
{
    put_modes(filter, false, shown);
}

void filter_restore(const struct filter *filter, struct buffer *shown)
{
    put_modes(filter, true, shown);
    /* Colours, character set, keypad, insertion, and the scrolling region with the cursor kept. */
    if (filter->styled)
        buffer_add_text(shown, "\033[m\033(B\033>\033[4l\0337\033[r\0338");
}
