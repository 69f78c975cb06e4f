#include "serve/front.h"

#include <endian.h>
#include <string.h>

#include "base/text.h"

#define HEAD 5
#define VALUES_MAX 100000 /* each costs far more memory than its text */

void frame_add(struct buffer *out, unsigned char flags, const cJSON *json)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(json);
    uint32_t size = htobe32(text ? (uint32_t)strlen(text) : 0);
    buffer_add(out, &flags, 1);
    buffer_add(out, &size, sizeof size);
    buffer_add_text(out, text ? text : "");
}

cJSON *frame_describe(const struct error *problem)
{
    static const struct {
        unsigned status;
        const char *code;
    } codes[] = {{400, "invalid_argument"},   {401, "unauthenticated"},
                 {403, "permission_denied"},  {404, "not_found"},
                 {409, "already_exists"},     {413, "invalid_argument"},
                 {415, "unimplemented"},      {429, "resource_exhausted"},
                 {501, "unimplemented"},      {502, "unavailable"},
                 {503, "unavailable"},        {504, "deadline_exceeded"},
                 {507, "resource_exhausted"}, {0, "internal"}};
    size_t i = 0;
    while (codes[i].status && codes[i].status != call_status(problem))
        i++;
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "code", codes[i].code);
    json_set(json, "message", json_bytes(problem->text, strlen(problem->text)));
    return json;
}

void frame_add_end(struct buffer *out, const struct error *problem)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    if (problem)
        json_set(json, "error", frame_describe(problem));
    frame_add(out, FRAME_END, json);
}

cJSON *frame_parse(const char *data, size_t size, struct error *err)
{
    size_t values = 0;
    bool is_quoted = false, has_nul = memchr(data, '\0', size);
    for (size_t at = 0; at < size; at++) {
        has_nul |= size - at >= 6 && memcmp(data + at, "\\u0000", 6) == 0;
        is_quoted ^= data[at] == '"';
        values += !is_quoted && (data[at] == ',' || data[at] == '[' || data[at] == '{');
        at += data[at] == '\\';
    }
    AUTO_JSON cJSON *json = has_nul || values > VALUES_MAX ? NULL
                            : size                         ? cJSON_ParseWithLength(data, size)
                                                           : cJSON_CreateObject();
    if (cJSON_IsObject(json))
        return take_pointer(&json);
    (void)refuse(err, 400, "the body must be a JSON object, with no NUL and at most %d values",
                 VALUES_MAX);
    return NULL;
}

int frame_take(struct buffer *bytes, cJSON **json, struct error *err)
{
    uint32_t size;
    if (bytes->size < HEAD)
        return 0;
    memcpy(&size, bytes->data + 1, sizeof size);
    if (bytes->data[0])
        return refuse(err, 501, "scant takes no compressed frame");
    if ((size = be32toh(size)) > FRONT_BODY_MAX - HEAD)
        return refuse(err, 413, "a frame has at most %s", text_size(FRONT_BODY_MAX).text);
    if (bytes->size - HEAD < size)
        return 0;
    *json = frame_parse(bytes->data + HEAD, size, err);
    buffer_drop_front(bytes, HEAD + size);
    return *json ? 1 : -1;
}
