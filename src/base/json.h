/* Small additions to cJSON. Readers take any value, even NULL, and return the fallback if it is
 * missing or of another type. */
#pragma once

#include <cJSON.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

static inline void json_free(cJSON **json)
{
    cJSON_Delete(*json);
}
#define AUTO_JSON __attribute__((cleanup(json_free)))

const char *json_text(const cJSON *object, const char *key, const char *fallback);
double json_number(const cJSON *object, const char *key, double fallback);
bool json_flag(const cJSON *object, const char *key);

/* A string of untrusted bytes. Those that are not UTF-8, and NULs, become the text \xNN. */
cJSON *json_bytes(const char *data, size_t size);
/* Sets a member, replacing any of that name. Takes `value`, even on failure. */
bool json_set(cJSON *object, const char *key, cJSON *value);
/* Copies the member of that name, if there is one. */
void json_copy(cJSON *to, const cJSON *from, const char *key);
/* Sets a member to json_bytes of the data. If that is not the data itself, the member KEY_base64
 * gets the exact bytes. The setters of text and of lists below do the same. */
bool json_set_bytes(cJSON *object, const char *key, const char *data, size_t size);
/* NULL gives null. */
bool json_set_text(cJSON *object, const char *key, const char *text);
bool json_set_number(cJSON *object, const char *key, double number);
bool json_set_strings(cJSON *object, const char *key, const struct strings *list);
/* `words` ends with NULL. NULL itself gives null. */
bool json_set_words(cJSON *object, const char *key, char *const *words);
/* Copies the member that has the exact bytes of `key`, if there is one of at most `most` bytes. */
bool json_copy_exact(cJSON *to, const cJSON *from, const char *key, size_t most);

/* Of members with one name, leaves only the last, at every depth, as other readers of JSON do. */
void json_drop_shadowed(cJSON *json);
/* Makes JSON of JSON with comments. Those, and the commas after last items, become spaces. */
void json_blank_extras(char *text);

/* Adds the value as one line, without its newline. Characters that act on a terminal are written
 * as \u escapes. */
void json_format(struct buffer *out, const cJSON *json);
/* Writes the value and a newline to stdout. */
int json_print(const cJSON *json, struct error *err);
/* The same, indented, for a file that people keep and edit. */
int json_print_document(const cJSON *json, struct error *err);
cJSON *json_read_file(int dir, const char *path, size_t limit, struct error *err);
int json_write_file(int dir, const char *name, const cJSON *json, struct error *err);
