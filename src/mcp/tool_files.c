/* The tools that init carries out. No path here is ever opened on the host. */
#include <fnmatch.h>
#include <inttypes.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "mcp/tool.h"

#define NO_LIMIT 1e18

static const struct {
    const char *names, *type, *start;
} images[] = {
    {"*.png", "image/png", "\x89PNG"},
    {"*.jp?(e)g", "image/jpeg", "\xff\xd8\xff"},
    {"*.gif", "image/gif", "GIF8"},
    {"*.webp", "image/webp", "RIFF"},
};

static int ask_init(struct call *call, const char *const *words, const struct buffer *input,
                    size_t limit, struct call_outcome *outcome, struct error *err)
{
    struct scant_command command = {words, .timeout_ms = TOOL_SECONDS * 1000};
    if (input && input->failed)
        return fail_memory(err);
    return call_run(call, &command, true, input ? input : &(struct buffer){0}, limit, outcome, err);
}

static struct short_text count_of(const struct call *call, const char *name, double fallback)
{
    struct short_text count;
    snprintf(count.text, sizeof count.text, "%.0f", json_number(call->arguments, name, fallback));
    return count;
}

static bool wants_base64(const struct call *call)
{
    return strcmp(json_text(call->arguments, "encoding", ""), "base64") == 0;
}

static void add_base64(struct buffer *out, const struct scant_output *data)
{
    size_t size = BASE64_ENCODE_RAW_LENGTH(data->size);
    char *room = buffer_reserve(out, size);
    if (!room)
        return;
    base64_encode_raw(room, data->size, (const uint8_t *)data->data);
    buffer_resize(out, out->size + size);
}

static int read_part(struct call *call, const char *unit, size_t limit,
                     struct call_outcome *outcome, struct error *err)
{
    struct short_text skip = count_of(call, "offset", 0), count = count_of(call, "limit", NO_LIMIT);
    const char *words[] = {
        "read", json_text(call->arguments, "path", ""), unit, skip.text, count.text, NULL};
    return ask_init(call, words, NULL, limit, outcome, err);
}

/* Returns whether it was one after all. */
static int read_image(struct call *call, size_t kind, struct error *err)
{
    AUTO_OUTCOME struct call_outcome outcome = {0};
    AUTO_BUFFER struct buffer encoded = {0};
    const struct scant_output *data = &outcome.output[0];
    if (read_part(call, "bytes", TOOL_IMAGE_MAX, &outcome, err) < 0)
        return -1;
    if (!text_starts_with(data->data, images[kind].start))
        return false;
    if (data->dropped)
        return fail(err, "the image is larger than %s. Make a smaller one with a program",
                    text_size(TOOL_IMAGE_MAX).text);
    add_base64(&encoded, data);
    buffer_printf(&call->text, "An image of %s.", text_size(data->size).text);
    call->block = cJSON_CreateObject();
    bool whole = !encoded.failed && json_set_text(call->block, "type", "image") &&
                 json_set_text(call->block, "mimeType", images[kind].type) &&
                 json_set_text(call->block, "data", encoded.data);
    return whole ? true : fail_memory(err);
}

/* A block of its own, so that the first holds nothing but the content. */
static void tell_cut(struct call *call, const char *what, uint64_t shown)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "[cut: %s. Go on with offset %" PRIu64 "]", what,
                  (uint64_t)json_number(call->arguments, "offset", 0) + shown);
    call->block = cJSON_CreateObject();
    json_set_text(call->block, "type", "text");
    json_set_text(call->block, "text", buffer_text(&text));
}

/* How much of an output to show: if it was cut, its whole lines, unless it has none. */
static size_t whole_lines(const struct scant_output *output)
{
    const char *last = output->dropped ? memrchr(output->data, '\n', output->size) : NULL;
    return last ? (size_t)(last + 1 - output->data) : output->size;
}

static int show_text(struct call *call, const struct scant_output *data, struct error *err)
{
    if (memchr(data->data, '\0', data->size))
        return fail(err, "the file is binary. Read it with the encoding base64");
    size_t size = whole_lines(data), lines = 0;
    buffer_add(&call->text, data->data, size);
    for (size_t i = 0; i < size; i++)
        lines += data->data[i] == '\n';
    if (data->dropped)
        tell_cut(call, lines ? "the file has more lines" : "the rest of this line needs base64",
                 max_u64(lines, 1));
    return 0;
}

