/* A growing run of bytes, and a growing list of strings. Both start as {0}. Running out of memory
 * sets `failed` and makes later additions do nothing, so a caller checks once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct buffer {
    char *data; /* NULL while empty; otherwise followed by a NUL that `size` does not count */
    size_t size, capacity;
    bool failed;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Makes room for `size` more bytes and returns where they go, without counting them. */
char *buffer_reserve(struct buffer *buffer, size_t size);
/* Sets the size, within what is held or reserved. */
void buffer_resize(struct buffer *buffer, size_t size);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* The content as a string; "" while empty. */
const char *buffer_text(const struct buffer *buffer);

struct strings {
    char **items; /* NULL while empty; otherwise ends with a NULL that `count` does not count */
    size_t count, capacity;
    bool failed;
};

void strings_free(struct strings *list);
#define AUTO_STRINGS __attribute__((cleanup(strings_free)))

void strings_add(struct strings *list, const char *text);
void strings_printf(struct strings *list, const char *format, ...) PRINTF_LIKE(2);
bool strings_has(const struct strings *list, const char *text);
void strings_sort(struct strings *list);
/* For a sorted list: the index of the first text that is not before this one, or its count. */
size_t strings_first_from(const struct strings *list, const char *text);
/* The index of this very text, or the count. */
size_t strings_find_sorted(const struct strings *list, const char *text);
/* Adds NAME=VALUE to an environment, replacing an entry of the same name. */
void strings_set_variable(struct strings *list, const char *assignment);
/* Makes of a list of assignments what setting each in turn would. */
void strings_merge_variables(struct strings *list);
