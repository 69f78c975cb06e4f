#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = max_u64(needed, max_u64(64, 2 * buffer->capacity));
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        data[buffer->size] = '\0';
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    if (size >= buffer->capacity)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (!end || size == 0)
        return;
    memcpy(end, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text;
    va_list list;
    va_start(list, format);
    int size = vasprintf(&text, format, list);
    va_end(list);
    if (size < 0) {
        buffer->failed = true;
        return;
    }
    buffer_add(buffer, text, (size_t)size);
    free(text);
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    size = min_u64(size, buffer->size);
    if (size == 0)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_resize(buffer, buffer->size - size);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

static void strings_adopt(struct strings *list, char *text)
{
    if (text && !list->failed && list->count + 2 > list->capacity) {
        size_t capacity = max_u64(8, 2 * list->capacity);
        char **items = reallocarray(list->items, capacity, sizeof *items);
        if (items) {
            list->items = items;
            list->capacity = capacity;
        }
    }
    if (!text || list->failed || list->count + 2 > list->capacity) {
        list->failed = true;
        free(text);
        return;
    }
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_adopt(list, strdup(text));
}

void strings_printf(struct strings *list, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    strings_adopt(list, size < 0 ? NULL : text);
}

bool strings_has(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
}

size_t strings_first_from(const struct strings *list, const char *text)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(list->items[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t strings_find_sorted(const struct strings *list, const char *text)
{
    size_t at = strings_first_from(list, text);
    return at < list->count && strcmp(list->items[at], text) == 0 ? at : list->count;
}

void strings_set_variable(struct strings *list, const char *assignment)
{
    size_t name_and_sign = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < list->count; i++) {
        if (strncmp(list->items[i], assignment, name_and_sign) != 0)
            continue;
        char *copy = strdup(assignment);
        if (!copy) {
            list->failed = true;
            return;
        }
        free(list->items[i]);
        list->items[i] = copy;
        return;
    }
    strings_add(list, assignment);
}

static int compare_names(const char *one, const char *other)
{
    return strncmp(one, other, strcspn(one, "=") + 1);
}

static int compare_places(const void *a, const void *b)
{
    char **one = *(char **const *)a, **other = *(char **const *)b;
    int order = compare_names(*one, *other);
    return order ? order : (one > other) - (one < other);
}

void strings_merge_variables(struct strings *list)
{
    char ***places = calloc(list->count + 1, sizeof *places);
    list->failed |= !places;
    if (!places)
        return;
    for (size_t i = 0; i < list->count; i++)
        places[i] = &list->items[i];
    qsort(places, list->count, sizeof *places, compare_places);
    for (size_t first = 0, i = 1; i < list->count; i++) {
        if (compare_names(*places[first], *places[i]) != 0) {
            first = i;
            continue;
        }
        free(*places[first]);
        *places[first] = *places[i];
        *places[i] = NULL;
    }
    free(places);
    size_t count = list->count;
    list->count = 0;
    for (size_t i = 0; i < count; i++) {
        char *assignment = list->items[i];
        list->items[i] = NULL;
        if (assignment)
            list->items[list->count++] = assignment;
    }
}