int tool_read_file(struct call *call, struct error *err)
{
    const char *path = json_text(call->arguments, "path", "");
    bool base64 = wants_base64(call);
    bool whole =
        !json_number(call->arguments, "offset", 0) && !json_number(call->arguments, "limit", 0);
    for (size_t i = 0; !base64 && whole && i < ARRAY_SIZE(images); i++) {
        int shown = fnmatch(images[i].names, path, FNM_CASEFOLD | FNM_EXTMATCH) == 0
                        ? read_image(call, i, err)
                        : false;
        if (shown)
            return shown < 0 ? -1 : 0;
    }
    AUTO_OUTCOME struct call_outcome outcome = {0};
    const struct scant_output *data = &outcome.output[0];
    if (read_part(call, base64 ? "bytes" : "lines",
                  base64 ? TOOL_OUTPUT_MAX / 4 * 3 : TOOL_OUTPUT_MAX, &outcome, err) < 0)
        return -1;
    if (!base64)
        return show_text(call, data, err);
    add_base64(&call->text, data);
    if (data->dropped)
        tell_cut(call, "the file has more bytes", data->size);
    return 0;
}

static int decode_base64(const char *text, struct buffer *out, struct error *err)
{
    struct base64_decode_ctx context;
    size_t size = BASE64_DECODE_LENGTH(strlen(text));
    char *room = buffer_reserve(out, size);
    if (!room)
        return fail_memory(err);
    base64_decode_init(&context);
    if (!base64_decode_update(&context, &size, (uint8_t *)room, strlen(text), text) ||
        !base64_decode_final(&context))
        return fail(err, "the content is not base64 with its padding. Nothing was written");
    buffer_resize(out, size);
    return 0;
}

int tool_write_file(struct call *call, struct error *err)
{
    const char *path = json_text(call->arguments, "path", "");
    const char *text = json_text(call->arguments, "content", "");
    AUTO_BUFFER struct buffer content = {0};
    AUTO_OUTCOME struct call_outcome outcome = {0};
    if (!wants_base64(call))
        buffer_add_text(&content, text);
    else if (decode_base64(text, &content, err) < 0)
        return -1;
    char size[32];
    snprintf(size, sizeof size, "%zu", content.size);
    if (ask_init(call, (const char *[]){"write", path, size, NULL}, &content, TOOL_OUTPUT_MAX,
                 &outcome, err) < 0)
        return -1;
    buffer_printf(&call->text, "Wrote %s bytes to %s.", size, path);
    return 0;
}

static int show_answer(struct call *call, const char *const *words, const struct buffer *input,
                       const char *if_empty, struct error *err)
{
    AUTO_OUTCOME struct call_outcome outcome = {0};
    const struct scant_output *answer = &outcome.output[0];
    if (ask_init(call, words, input, TOOL_OUTPUT_MAX, &outcome, err) < 0)
        return -1;
    buffer_add(&call->text, answer->data, whole_lines(answer));
    if (answer->size == 0)
        buffer_add_text(&call->text, if_empty);
    if (answer->dropped)
        buffer_printf(&call->text, "[cut after %s. Ask for less]", text_size(TOOL_OUTPUT_MAX).text);
    return 0;
}

int tool_edit_file(struct call *call, struct error *err)
{
    AUTO_BUFFER struct buffer texts = {0};
    buffer_printf(&texts, "%s%c%s%c", json_text(call->arguments, "old_text", ""), '\0',
                  json_text(call->arguments, "new_text", ""), '\0');
    const char *words[] = {"edit", json_text(call->arguments, "path", ""),
                           json_flag(call->arguments, "replace_all") ? "all" : "one", NULL};
    return show_answer(call, words, &texts, "", err);
}

static const char *path_or_here(const struct call *call)
{
    const char *path = json_text(call->arguments, "path", "");
    return path[0] ? path : ".";
}

int tool_list_files(struct call *call, struct error *err)
{
    struct short_text depth = count_of(call, "depth", 1);
    return show_answer(call, (const char *[]){"list", path_or_here(call), depth.text, NULL}, NULL,
                       "The folder is empty.", err);
}

int tool_search(struct call *call, struct error *err)
{
    char flags[] = {json_flag(call->arguments, "ignore_case") ? 'i' : '-',
                    json_flag(call->arguments, "fixed") ? 'f' : '-', '\0'};
    const char *words[] = {"search",
                           path_or_here(call),
                           json_text(call->arguments, "pattern", ""),
                           json_text(call->arguments, "glob", ""),
                           flags,
                           NULL};
    return show_answer(call, words, NULL, "No line matches.", err);
}
