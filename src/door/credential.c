#include "door/credential.h"

#include <ctype.h>
#include <nettle/base64.h>
#include <string.h>

#include "base/memory.h"
#include "plan/door_secret.h"

#define ENCODED_MIN 8 /* a shorter piece of base64 would turn up in replies by chance */

static void add_spelling(struct strings *spellings, const struct buffer *text)
{
    if (text->failed)
        spellings->failed = true;
    else if (text->size > 0 && !strings_has(spellings, text->data))
        strings_add(spellings, text->data);
}

static void add_base64(struct buffer *out, const char *data, size_t size)
{
    char *end = buffer_reserve(out, BASE64_ENCODE_RAW_LENGTH(size));
    if (!end)
        return;
    base64_encode_raw(end, size, (const uint8_t *)data);
    buffer_resize(out, out->size + BASE64_ENCODE_RAW_LENGTH(size));
}

/* Inside longer text, a secret's base64 has one of three forms. Each is that of its whole groups of
 * three bytes, from the first, second or third byte on. */
static void spell_base64(struct strings *spellings, const char *secret)
{
    for (size_t skip = 0; skip < 3; skip++) {
        AUTO_BUFFER struct buffer text = {0};
        add_base64(&text, secret + skip, (strlen(secret) - skip) / 3 * 3);
        if (text.size < ENCODED_MIN)
            continue;
        add_spelling(spellings, &text);
        for (char *at = text.data; (at = strpbrk(at, "+/"));)
            *at = *at == '+' ? '-' : '_';
        add_spelling(spellings, &text);
    }
}

static void spell_escaped(struct strings *spellings, const char *secret)
{
    AUTO_BUFFER struct buffer plain = {0}, json = {0}, slashed = {0};
    AUTO_BUFFER struct buffer upper = {0}, lower = {0}, path = {0};
    for (const char *at = secret; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        bool unreserved = isalnum(byte) || strchr("-._~", byte);
        buffer_add(&plain, at, 1);
        buffer_printf(&json, "%s%c", strchr("\"\\", byte) ? "\\" : "", byte);
        buffer_printf(&slashed, "%s%c", strchr("\"\\/", byte) ? "\\" : "", byte);
        buffer_printf(&upper, unreserved ? "%c" : "%%%02X", byte);
        buffer_printf(&lower, unreserved ? "%c" : "%%%02x", byte);
        buffer_printf(&path, unreserved || byte == '/' ? "%c" : "%%%02X", byte);
    }
    const struct buffer *all[] = {&plain, &json, &slashed, &upper, &lower, &path};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        add_spelling(spellings, all[i]);
}

struct credential *credential_make(const struct door *door, const char *secret,
                                   const struct credential *previous)
{
    struct credential *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->references = 1;
    AUTO_BUFFER struct buffer login = {0}, value = {0}, core = {0};
    buffer_printf(&login, "%s%s%s", door->user, door->user[0] ? ":" : "", secret);
    if (door_is_basic(door))
        add_base64(&value, buffer_text(&login), login.size);
    else
        buffer_add_text(&value, secret);
    buffer_printf(&made->header, "%s: %s%s%s", door->header, door->scheme,
                  door->scheme[0] ? " " : "", buffer_text(&value));
    add_spelling(&made->spellings, &value);

    buffer_add_text(&core, door_secret_core(door, secret));
    if (door_is_basic(door) && core.size > DOOR_SECRET_MIN && core.data[core.size - 1] == ':')
        buffer_resize(&core, core.size - 1); /* a token as the user, with no password */
    if (core.size >= DOOR_SECRET_MIN) {
        spell_escaped(&made->spellings, core.data);
        spell_base64(&made->spellings, core.data);
    }
    made->own = made->spellings.count;
    for (size_t i = 0; previous && i < previous->own; i++)
        strings_add(&made->spellings, previous->spellings.items[i]);
    if (!login.failed && !core.failed && !made->header.failed && !made->spellings.failed)
        return made;
    credential_release(made);
    return NULL;
}

struct credential *credential_hold(struct credential *credential)
{
    if (credential)
        credential->references++;
    return credential;
}

void credential_release(struct credential *credential)
{
    if (!credential || atomic_fetch_sub(&credential->references, 1) > 1)
        return;
    buffer_free(&credential->header);
    strings_free(&credential->spellings);
    free(credential);
}
