#include "mcp/wire.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

#define READ_STEP 65536
#define EDGE_SIZE 256 /* of each end of an oversized message, in which its id is looked for */
#define WHOLE_MAX 9007199254740992.0

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer line;
static bool oversized, takes_batches;

/* Its answers go out together, once the last of its requests is released. */
struct wire_batch {
    cJSON *answers;
    size_t holds;
};
static pthread_mutex_t batch_lock = PTHREAD_MUTEX_INITIALIZER;

static cJSON *new_message(const cJSON *id)
{
    cJSON *message = cJSON_CreateObject();
    json_set_text(message, "jsonrpc", "2.0");
    if (id)
        json_set(message, "id", cJSON_Duplicate(id, false));
    return message;
}

/* A client that has gone is noticed by the main loop. */
static void send_message(cJSON *message, bool waits)
{
    AUTO_BUFFER struct buffer text = {0};
    json_format(&text, message);
    cJSON_Delete(message);
    buffer_add_text(&text, "\n");
    if (text.failed || (waits ? pthread_mutex_lock : pthread_mutex_trylock)(&output_lock) != 0)
        return;
    if (waits || wait_for(STDOUT_FILENO, POLLOUT, 0))
        (void)write_full(STDOUT_FILENO, text.data, text.size);
    pthread_mutex_unlock(&output_lock);
}

static void answer(const struct wire_request *request, cJSON *message)
{
    if (!request->batch) {
        send_message(message, true);
        return;
    }
    pthread_mutex_lock(&batch_lock);
    cJSON_AddItemToArray(request->batch->answers, message);
    pthread_mutex_unlock(&batch_lock);
}

void wire_release(struct wire_request *request)
{
    struct wire_batch *batch = request->batch;
    cJSON_Delete(request->json);
    *request = (struct wire_request){0};
    pthread_mutex_lock(&batch_lock);
    bool is_last = batch && --batch->holds == 0;
    pthread_mutex_unlock(&batch_lock);
    if (!is_last)
        return;
    if (batch->answers->child)
        send_message(batch->answers, true);
    else
        cJSON_Delete(batch->answers);
    free(batch);
}

void wire_allow_batches(bool allowed)
{
    takes_batches = allowed;
}

void wire_error(const struct wire_request *request, int code, cJSON *data, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    cJSON *message = new_message(request->id), *error = cJSON_AddObjectToObject(message, "error");
    json_set_number(error, "code", code);
    json_set_text(error, "message", text);
    if (data)
        json_set(error, "data", data);
    answer(request, message);
}

cJSON *wire_server_info(void)
{
    cJSON *info = cJSON_CreateObject();
    json_set_text(info, "name", "scant");
    json_set_text(info, "version", SCANT_VERSION);
    return info;
}

void wire_result(const struct wire_request *request, cJSON *result)
{
    if (!result) {
        wire_error(request, WIRE_INTERNAL_ERROR, NULL, "scant is out of memory");
        return;
    }
    if (request->stateless) {
        json_set_text(result, "resultType", "complete");
        json_set(cJSON_AddObjectToObject(result, "_meta"), "io.modelcontextprotocol/serverInfo",
                 wire_server_info());
    }
    cJSON *message = new_message(request->id);
    json_set(message, "result", result);
    answer(request, message);
}

void wire_notify(const char *method, cJSON *params)
{
    cJSON *message = new_message(NULL);
    json_set_text(message, "method", method);
    json_set(message, "params", params);
    send_message(message, false);
}

static bool is_id(const cJSON *id)
{
    return cJSON_IsString(id) ||
           (id && cJSON_IsNumber(id) && id->valuedouble >= -WHOLE_MAX &&
            id->valuedouble <= WHOLE_MAX && id->valuedouble == (double)(int64_t)id->valuedouble);
}

static bool is_surrogate(const char *escape, const char *second_digits)
{
    return strncasecmp(escape, "\\ud", 3) == 0 && escape[3] && strchr(second_digits, escape[3]) &&
           strspn(escape + 4, "0123456789abcdefABCDEF") >= 2;
}

/* cJSON refuses half of a surrogate pair, and so would lose the id. Returns the escape's length. */
static size_t mend_escape(char *escape, const char **flaw)
{
    if (is_surrogate(escape, "89abAB") && is_surrogate(escape + 6, "cdefCDEF"))
        return 12;
    if (is_surrogate(escape, "89abcdefABCDEF")) {
        *flaw = "half of a surrogate pair";
        memset(escape + 2, 'f', 3);
        escape[5] = 'd';
    }
    if (text_starts_with(escape, "\\u0000"))
        *flaw = "a NUL";
    return escape[1] == '\\' || escape[1] == '"' ? 2 : 1;
}

/* Returns whether the line is UTF-8 with no NUL in it. */
static bool examine(const char **flaw, size_t *values)
{
    bool in_string = false;
    for (size_t at = 0, length; at < line.size; at += length) {
        uint32_t character;
        if ((length = text_decode(line.data + at, line.size - at, &character)) == 0 || !character)
            return false;
        if (character == '\\')
            length = mend_escape(line.data + at, flaw);
        in_string ^= character == '"';
        *values += !in_string && (character == ',' || character == '[' || character == '{');
    }
    return true;
}

