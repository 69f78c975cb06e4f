#include "plan/manifest_text.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "plan/manifest.h"

#define BYTE_ORDER_MARK 0xfeff

struct encoding {
    size_t width; /* of a code unit */
    bool big_endian;
};

void manifest_text_free(struct manifest_text *file)
{
    buffer_free(&file->text);
}

int manifest_text_blame(const struct manifest_text *file, const char *at, struct error *err)
{
    size_t line = 1, column = 1;
    for (const char *here = buffer_text(&file->text); here < at && *here; here++) {
        if (*here == '\n' || (*here == '\r' && here[1] != '\n')) {
            line++;
            column = 1;
        } else if ((*here & 0xc0) != 0x80) {
            column++;
        }
    }
    return fail_within(err, "%s:%zu:%zu", file->path, line, column);
}

static uint32_t unit_at(const char *data, struct encoding encoding)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.width; i++)
        unit = unit << 8 | (unsigned char)data[encoding.big_endian ? i : encoding.width - 1 - i];
    return unit;
}

/* JSON starts with a mark or with an ASCII character, and each encoding spells those its own way.
 */
static struct encoding detect(const struct buffer *raw)
{
    static const struct encoding wide[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < sizeof wide / sizeof *wide; i++) {
        uint32_t first = raw->size >= wide[i].width ? unit_at(raw->data, wide[i]) : 0;
        if (first == BYTE_ORDER_MARK || (first > 0 && first < 0x80))
            return wide[i];
    }
    return (struct encoding){1, false};
}

/* The length of the well-formed character at `data`, or 0. */
static size_t decode(const char *data, size_t size, struct encoding encoding, uint32_t *character)
{
    if (encoding.width == 1)
        return text_decode(data, size, character);
    if (size < encoding.width)
        return 0;
    *character = unit_at(data, encoding);
    if (*character < 0xd800 || *character > 0xdfff)
        return *character <= 0x10ffff ? encoding.width : 0;
    uint32_t low = encoding.width == 2 && size >= 4 ? unit_at(data + 2, encoding) : 0;
    if (*character >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return 0;
    *character = 0x10000 + ((*character - 0xd800) << 10) + (low - 0xdc00);
    return 4;
}

static void add_character(struct buffer *out, uint32_t character)
{
    static const unsigned char first[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned char bytes[4];
    size_t more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    for (size_t i = more; i > 0; i--, character >>= 6)
        bytes[i] = 0x80 | (character & 0x3f);
    bytes[0] = (unsigned char)(first[more] | character);
    buffer_add(out, bytes, more + 1);
}

/* cJSON would silently end a string at an escaped NUL. */
static const char *find_escaped_nul(const char *text)
{
    for (; (text = strchr(text, '\\')) && text[1]; text += 2)
        if (text_starts_with(text, "\\u0000"))
            return text;
    return NULL;
}

int manifest_text_read(struct manifest_text *file, const char *path, struct error *err)
{
    *file = (struct manifest_text){.path = path};
    AUTO_BUFFER struct buffer raw = {0};
    if (file_read(AT_FDCWD, path, MANIFEST_SIZE_MAX, &raw, err) < 0)
        return -1;
    struct encoding encoding = detect(&raw);
    for (size_t at = 0, length; at < raw.size; at += length) {
        uint32_t character = 0;
        length = decode(raw.data + at, raw.size - at, encoding, &character);
        if (length == 0 || character == 0) {
            error_set(err, length ? "there is a NUL here. Remove it"
                                  : "this is not valid Unicode. Save the file as UTF-8");
            return manifest_text_blame(file, buffer_text(&file->text) + file->text.size, err);
        }
        if (character != BYTE_ORDER_MARK || file->text.size > 0)
            add_character(&file->text, character);
    }
    if (file->text.failed)
        return fail_memory(err);
    const char *nul = find_escaped_nul(buffer_text(&file->text));
    if (!nul)
        return 0;
    error_set(err, "no need can hold a NUL. Remove the \\u0000");
    return manifest_text_blame(file, nul, err);
}
