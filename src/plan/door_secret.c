#include "plan/door_secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *door_secret_core(const struct door *door, const char *value)
{
    const char *colon = door_is_basic(door) && !door->user[0] ? strchr(value, ':') : NULL;
    /* Some services take the token as the user, with no password. */
    return colon && colon[1] ? colon + 1 : value;
}

int door_secret_accept(const struct door *door, char value[DOOR_SECRET_SIZE], const char *text,
                       size_t size, struct error *err)
{
    size_t start = text_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    while (start < size && isspace((unsigned char)text[start]))
        start++;
    while (size > start && isspace((unsigned char)text[size - 1]))
        size--;
    if (size - start >= DOOR_SECRET_SIZE)
        return fail(err, "the secret is longer than %d bytes", DOOR_SECRET_SIZE - 1);
    for (size_t i = start; i < size; i++)
        if (iscntrl((unsigned char)text[i]))
            return fail(err, "the secret has several lines or a control character. Give only the "
                             "token, as UTF-8");
    char trimmed[DOOR_SECRET_SIZE];
    text_copy(trimmed, size - start + 1, text + start);
    if (strlen(door_secret_core(door, trimmed)) < DOOR_SECRET_MIN)
        return fail(err, "the secret is shorter than %d bytes", DOOR_SECRET_MIN);
    if (door_is_basic(door) && !door->user[0] && !strchr(trimmed, ':'))
        return fail(err, "a Basic secret is USER:PASSWORD. If it is a token, add user=NAME");
    text_copy(value, DOOR_SECRET_SIZE, trimmed);
    return 0;
}

int door_secret_load(struct door_entry *entry, struct error *err)
{
    struct door_secret *secret = &entry->secret;
    AUTO_BUFFER struct buffer text = {0};
    if (secret->source == DOOR_FROM_SETTINGS)
        buffer_add_text(&text, secret->value);
    secret->value[0] = '\0';
    const char *set = secret->source == DOOR_FROM_VARIABLE ? getenv(secret->from) : NULL;
    if (set)
        buffer_add_text(&text, set);
    if (secret->source == DOOR_FROM_FILE &&
        file_read(AT_FDCWD, secret->from, DOOR_SECRET_SIZE + 2, &text, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (text.size && door_secret_accept(&entry->door, secret->value, text.data, text.size, err) < 0)
        return fail_within(err, "%s", secret->from);
    return text.failed ? fail_memory(err) : 0;
}

int door_secret_check_pair(const struct door *first, const char *one, const struct door *second,
                           const char *other, struct error *err)
{
    if (!one[0] || strcmp(door_secret_core(first, one), door_secret_core(second, other)) != 0)
        return 0;
    AUTO_BUFFER struct buffer here = {0}, there = {0};
    door_format_origin(&here, first);
    door_format_origin(&there, second);
    if (!here.failed && strcmp(buffer_text(&here), buffer_text(&there)) == 0)
        return 0;
    return fail(err,
                "the doors to %s and %s have the same secret, so either service could act as you "
                "at the other. Give each its own",
                buffer_text(&here), buffer_text(&there));
}

int door_secret_check_outside(const struct plan *plan, const struct door_entry *entry,
                              const char *value, struct error *err)
{
    const struct door_secret *secret = &entry->secret;
    if (secret->source == DOOR_FROM_FILE && path_is_within(secret->from, plan->workspace))
        return fail(err, "the secret-file %s is in the workspace. Move it outside", secret->from);
    for (size_t i = 0; secret->source == DOOR_FROM_FILE && i < plan->mounts.count; i += 2)
        if (path_is_within(secret->from, plan->mounts.items[i]))
            return fail(err, "the secret-file %s is in a folder of --mount. Move it outside",
                        secret->from);
    for (size_t i = 0; i < plan->environment.count; i++) {
        const char *assignment = plan->environment.items[i], *sign = strchr(assignment, '=');
        if (sign && strstr(sign, door_secret_core(&entry->door, value)))
            return fail(err,
                        "--env %.*s would give the guest the secret of the door to %s. Leave it "
                        "out: the guest gets a placeholder",
                        (int)(sign - assignment), assignment, entry->door.at.host);
    }
    return 0;
}

const char *door_source_text(enum door_source source)
{
    static const char *const names[] = {"none", "variable", "file", "command", "settings"};
    return names[source];
}
