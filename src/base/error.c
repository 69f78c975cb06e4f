#include "base/error.h"

#include <errno.h>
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

static void join(struct error *err, const char *first, const char *between, const char *second)
{
    char joined[2 * ERROR_TEXT_MAX + 8];
    snprintf(joined, sizeof joined, "%s%s%s", first, between, second);
    text_copy(err->text, sizeof err->text, joined);
}

void error_set(struct error *err, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    FORMAT_INTO(text, format);
    err->code = 0;
    join(err, text, "", "");
}

void error_set_errno(struct error *err, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    err->code = errno;
    FORMAT_INTO(text, format);
    join(err, text, ": ", strerror(err->code));
    errno = err->code;
}

void error_prefix(struct error *err, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    FORMAT_INTO(text, format);
    join(err, text, ": ", err->text);
}

void error_append(struct error *err, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    FORMAT_INTO(text, format);
    join(err, err->text, ". ", text);
}
