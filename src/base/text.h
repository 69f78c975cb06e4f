/* Text for people: making untrusted bytes safe to show, and sizes and times in both directions. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Copies as much as fits, always ending with a NUL. */
void text_copy(char *to, size_t capacity, const char *from);
/* The same, but fails if it does not fit. */
int text_store(char *to, size_t capacity, const char *from, struct error *err);
/* Either may be NULL. */
bool text_same(const char *one, const char *other);
bool text_starts_with(const char *text, const char *prefix);
/* What follows `folder` in `path`: "" or "/...". NULL if the path is elsewhere, or `folder` is
 * NULL. Neither may have a final slash, "." or ".." in it. The folders "" and "/" hold all of
 * `path`. */
const char *path_below(const char *path, const char *folder);
static inline bool path_is_within(const char *path, const char *folder)
{
    return path_below(path, folder) != NULL;
}
/* Adds the word, quoted for a shell if it needs to be. */
void text_add_shell_word(struct buffer *out, const char *word);
/* The length of the well-formed UTF-8 character at `data`, or 0. */
size_t text_decode(const char *data, size_t size, uint32_t *character);
/* False for characters that act on a terminal or reorder the text around them. */
bool text_is_harmless(uint32_t character);
/* Adds `data` with control characters (newline and tab too), direction overrides and bytes that are
 * not UTF-8 written as \xNN. The result is safe on a terminal and is valid UTF-8. */
void text_escape(struct buffer *out, const char *data, size_t size);
/* The edit distance, if small enough for one word to be a slip for the other; otherwise -1. */
int text_nearness(const char *typed, const char *known);

/* A whole number within [least, most]. */
int text_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                     struct error *err);
/* "512M", "1.5GiB", "100B": bytes. Units are powers of 1024, and one is required. */
int text_parse_size(const char *text, uint64_t *bytes, struct error *err);
/* "90", "250ms", "1h30m", "2d": nanoseconds. A bare number is seconds. */
int text_parse_duration(const char *text, uint64_t *nanoseconds, struct error *err);

/* Returned by value so that it can stand in an argument list: `text_size(n).text`. */
struct short_text {
    char text[32];
};
struct short_text text_size(uint64_t bytes);
struct short_text text_duration(uint64_t nanoseconds);
/* A time, or the time now, in UTC, as RFC 3339 with microseconds. Such texts sort as their times
 * do. */
struct short_text text_time(uint64_t since_1970);
struct short_text text_timestamp(void);
