#include <string.h>
#include <yaml.h>

#include "audit/read.h"
#include "base/memory.h"

struct tree {
    cJSON *open[READ_DEPTH_MAX];
    char *key; /* that waits for its value */
    int key_line;
    size_t depth;
};

static void merge(cJSON *into, cJSON *from)
{
    for (cJSON *item; (item = from->child);) {
        cJSON *there = read_member(into, cJSON_DetachItemViaPointer(from, item)->string);
        if (cJSON_IsObject(there) && cJSON_IsObject(item))
            merge(there, item);
        else
            json_set(into, item->string, cJSON_Duplicate(item, true));
        cJSON_Delete(item);
    }
}

/* Takes `value`. */
static int attach(struct tree *tree, cJSON *value, int line, struct error *err)
{
    AUTO_JSON cJSON *owned = value;
    AUTO_FREE char *key = take_pointer(&tree->key);
    cJSON *parent = tree->open[tree->depth - 1];
    if (!value)
        return fail_memory(err);
    value->valueint = key ? tree->key_line : line;
    if (cJSON_IsArray(parent))
        return cJSON_AddItemToArray(parent, take_pointer(&owned)) ? 0 : -1;
    if (key)
        return json_set(parent, key, take_pointer(&owned)) ? 0 : fail_memory(err);
    if (!cJSON_IsString(value))
        return fail(err, "a key must be plain text");
    tree->key = take_pointer(&value->valuestring);
    tree->key_line = line;
    return 0;
}

static int take(struct tree *tree, const yaml_event_t *event, struct error *err)
{
    int line = (int)event->start_mark.line + 1;
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        if (strlen((const char *)event->data.scalar.value) != event->data.scalar.length)
            return fail(err, "a text has a NUL in it");
        return attach(tree, cJSON_CreateString((const char *)event->data.scalar.value), line, err);
    case YAML_ALIAS_EVENT:
        return fail(err, "scant follows no alias. Write the value out");
    case YAML_MAPPING_START_EVENT:
    case YAML_SEQUENCE_START_EVENT:
        if (tree->depth == READ_DEPTH_MAX)
            return fail(err, "it is nested more than %d deep", READ_DEPTH_MAX);
        tree->open[tree->depth] =
            event->type == YAML_MAPPING_START_EVENT ? cJSON_CreateObject() : cJSON_CreateArray();
        if (attach(tree, tree->open[tree->depth], line, err) < 0)
            return -1;
        tree->depth++;
        return 0;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        tree->depth--;
        return 0;
    default:
        return 0;
    }
}

cJSON *read_yaml(const char *text, struct error *err)
{
    AUTO_JSON cJSON *documents = cJSON_CreateArray();
    struct tree tree = {{documents}, .depth = 1};
    yaml_parser_t parser;
    int result = documents && yaml_parser_initialize(&parser) ? 0 : fail_memory(err);
    if (result < 0)
        return NULL;
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    for (bool is_over = false; result == 0 && !is_over;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            result = fail(err, "line %zu: %s", parser.problem_mark.line + 1,
                          parser.problem ? parser.problem : "out of memory");
            break;
        }
        if (take(&tree, &event, err) < 0)
            result = fail_within(err, "line %zu", event.start_mark.line + 1);
        is_over = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    free(tree.key);
    if (result < 0)
        return NULL;
    cJSON *first = documents->child ? cJSON_DetachItemViaPointer(documents, documents->child)
                                    : cJSON_CreateObject();
    for (cJSON *next = documents->child; next; next = next->next)
        if (cJSON_IsObject(first) && cJSON_IsObject(next))
            merge(first, next);
    return first;
}
