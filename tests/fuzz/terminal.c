/* Guest text on its way to a terminal: the filter, and the escaping for messages and for JSON. The
 * input is the text. */
#include "fuzz.h"

#include "base/json.h"
#include "base/text.h"
#include "terminal/filter.h"

/* Returns the length of the sequence after an ESC. None may start a string or ask anything. */
static size_t check_sequence(const char *text)
{
    if (text[0] != '[') {
        size_t length = text[0] == '(' ? 2 : 1;
        require(text[length - 1] && strchr(length == 2 ? "B0" : "78=>DEHM", text[length - 1]));
        return length;
    }
    bool private = text[1] == '?';
    size_t end = 1 + private + strspn(text + 1 + private, "0123456789;:");
    if (!private && text_starts_with(text + end, " q"))
        return end + 2;
    require(text[end] >= '@' && text[end] <= 'z');
    require(private ? !!strchr("hl", text[end]) : !strchr("cinptxy", text[end]));
    return end + 1;
}

static void check_shown(const struct buffer *shown)
{
    for (size_t at = 0; at < shown->size;) {
        uint32_t c;
        size_t length = text_decode(shown->data + at, shown->size - at, &c);
        require(length > 0);
        at += length;
        if (c == '\033')
            at += check_sequence(shown->data + at);
        else
            require((c >= '\a' && c <= '\r') || (c >= ' ' && c < 0x7f) || c > 0x9f);
    }
}

static void filter_in_pieces(struct input text, size_t piece, struct buffer *shown)
{
    struct filter filter = {.rows = 24};
    AUTO_BUFFER struct buffer answers = {0};
    while (text.size > 0) {
        struct input part = input_part(&text, piece);
        filter_feed(&filter, (const char *)part.data, part.size, shown, &answers);
    }
    filter_restore(&filter, shown);
    /* Nothing that the guest chose is typed back. */
    require(strspn(buffer_text(&answers), "\033[?;1246Rc") == answers.size);
}

void fuzz_one(struct input *in)
{
    AUTO_BUFFER struct buffer whole = {0}, pieces = {0}, escaped = {0}, line = {0};
    filter_in_pieces(*in, SIZE_MAX, &whole);
    filter_in_pieces(*in, 1 + in->size % 5, &pieces);
    check_shown(&whole);
    require(strcmp(buffer_text(&whole), buffer_text(&pieces)) == 0);

    text_escape(&escaped, (const char *)in->data, in->size);
    require_harmless(escaped.data, escaped.size);
    AUTO_JSON cJSON *json = json_bytes((const char *)in->data, in->size);
    json_format(&line, json);
    require_harmless(line.data, line.size);
    AUTO_JSON cJSON *again = cJSON_Parse(buffer_text(&line));
    require(cJSON_Compare(json, again, true));
}
