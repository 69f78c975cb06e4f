#include "plan/manifest.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "plan/draft.h"
#include "plan/manifest_text.h"

#define GAPS " \t\r\n"

enum shape {
    SHAPE_FLAG,
    SHAPE_TEXT,
    SHAPE_COUNT,
    SHAPE_LIST,
};

static const struct {
    const char *type, *wanted;
} shapes[] = {
    [SHAPE_FLAG] = {"boolean", "true or false"},
    [SHAPE_TEXT] = {"string", "a string in double quotes"},
    [SHAPE_COUNT] = {"integer", "a whole number"},
    [SHAPE_LIST] = {"array", "a list of strings, such as [\"one\", \"two\"]"},
};

static enum shape shape_of(const struct option_spec *need)
{
    if (need_is_list(need))
        return SHAPE_LIST;
    return !need->value ? SHAPE_FLAG : strcmp(need->value, "N") == 0 ? SHAPE_COUNT : SHAPE_TEXT;
}

/* One manifest cannot name another. */
static bool is_key(const struct option_spec *need)
{
    return need->detail != NULL;
}

static const struct option_spec *find_need(const char *key, struct error *err)
{
    const char *near = NULL;
    int best = 0;
    for (const struct option_spec *need = plan_options; need->name; need++) {
        if (is_key(need) && strcmp(need->name, key) == 0)
            return need;
        int distance = is_key(need) ? text_nearness(key + strspn(key, "-"), need->name) : -1;
        if (distance >= 0 && (!near || distance < best)) {
            near = need->name;
            best = distance;
        }
    }
    if (near)
        error_set(err, "unknown key \"%s\". Did you mean \"%s\"?", key, near);
    else
        error_set(err, "unknown key \"%s\". `scant reach --schema` lists the keys", key);
    return NULL;
}

/* cJSON keeps no positions. In text that it has accepted, the next key or value starts after the
 * punctuation, and cJSON itself says where that one ends. */
static const char *next_token(const char *at)
{
    at += strspn(at, GAPS);
    return *at ? at + 1 + strspn(at + 1, GAPS) : at;
}

static const char *after_value(const char *at)
{
    const char *end = at;
    cJSON_Delete(cJSON_ParseWithOpts(at, &end, false));
    return end;
}

struct reader {
    struct plan *plan;
    const struct manifest_text *file;
    const char *base;
    struct strings *flags; /* in the place of the plan */
};

static int put(const struct reader *reader, const char *name, const char *value, struct error *err)
{
    if (reader->plan)
        return plan_set(reader->plan, name, value, reader->base, err);
    strings_printf(reader->flags, "--%s%s%s", name, need_named(name)->value ? "=" : "", value);
    return reader->flags->failed ? fail_memory(err) : 0;
}

/* The plan keeps a tool as it was named, so one that is a relative path is made whole here. */
static int set_text(const struct reader *reader, const struct option_spec *need, const char *text,
                    struct error *err)
{
    AUTO_BUFFER struct buffer value = {0};
    if (strcmp(need->name, "tool") == 0 && text[0] != '/' && strchr(text, '/'))
        buffer_printf(&value, "%s/", reader->base);
    buffer_add_text(&value, text);
    return value.failed ? fail_memory(err) : put(reader, need->name, value.data, err);
}

static int set_value(const struct reader *reader, const struct option_spec *need, enum shape shape,
                     const cJSON *value, struct error *err)
{
    if (shape == SHAPE_FLAG && cJSON_IsBool(value)) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", cJSON_IsTrue(value) ? "" : "no-", need->name);
        return need_named(name) ? put(reader, name, "", err) : 0;
    }
    if (shape == SHAPE_TEXT && cJSON_IsString(value))
        return set_text(reader, need, value->valuestring, err);
    if (shape == SHAPE_COUNT && cJSON_IsNumber(value)) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.17g", value->valuedouble);
        return put(reader, need->name, digits, err);
    }
    return fail(err, "%s\"%s\" must be %s", shape == shape_of(need) ? "" : "each item of ",
                need->name, shapes[shape].wanted);
}

/* `at` is where the member's key starts, and is moved to the place of any error. */
static int read_member(const struct reader *reader, const cJSON *member, const char **at,
                       struct error *err)
{
    if (strcmp(member->string, "$schema") == 0)
        return cJSON_IsString(member) ? 0 : fail(err, "\"$schema\" must be a string");
    if (strcmp(member->string, "version") == 0)
        return cJSON_IsNumber(member)
                   ? 0
                   : fail(err, "\"version\" must be the number %d", MANIFEST_VERSION);
    const struct option_spec *need = find_need(member->string, err);
    if (!need)
        return -1;
    *at = next_token(after_value(*at));
    if (shape_of(need) != SHAPE_LIST || !cJSON_IsArray(member))
        return set_value(reader, need, shape_of(need), member, err);
    for (const cJSON *item = member->child; item; item = item->next) {
        *at = next_token(item == member->child ? *at : after_value(*at));
        if (set_value(reader, need, SHAPE_TEXT, item, err) < 0)
            return -1;
    }
    return 0;
}

static int read_members(const struct reader *reader, const cJSON *json, struct error *err)
{
    const char *end = reader->file ? buffer_text(&reader->file->text) : "";
    for (const cJSON *member = json->child; member; member = member->next) {
        const char *key = next_token(end), *place = key;
        int result = cJSON_GetObjectItemCaseSensitive(json, member->string) == member
                         ? read_member(reader, member, &place, err)
                         : fail(err, "\"%s\" is given twice. Keep one", member->string);
        if (result < 0)
            return reader->file ? manifest_text_blame(reader->file, place, err) : -1;
        end = after_value(next_token(after_value(key)));
    }
    return 0;
}

