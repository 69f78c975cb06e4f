#include "review/print.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

static const char *const tones[] = {
    [TONE_HEADER] = "\033[1m",   [TONE_HUNK] = "\033[36m",      [TONE_ADDED] = "\033[32m",
    [TONE_REMOVED] = "\033[31m", [TONE_WARNING] = "\033[1;33m",
};

struct printer printer_for(FILE *to, const char *colour)
{
    const char *terminal = getenv("TERM"), *refusal = getenv("NO_COLOR");
    bool seen = isatty(fileno(to)), forced = strcmp(colour, "always") == 0;
    bool welcome = !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
    /* Colour is for a person, even through a pager. */
    return (struct printer){to, seen || forced,
                            forced || (seen && welcome && strcmp(colour, "auto") == 0)};
}

void print_line(const struct printer *printer, enum tone tone, const char *text, size_t size)
{
    AUTO_BUFFER struct buffer safe = {0};
    for (const char *end = text + size, *tab; printer->escape && text < end; text = tab + 1) {
        tab = memchr(text, '\t', (size_t)(end - text));
        text_escape(&safe, text, (size_t)((tab ? tab : end) - text));
        if (!tab)
            break;
        buffer_add_text(&safe, "\t");
    }
    bool coloured = printer->colour && tones[tone];
    fputs(coloured ? tones[tone] : "", printer->to);
    fwrite(printer->escape ? buffer_text(&safe) : text, 1, printer->escape ? safe.size : size,
           printer->to);
    fputs(coloured ? "\033[m\n" : "\n", printer->to);
}

void print_text(const struct printer *printer, enum tone tone, const char *format, ...)
{
    char *text;
    va_list list;
    va_start(list, format);
    int size = vasprintf(&text, format, list);
    va_end(list);
    if (size < 0)
        return;
    print_line(printer, tone, text, (size_t)size);
    free(text);
}

const char *print_quote_part(const char *prefix, const char *path, size_t size)
{
    static char texts[4][4 * PATH_MAX + 16];
    static size_t turn;
    char *text = texts[turn++ % ARRAY_SIZE(texts)], *end = stpcpy(stpcpy(text, "\""), prefix);
    bool quoted = false;
    size = min_u64(size, PATH_MAX);
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t character;
        length = text_decode(path + at, size - at, &character);
        if (length && text_is_harmless(character) && character != '"' && character != '\\') {
            end = mempcpy(end, path + at, length);
            continue;
        }
        static const char named[] = "\"\\\n\t", letters[] = "\"\\nt";
        const char *known = strchr(named, path[at]);
        end += known ? snprintf(end, 5, "\\%c", letters[known - named])
                     : snprintf(end, 5, "\\%03o", (unsigned char)path[at]);
        quoted = true;
        length = 1;
    }
    stpcpy(end, quoted ? "\"" : "");
    return quoted ? text : text + 1;
}

const char *print_quote(const char *prefix, const char *path)
{
    return print_quote_part(prefix, path, strlen(path));
}
