#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define FORMAT_INTO(array, format)                                                                 \
    do {                                                                                           \
        va_list list;                                                                              \
        va_start(list, format);                                                                    \
        vsnprintf(array, sizeof(array), format, list);                                             \
        va_end(list);                                                                              \
    } while (0)

/* Room for two paths of the greatest length, and the words around them. */
#define PART_MAX (2 * PATH_MAX + ERROR_TEXT_MAX)
#define ELLIPSIS "..."

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* What is too long loses its middle, which is part of a path: the cause and the advice come last.
 */
static void join(struct error *err, const char *first, const char *between, const char *second)
{
    char joined[PART_MAX + ERROR_TEXT_MAX + 8];
    snprintf(joined, sizeof joined, "%s%s%s", first, between, second);
    size_t size = strlen(joined);
    if (size < sizeof err->text) {
        text_copy(err->text, sizeof err->text, joined);
        return;
    }
    size_t head = ERROR_TEXT_MAX / 4, tail = size - ERROR_TEXT_MAX / 2;
    while (head > 0 && continues_character(joined[head]))
        head--;
    while (continues_character(joined[tail]))
        tail++;
    snprintf(err->text, sizeof err->text, "%.*s" ELLIPSIS "%s", (int)head, joined, joined + tail);
}

/* Any step can run out of descriptors, and the remedy is the same wherever it does. */
static const char *remedy(int code)
{
    return code == EMFILE ? "Raise the limit on open files with ulimit -n" : NULL;
}

void error_set(struct error *err, const char *format, ...)
{
    char text[PART_MAX];
    FORMAT_INTO(text, format);
    err->code = 0;
    join(err, text, "", "");
}

void error_set_errno(struct error *err, const char *format, ...)
{
    char text[PART_MAX];
    err->code = errno;
    FORMAT_INTO(text, format);
    join(err, text, ": ", strerror(err->code));
    if (remedy(err->code))
        join(err, err->text, ". ", remedy(err->code));
    errno = err->code;
}

void error_prefix(struct error *err, const char *format, ...)
{
    char text[PART_MAX];
    FORMAT_INTO(text, format);
    join(err, text, ": ", err->text);
}

void error_append(struct error *err, const char *format, ...)
{
    char text[PART_MAX];
    FORMAT_INTO(text, format);
    if (!remedy(err->code))
        join(err, err->text, ". ", text);
}
