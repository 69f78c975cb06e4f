#include "base/json.h"

#include <nettle/base64.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

const char *json_text(const cJSON *object, const char *key, const char *fallback)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsString(item) ? item->valuestring : fallback;
}

double json_number(const cJSON *object, const char *key, double fallback)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNumber(item) ? item->valuedouble : fallback;
}

bool json_flag(const cJSON *object, const char *key)
{
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(object, key));
}

cJSON *json_bytes(const char *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t length = text_decode(data + at, size - at, &character);
        if (length > 0 && character != 0) {
            buffer_add(&text, data + at, length);
            at += length;
        } else {
            text_escape(&text, data + at++, 1);
        }
    }
    return text.failed ? NULL : cJSON_CreateString(buffer_text(&text));
}

bool json_set(cJSON *object, const char *key, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    if (cJSON_AddItemToObject(object, key, value))
        return true;
    cJSON_Delete(value);
    return false;
}

static struct short_text exact_key(const char *key)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%s_base64", key);
    return out;
}

static cJSON *in_base64(const char *data, size_t size)
{
    AUTO_FREE char *text = calloc(1, BASE64_ENCODE_RAW_LENGTH(size) + 1);
    if (!text)
        return NULL;
    base64_encode_raw(text, size, (const uint8_t *)data);
    return cJSON_CreateString(text);
}

/* Escaping only ever lengthens a text. */
static bool is_exact(const cJSON *text, size_t size)
{
    return !text || strlen(text->valuestring) == size;
}

bool json_set_bytes(cJSON *object, const char *key, const char *data, size_t size)
{
    cJSON *text = json_bytes(data, size);
    bool exact = is_exact(text, size);
    return json_set(object, key, text) &&
           (exact || json_set(object, exact_key(key).text, in_base64(data, size)));
}

void json_copy(cJSON *to, const cJSON *from, const char *key)
{
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(from, key);
    if (value)
        json_set(to, key, cJSON_Duplicate(value, true));
}

bool json_set_text(cJSON *object, const char *key, const char *text)
{
    return text ? json_set_bytes(object, key, text, strlen(text))
                : json_set(object, key, cJSON_CreateNull());
}

bool json_set_number(cJSON *object, const char *key, double number)
{
    return json_set(object, key, cJSON_CreateNumber(number));
}

static cJSON *list_of(char *const *words, cJSON *(*make)(const char *data, size_t size))
{
    AUTO_JSON cJSON *list = cJSON_CreateArray();
    for (; list && *words; words++)
        if (!cJSON_AddItemToArray(list, make(*words, strlen(*words))))
            return NULL;
    return take_pointer(&list);
}

bool json_set_words(cJSON *object, const char *key, char *const *words)
{
    cJSON *list = words ? list_of(words, json_bytes) : cJSON_CreateNull();
    bool exact = true;
    size_t i = 0;
    for (const cJSON *item = list ? list->child : NULL; words && words[i] && item;
         item = item->next)
        exact &= is_exact(item, strlen(words[i++]));
    return json_set(object, key, list) &&
           (exact || json_set(object, exact_key(key).text, list_of(words, in_base64)));
}

bool json_set_strings(cJSON *object, const char *key, const struct strings *list)
{
    return json_set_words(object, key, list->items ? list->items : (char *[]){NULL});
}

bool json_copy_exact(cJSON *to, const cJSON *from, const char *key, size_t most)
{
    const cJSON *exact = cJSON_GetObjectItemCaseSensitive(from, exact_key(key).text);
    AUTO_FREE char *text = exact ? cJSON_PrintUnformatted(exact) : NULL;
    return !text || strlen(text) > most ||
           json_set(to, exact_key(key).text, cJSON_Duplicate(exact, true));
}

void json_format(struct buffer *out, const cJSON *json)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(json);
    if (!text) {
        out->failed = true;
        return;
    }
    for (size_t at = 0, size = strlen(text); at < size;) {
        uint32_t character;
        size_t length = text_decode(text + at, size - at, &character);
        if (length == 0)
            buffer_add_text(out, "\\ufffd");
        else if (text_is_harmless(character))
            buffer_add(out, text + at, length);
        else
            buffer_printf(out, "\\u%04x", character);
        at += length ? length : 1;
    }
}

int json_print(const cJSON *json, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    json_format(&line, json);
    if (line.failed)
        return fail_memory(err);
    if (puts(buffer_text(&line)) < 0 || fflush(stdout) != 0)
        return fail_errno(err, "write to standard output");
    return 0;
}

cJSON *json_read_file(int dir, const char *path, size_t limit, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (file_read(dir, path, limit, &text, err) < 0)
        return NULL;
    cJSON *json = cJSON_ParseWithOpts(buffer_text(&text), NULL, true);
    if (!json)
        error_set(err, "%s is not valid JSON", path);
    return json;
}

int json_write_file(int dir, const char *name, const cJSON *json, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    json_format(&text, json);
    buffer_add_text(&text, "\n");
    return text.failed ? fail_memory(err) : file_replace(dir, name, text.data, text.size, err);
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const cJSON *)one)->string, ((const cJSON *)other)->string);
}

static void keep(void *item)
{
    (void)item;
}

void json_drop_shadowed(cJSON *json)
{
    void *names = NULL;
    cJSON *first = json ? json->child : NULL;
    for (cJSON *before, *item = first ? first->prev : NULL; item; item = before) {
        before = item == first ? NULL : item->prev;
        cJSON **found = item->string ? tsearch(item, &names, compare_names) : NULL;
        if (found && *found != item)
            cJSON_Delete(cJSON_DetachItemViaPointer(json, item));
        else
            json_drop_shadowed(item);
    }
    tdestroy(names, keep);
}

void json_blank_extras(char *text)
{
    char *comma = NULL, last = '\0';
    for (char *at = text; *(at += strspn(at, " \t\r\n"));) {
        char *end = text_starts_with(at, "//")   ? at + strcspn(at, "\r\n")
                    : text_starts_with(at, "/*") ? strstr(at + 2, "*/")
                                                 : NULL;
        if (!end && text_starts_with(at, "/*"))
            return;
        if (end) {
            for (end += at[1] == '*' ? 2 : 0; at < end; at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma && strchr("]}", *at))
            *comma = ' ';
        comma = *at == ',' && !strchr("[{,", last) ? at : NULL;
        if ((last = *at++) != '"')
            continue;
        while (*at && *at != '"')
            at += 1 + (at[0] == '\\' && at[1]);
        at += *at != '\0';
    }
}

int json_print_document(const cJSON *json, struct error *err)
{
    AUTO_FREE char *text = cJSON_Print(json);
    if (!text)
        return fail_memory(err);
    /* cJSON puts tabs before lines and after colons, and escapes any in a string. */
    for (const char *at = text; *at; at++) {
        if (*at == '\t')
            fputs(at[-1] == ':' ? " " : "  ", stdout);
        else
            putchar(*at);
    }
    return puts("") < 0 || fflush(stdout) != 0 ? fail_errno(err, "write to standard output") : 0;
}