/* cJSON stops at the fault, or one character after it. */
static const char *syntax_advice(const char *text, const char *stop)
{
    const char *before = stop;
    while (before > text && strchr(GAPS "]}", before[-1]))
        before--;
    if (!*stop && (before == text || before[-1] != ','))
        return "it ends too soon. Look for a missing bracket or quote";
    if (before > text && before[-1] == ',' && strchr("]}" GAPS, *stop))
        return "remove the comma after the last item";
    if (*stop == '/' || *stop == '#')
        return "it cannot have comments. Remove this one";
    if (*stop == '`')
        return "remove the Markdown fence";
    return "look here for a missing comma, or text that is not in plain double quotes";
}

static cJSON *parse(const struct manifest_text *file, struct error *err)
{
    const char *text = buffer_text(&file->text), *start = text + strspn(text, GAPS), *stop = start;
    AUTO_JSON cJSON *json = cJSON_ParseWithOpts(text, &stop, true);
    double version = json_number(json, "version", MANIFEST_VERSION);
    if (!*start)
        error_set(err, "the manifest is empty. `scant reach --emit` writes one from flags");
    else if (!json)
        error_set(err, "this is not valid JSON: %s", syntax_advice(text, stop));
    else if (!cJSON_IsObject(json))
        error_set(err, "a manifest is an object, such as {\"version\": 1, \"tool\": [\"git\"]}");
    else if (version != MANIFEST_VERSION)
        error_set(err, "the manifest has version %g, and this scant reads version %d", version,
                  MANIFEST_VERSION);
    else
        return take_pointer(&json);
    manifest_text_blame(file, json ? start : stop, err);
    return NULL;
}

static int load(struct plan *plan, struct strings *flags, const char *path, struct error *err)
{
    AUTO_MANIFEST_TEXT struct manifest_text file = {0};
    if (manifest_text_read(&file, path, MANIFEST_SIZE_MAX, err) < 0)
        return -1;
    AUTO_JSON cJSON *json = parse(&file, err);
    if (!json)
        return -1;
    AUTO_FREE char *copy = strdup(path);
    AUTO_FREE char *base = copy ? realpath(dirname(copy), NULL) : NULL;
    if (!base)
        return fail_errno(err, "find the folder of %s", path);
    return read_members(&(struct reader){plan, &file, base, flags}, json, err);
}

int manifest_load(struct plan *plan, const char *path, struct error *err)
{
    return load(plan, NULL, path, err);
}

int manifest_load_flags(const char *path, struct strings *flags, struct error *err)
{
    return load(NULL, flags, path, err);
}

int manifest_to_flags(const cJSON *manifest, struct strings *flags, struct error *err)
{
    if (!cJSON_IsObject(manifest))
        return fail(err, "needs are an object, such as {\"tool\": [\"git\"]}");
    return read_members(&(struct reader){.base = ".", .flags = flags}, manifest, err);
}

static bool add_given(cJSON *json, const struct option_spec *need, const char *value)
{
    enum shape shape = shape_of(need);
    if (shape == SHAPE_FLAG)
        return json_set(json, need->name, cJSON_CreateTrue());
    if (shape == SHAPE_COUNT)
        return json_set_number(json, need->name, strtod(value, NULL));
    if (shape == SHAPE_TEXT)
        return json_set(json, need->name, json_bytes(value, strlen(value)));
    cJSON *list = cJSON_GetObjectItemCaseSensitive(json, need->name);
    return cJSON_AddItemToArray(list ? list : cJSON_AddArrayToObject(json, need->name),
                                json_bytes(value, strlen(value)));
}

cJSON *manifest_from_arguments(const struct arguments *arguments)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    if (!json_set_number(json, "version", MANIFEST_VERSION))
        return NULL;
    for (const struct option_spec *need = plan_options; need->name; need++)
        for (size_t i = 0; i < arguments->option_count; i++)
            if (arguments->options[i].spec == need && is_key(need) &&
                !add_given(json, need, arguments->options[i].value))
                return NULL;
    return take_pointer(&json);
}

static cJSON *add_property(cJSON *properties, const char *key, enum shape shape)
{
    cJSON *property = cJSON_AddObjectToObject(properties, key);
    bool added = json_set_text(property, "type", shapes[shape].type) &&
                 (shape != SHAPE_LIST ||
                  json_set_text(cJSON_AddObjectToObject(property, "items"), "type", "string"));
    return added ? property : NULL;
}

cJSON *manifest_schema(void)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    cJSON *properties = NULL;
    if (!json_set_text(json, "$schema", "https://json-schema.org/draft/2020-12/schema") ||
        !json_set_text(json, "title", "scant manifest") || !json_set_text(json, "type", "object") ||
        !cJSON_AddFalseToObject(json, "additionalProperties") ||
        !(properties = cJSON_AddObjectToObject(json, "properties")) ||
        !add_property(properties, "$schema", SHAPE_TEXT) ||
        !json_set_number(add_property(properties, "version", SHAPE_COUNT), "const",
                         MANIFEST_VERSION))
        return NULL;
    for (const struct option_spec *need = plan_options; need->name; need++)
        if (is_key(need) && !add_property(properties, need->name, shape_of(need)))
            return NULL;
    return take_pointer(&json);
}
