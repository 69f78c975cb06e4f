#include "supervisor/doors_tally.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool tally_add(struct tally *tally, const char *format, ...)
{
    char line[TALLY_LINE_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    tally->total++;
    size_t at = 0;
    while (at < tally->lines.count && strcmp(tally->lines.items[at], line) != 0)
        at++;
    if (at == TALLY_LINES_MAX)
        return true;
    if (at == tally->lines.count)
        strings_add(&tally->lines, line);
    return tally->counts[at]++ == 0;
}

void tally_print(const struct tally *tally, const char *heading)
{
    if (tally->total == 0)
        return;
    say("%s:", heading);
    uint64_t left = tally->total;
    for (size_t i = 0; i < tally->lines.count && i < TALLY_SHOWN; i++) {
        say("  %3" PRIu64 "x %s", tally->counts[i], tally->lines.items[i]);
        left -= tally->counts[i];
    }
    if (left > 0)
        say("  and %" PRIu64 " more, which `scant log` lists", left);
}

void tally_free(struct tally *tally)
{
    strings_free(&tally->lines);
}
