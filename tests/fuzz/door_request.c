/* A request from the guest against fixed doors, and the masking of a secret in its reply. The
 * input's lines are the name in TLS, the method, the target, and NAME:VALUE for each header. After
 * an empty line comes the reply. */
#include "fuzz.h"

#include <strings.h>

#include "base/text.h"
#include "door/request.h"
#include "door/scrub.h"
#include "plan/door.h"

#define FIELDS_MAX 16
#define SECRET "abab-secret-abab"

static struct door doors[DOORS_MAX];
static size_t door_count;

void fuzz_setup(void)
{
    static const char *const specs[] = {
        "GET,POST https://a.test/v1,secret=KEY,header=x-goog-api-key",
        "https://*.b.test/x/y,websocket",
        "PUT,DELETE https://c.b.test/x",
        "git:https://g.test/r.git",
    };
    struct door_list *list = NULL;
    struct error err;
    setenv("KEY", SECRET, 1);
    for (size_t i = 0; i < ARRAY_SIZE(specs); i++)
        require(door_list_add(&list, specs[i], NULL, &err) == 0);
    for (; list && door_count < list->count; door_count++)
        doors[door_count] = list->entries[door_count].door;
    door_list_free(list);
}

static bool is_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return text_starts_with(path, folder) && (!path[length] || path[length] == '/');
}

/* The four doors again, in other words. */
static bool may_pass(const struct request *request)
{
    const char *host = request->at.host, *path = request->path.data;
    size_t length = strlen(host);
    if (strcmp(host, "a.test") == 0)
        return request->method & (DOOR_READS | DOOR_POST) && is_under(path, "/v1");
    if (strcmp(host, "g.test") == 0 && request->method == DOOR_POST)
        return strcmp(path, "/r.git/git-upload-pack") == 0;
    if (strcmp(host, "g.test") == 0)
        return request->method & DOOR_READS && strcmp(path, "/r.git/info/refs") == 0 &&
               strcmp(buffer_text(&request->query), "service=git-upload-pack") == 0;
    if (request->method & (DOOR_PUT | DOOR_DELETE))
        return strcmp(host, "c.b.test") == 0 && is_under(path, "/x");
    return request->method & DOOR_READS && length > 7 &&
           strcmp(host + length - 7, ".b.test") == 0 && is_under(path, "/x/y");
}

static void check_allowed(const struct request *request)
{
    static const char *const never[] = {"authorization", "cookie", "content-length",
                                        "transfer-encoding", "host"};
    require(may_pass(request) && request->at.port == 443);
    require(!(request->method & DOOR_READS) || request->body_size == 0);
    for (size_t i = 0; i < request->url.size; i++)
        require(request->url.data[i] > ' ' && request->url.data[i] < 0x7f &&
                request->url.data[i] != '#');
    AUTO_BUFFER struct buffer path = {0};
    struct error err;
    require(door_path_normalize(&path, request->path.data, request->path.size, &err) == 0);
    require(strcmp(path.data, request->path.data) == 0);
    /* A server that decodes it again must find no way up. */
    buffer_add_text(&path, "/");
    for (int round = 0; round < 3; round++) {
        path.size = door_percent_decode(path.data, path.size);
        require(!memmem(path.data, path.size, "/../", 4));
    }
    for (size_t i = 1; i < request->headers.count; i++) {
        const char *header = request->headers.items[i];
        size_t length = strcspn(header, ":;");
        require(!strpbrk(header, "\r\n"));
        for (size_t j = 0; j < ARRAY_SIZE(never); j++)
            require(length != strlen(never[j]) || strncasecmp(header, never[j], length) != 0);
    }
}

static void check_reply(struct input reply, size_t piece)
{
    char *items[] = {SECRET, "YWJhYi1zZWNyZXQ", NULL};
    struct strings spellings = {items, 2};
    struct scrub scrub = {&spellings};
    AUTO_BUFFER struct buffer passed = {0};
    size_t size = reply.size;
    for (bool ended = false; passed.size < size;) {
        struct input part = input_part(&reply, piece);
        if (part.size > 0)
            scrub_add(&scrub, (const char *)part.data, part.size);
        else
            ended = true, scrub_end(&scrub);
        const char *data;
        size_t ready = scrub_peek(&scrub, &data);
        require(ready > 0 || !ended);
        ready = min_u64(ready, 1 + size % 23);
        buffer_add(&passed, data, ready);
        scrub_take(&scrub, ready);
    }
    require(passed.size == size);
    for (char **item = items; *item; item++)
        require(!memmem(buffer_text(&passed), passed.size, *item, strlen(*item)));
    buffer_free(&scrub.bytes);
}

void fuzz_one(struct input *in)
{
    size_t size = in->size;
    AUTO_FREE char *name = input_text(in, '\n'), *method = input_text(in, '\n');
    AUTO_FREE char *target = input_text(in, '\n');
    struct request_field fields[FIELDS_MAX];
    struct request_head head = {method, target, name, fields, 0, size};
    for (struct input line; (line = input_until(in, '\n')).size && head.field_count < FIELDS_MAX;) {
        struct request_field *field = &fields[head.field_count++];
        field->name = input_text(&line, ':');
        field->value = input_text(&line, '\n');
        request_keeps_reply_header(field->name);
    }
    struct request request;
    if (request_check(&request, &head, doors, door_count)) {
        check_allowed(&request);
        require(!*name || strcmp(name, request.at.host) == 0);
        request_refuse_address(&request, &doors[request.door], "10.0.0.1");
    }
    require(request.rule && !strchr(buffer_text(&request.hint), '\''));
    require_harmless(request.hint.data, request.hint.size);
    request_free(&request);
    for (size_t i = 0; i < head.field_count; i++) {
        free((char *)fields[i].name);
        free((char *)fields[i].value);
    }
    check_reply(*in, 1 + size % 19);
}