static void take_one(struct wire_request request, void (*take)(struct wire_request *request))
{
    const cJSON *id = cJSON_GetObjectItemCaseSensitive(request.json, "id");
    request.id = is_id(id) ? id : NULL;
    request.params = cJSON_GetObjectItemCaseSensitive(request.json, "params");
    request.method = json_text(request.json, "method", NULL);
    bool is_response = !request.method && (cJSON_HasObjectItem(request.json, "result") ||
                                           cJSON_HasObjectItem(request.json, "error"));
    if (request.method && strcmp(json_text(request.json, "jsonrpc", ""), "2.0") == 0 &&
        request.id == id && (!request.params || cJSON_IsObject(request.params)))
        take(&request);
    else if (!is_response)
        wire_error(&request, WIRE_INVALID_REQUEST, NULL,
                   "a message is one object with \"jsonrpc\": \"2.0\" and a method; an id is a "
                   "string or an integer, and params are an object");
    wire_release(&request);
}

static void take_batch(struct wire_request whole, void (*take)(struct wire_request *request))
{
    size_t count = (size_t)cJSON_GetArraySize(whole.json);
    AUTO_JSON cJSON *answers = cJSON_CreateArray();
    if (count > WIRE_BATCH_MAX || !answers || !(whole.batch = malloc(sizeof *whole.batch)))
        wire_error(&whole, WIRE_INVALID_REQUEST, NULL, "a batch has at most %d messages",
                   WIRE_BATCH_MAX);
    else
        *whole.batch = (struct wire_batch){take_pointer(&answers), count + 1};
    for (size_t i = 0; whole.batch && i < count; i++) {
        struct wire_request part = whole;
        part.json = cJSON_DetachItemFromArray(whole.json, 0);
        take_one(part, take);
    }
    wire_release(&whole);
}

/* Parses `size` bytes between the texts `before` and `after`, and returns the id in that. */
static cJSON *id_within(const char *before, const char *text, size_t size, const char *after)
{
    char whole[EDGE_SIZE + 3];
    snprintf(whole, sizeof whole, "%s%.*s%s", before, (int)size, text, after);
    AUTO_JSON cJSON *json = cJSON_ParseWithOpts(whole, NULL, true);
    const cJSON *id = cJSON_GetObjectItemCaseSensitive(json, "id");
    return is_id(id) ? cJSON_Duplicate(id, false) : NULL;
}

/* Without its id, the client would wait for an answer for ever. Clients put it before the
 * parameters or after them, so some whole members at one end make an object that holds it. */
static void refuse_oversized(void)
{
    AUTO_JSON cJSON *id = NULL;
    const char *end = line.data + line.size;
    for (size_t size = 1; !id && !line.failed && size < EDGE_SIZE; size++) {
        if (line.data[size] == ',')
            id = id_within("", line.data, size, "}");
        if (!id && *(end - size - 1) == ',')
            id = id_within("{", end - size, size, "");
    }
    wire_error(&(struct wire_request){.id = id}, WIRE_INVALID_REQUEST, NULL,
               "the message is larger than %s, or has more than %d values. Send it in parts",
               text_size(WIRE_MESSAGE_MAX).text, WIRE_VALUES_MAX);
}

static void take_line(void (*take)(struct wire_request *request))
{
    struct wire_request request = {0};
    size_t values = 0;
    if (strspn(buffer_text(&line), " \t\r") == line.size)
        return;
    bool is_text = examine(&request.flaw, &values);
    if (values > WIRE_VALUES_MAX)
        refuse_oversized();
    else if (!is_text || !(request.json = cJSON_ParseWithOpts(line.data, NULL, true)))
        wire_error(&request, WIRE_PARSE_ERROR, NULL, "the line is not JSON in UTF-8");
    else if (takes_batches && cJSON_IsArray(request.json) && request.json->child)
        take_batch(request, take);
    else
        take_one(request, take);
}

static void add_to_line(const char *data, size_t size)
{
    buffer_add(&line, data, size);
    oversized |= line.size > WIRE_MESSAGE_MAX || line.failed;
    if (oversized && line.size > 2 * EDGE_SIZE) {
        memmove(line.data + EDGE_SIZE, line.data + line.size - EDGE_SIZE, EDGE_SIZE);
        buffer_resize(&line, 2 * EDGE_SIZE);
    }
}

bool wire_read(void (*take)(struct wire_request *request))
{
    char data[READ_STEP];
    ssize_t got = read(STDIN_FILENO, data, sizeof data);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    const char *at = data, *end = data + got;
    for (const char *newline; (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1) {
        add_to_line(at, (size_t)(newline - at));
        if (oversized)
            refuse_oversized();
        else
            take_line(take);
        buffer_free(&line);
        line.failed = oversized = false;
    }
    add_to_line(at, (size_t)(end - at));
    return true;
}
