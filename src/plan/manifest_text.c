#include "plan/manifest_text.h"

#include <fcntl.h>
#include <iconv.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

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

/* JSON starts with a mark or with an ASCII character, so its zero bytes tell its encoding. */
static const char *encoding_of(const struct buffer *raw)
{
    unsigned char start[4] = {1, 1, 1, 1};
    memcpy(start, buffer_text(raw), min_u64(raw->size, sizeof start));
    if (!start[0] || start[0] == 0xfe)
        return start[1] ? "UTF-16BE" : "UTF-32BE";
    if (!start[1] || start[0] == 0xff)
        return start[2] || start[3] ? "UTF-16LE" : "UTF-32LE";
    return "UTF-8";
}

/* cJSON would silently end a string at an escaped NUL. */
static const char *find_escaped_nul(const char *text)
{
    for (; (text = strchr(text, '\\')) && text[1]; text += 2)
        if (text_starts_with(text, "\\u0000"))
            return text;
    return NULL;
}

int manifest_text_read(struct manifest_text *file, const char *path, size_t limit,
                       struct error *err)
{
    *file = (struct manifest_text){.path = path};
    AUTO_BUFFER struct buffer raw = {0};
    if (file_read(AT_FDCWD, path, limit, &raw, err) < 0)
        return -1;
    size_t room = 2 * raw.size + 1;
    char *in = raw.data, *out = buffer_reserve(&file->text, room);
    iconv_t converter = out ? iconv_open("UTF-8", encoding_of(&raw)) : (iconv_t)-1;
    if (converter == (iconv_t)-1)
        return fail_errno(err, "read %s as %s", path, encoding_of(&raw));
    iconv(converter, &in, &raw.size, &out, &room);
    iconv_close(converter);
    buffer_resize(&file->text, (size_t)(out - file->text.data));
    if (text_starts_with(file->text.data, BYTE_ORDER_MARK))
        buffer_drop_front(&file->text, strlen(BYTE_ORDER_MARK));
    bool has_nul = strlen(file->text.data) < file->text.size;
    if (has_nul || raw.size > 0) {
        error_set(err, has_nul ? "there is a NUL here. Remove it"
                               : "this is not valid Unicode. Save the file as UTF-8");
        return manifest_text_blame(file, file->text.data + file->text.size, err);
    }
    const char *nul = find_escaped_nul(buffer_text(&file->text));
    if (!nul)
        return 0;
    error_set(err, "no need can hold a NUL. Remove the \\u0000");
    return manifest_text_blame(file, nul, err);
}
