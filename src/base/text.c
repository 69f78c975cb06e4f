#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"

#define NEAR_WORD_MAX 40
#define QUANTITY_MAX 4e18 /* leaves room to add a clock reading to a duration */

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit size_units[] = {
    {"TiB", 1024 * GIB}, {"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1},
    {"TB", 1024 * GIB},  {"GB", GIB},  {"MB", MIB},  {"KB", KIB},  {"T", 1024 * GIB},
    {"G", GIB},          {"M", MIB},   {"K", KIB},   {NULL, 0},
};

static const struct unit time_units[] = {
    {"d", 86400 * SECOND}, {"h", 3600 * SECOND}, {"m", 60 * SECOND}, {"s", SECOND},
    {"ms", MILLISECOND},   {"min", 60 * SECOND}, {NULL, 0},
};

void text_copy(char *to, size_t capacity, const char *from)
{
    size_t size = strnlen(from, capacity - 1);
    memmove(to, from, size);
    to[size] = '\0';
}

int text_store(char *to, size_t capacity, const char *from, struct error *err)
{
    if (strlen(from) >= capacity)
        return fail(err, "it is longer than %zu bytes", capacity - 1);
    text_copy(to, capacity, from);
    return 0;
}

const char *path_below(const char *path, const char *folder)
{
    if (!folder || !text_starts_with(path, folder))
        return NULL;
    const char *rest = path + strlen(folder);
    if (!*rest || *rest == '/')
        return rest;
    return !*folder || strcmp(folder, "/") == 0 ? path : NULL;
}

void text_add_shell_word(struct buffer *out, const char *word)
{
    const char *plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_";
    const char *quote = word[0] && !word[strspn(word, plain)] ? "" : "'";
    buffer_add_text(out, quote);
    for (; *word; word++)
        buffer_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_add_text(out, quote);
}

bool text_same(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t text_decode(const char *data, size_t size, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;
    if (size == 0)
        return 0;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    uint32_t value = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

bool text_is_harmless(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f);
    bool reorders = c == 0x61c || c == 0x200e || c == 0x200f || (c >= 0x2028 && c <= 0x202e) ||
                    (c >= 0x2066 && c <= 0x2069);
    return !control && !reorders;
}

void text_escape(struct buffer *out, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t length = text_decode(data + at, size - at, &character);
        if (length > 0 && text_is_harmless(character)) {
            buffer_add(out, data + at, length);
            at += length;
        } else {
            buffer_printf(out, "\\x%02x", (unsigned char)data[at++]);
        }
    }
}

int text_nearness(const char *typed, const char *known)
{
    size_t rows = strlen(typed), columns = strlen(known);
    if (rows == 0 || rows > NEAR_WORD_MAX || columns > NEAR_WORD_MAX)
        return -1;
    if (rows >= 3 && text_starts_with(known, typed))
        return 1;
    uint64_t cost[NEAR_WORD_MAX + 1][NEAR_WORD_MAX + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + (typed[i - 1] != known[j - 1]));
            if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] && typed[i - 2] == known[j - 1])
                cost[i][j] = min_u64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns] <= (columns > 4 ? 2u : 1u) ? (int)cost[rows][columns] : -1;
}

int text_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                     struct error *err)
{
    char *end;
    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || value < least || value > most)
        return fail(err, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, least,
                    most);
    *out = value;
    return 0;
}

/* Reads digits with an optional fraction. strtod would also take signs, hex and the locale's comma.
 */
static bool read_number(const char **text, double *number)
{
    const char *at = *text;
    if (!isdigit((unsigned char)*at))
        return false;
    double digits = 0, divisor = 1;
    for (; isdigit((unsigned char)*at); at++)
        digits = digits * 10 + (*at - '0');
    if (*at == '.' && isdigit((unsigned char)at[1])) {
        for (at++; isdigit((unsigned char)*at); at++) {
            digits = digits * 10 + (*at - '0');
            divisor *= 10;
        }
    }
    *number = digits / divisor;
    *text = at;
    return true;
}

/* Reads one number and its unit, and adds their product to `total`. */
static bool read_quantity(const char **text, const struct unit *units, double *total)
{
    double number;
    if (!read_number(text, &number))
        return false;
    *text += strspn(*text, " ");
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (const struct unit *unit = units; unit->name; unit++) {
        if (strlen(unit->name) == length && strncasecmp(*text, unit->name, length) == 0) {
            *text += length;
            *total += number * (double)unit->scale;
            return *total <= QUANTITY_MAX;
        }
    }
    return false;
}

int text_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    const char *at = text;
    double total = 0;
    if (!read_quantity(&at, size_units, &total) || *at)
        return fail(err, "'%s' is not a size. Write a number and a unit, such as 512M or 2G", text);
    *bytes = (uint64_t)total;
    return 0;
}

int text_parse_duration(const char *text, uint64_t *nanoseconds, struct error *err)
{
    const char *at = text;
    double total = 0;
    bool valid;
    if (read_number(&at, &total) && !*at) {
        total *= (double)SECOND;
        valid = total <= QUANTITY_MAX;
    } else {
        at = text;
        total = 0;
        do
            valid = read_quantity(&at, time_units, &total);
        while (valid && *at);
    }
    if (!valid)
        return fail(err, "'%s' is not a duration. Write one such as 30s, 10m or 1h30m", text);
    *nanoseconds = (uint64_t)(total + 0.5);
    return 0;
}

/* Uses the largest unit that fits. Both tables start with five units in falling order. */
static struct short_text format_quantity(uint64_t value, const struct unit *units, const char *gap)
{
    const struct unit *unit = units;
    while (value < unit->scale && unit < units + 4)
        unit++;
    struct short_text out;
    if (value % unit->scale == 0)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "%s%s", value / unit->scale, gap,
                 unit->name);
    else
        snprintf(out.text, sizeof out.text, "%.1f%s%s", (double)value / (double)unit->scale, gap,
                 unit->name);
    return out;
}

struct short_text text_size(uint64_t bytes)
{
    return format_quantity(bytes, size_units, " ");
}

struct short_text text_duration(uint64_t nanoseconds)
{
    return format_quantity(nanoseconds, time_units, "");
}

struct short_text text_time(uint64_t since_1970)
{
    struct timespec now = clock_timespec(since_1970);
    struct tm parts;
    struct short_text out;
    size_t length = strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(out.text + length, sizeof out.text - length, ".%06ldZ", now.tv_nsec / 1000);
    return out;
}

struct short_text text_timestamp(void)
{
    return text_time(clock_read(CLOCK_REALTIME));
}
