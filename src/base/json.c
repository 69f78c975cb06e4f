#include "base/json.h"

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

bool json_set_text(cJSON *object, const char *key, const char *text)
{
    return json_set(object, key, text ? json_bytes(text, strlen(text)) : cJSON_CreateNull());
}

bool json_set_number(cJSON *object, const char *key, double number)
{
    return json_set(object, key, cJSON_CreateNumber(number));
}

bool json_set_strings(cJSON *object, const char *key, const struct strings *list)
{
    AUTO_JSON cJSON *array = cJSON_CreateArray();
    if (!array)
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (!cJSON_AddItemToArray(array, json_bytes(list->items[i], strlen(list->items[i]))))
            return false;
    return json_set(object, key, take_pointer(&array));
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
