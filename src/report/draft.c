#include "report/draft.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

struct memo *draft_memo(struct draft *draft, bool make, const char *format, ...)
{
    char *key;
    va_list list;
    va_start(list, format);
    int size = vasprintf(&key, format, list);
    va_end(list);
    if (size < 0) {
        draft->failed = true;
        return NULL;
    }
    uint64_t hash = table_hash_bytes(draft->seed, key, (size_t)size);
    free(key);
    struct table_link *link = table_find(&draft->memos, hash, NULL);
    if (link || !make)
        return link ? CONTAINER_OF(link, struct memo, link) : NULL;
    struct memo *memo = calloc(1, sizeof *memo);
    if (memo)
        table_add(&draft->memos, &memo->link, hash);
    draft->failed |= !memo;
    return memo;
}

void draft_increase(cJSON *object, const char *key, double by)
{
    cJSON *number = member(object, key);
    if (number)
        cJSON_SetNumberHelper(number, number->valuedouble + by);
    else
        json_set_number(object, key, by);
}

void draft_omit(struct draft *draft, const char *list, double count)
{
    if (count > 0)
        draft_increase(member(draft->report, "omitted"), list, count);
}

void draft_set_program(cJSON *row, uint32_t program)
{
    json_set(row, "program", program ? cJSON_CreateNumber(program) : cJSON_CreateNull());
}

/* Counting a list walks it, so one that has been full once is not counted again. */
cJSON *draft_add_row(struct draft *draft, const char *list, uint32_t program)
{
    cJSON *rows = member(draft->report, list);
    if (member(member(draft->report, "omitted"), list) ||
        cJSON_GetArraySize(rows) == REPORT_ROWS_MAX) {
        draft_omit(draft, list, 1);
        return NULL;
    }
    cJSON *row = cJSON_CreateObject();
    draft->failed |= !cJSON_AddItemToArray(rows, row) || !json_set_number(row, "at", draft->now);
    draft_set_program(row, program);
    return row;
}

cJSON *draft_count_row(struct draft *draft, const char *list, uint32_t program, const char *key)
{
    struct memo *memo = draft_memo(draft, false, "%s %u %s", list, program, key);
    cJSON *fresh = memo ? NULL : draft_add_row(draft, list, program);
    if (fresh && (memo = draft_memo(draft, true, "%s %u %s", list, program, key)))
        memo->row = fresh;
    if (memo)
        draft_increase(memo->row, "count", 1);
    return fresh;
}

void draft_note(struct draft *draft, const char *format, ...)
{
    char text[REPORT_TEXT_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    draft->failed |=
        !cJSON_AddItemToArray(member(draft->report, "notes"), json_bytes(text, strlen(text)));
}

void draft_incomplete(struct draft *draft, const char *format, ...)
{
    char text[REPORT_TEXT_MAX];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    report_add_once(member(draft->report, "incomplete"), text, REPORT_EVIDENCE_MAX);
}

cJSON *draft_text(const char *text, size_t most)
{
    size_t size = strnlen(text, most);
    if (!text[size])
        return json_bytes(text, size);
    while (size > 0 && (text[size] & 0xc0) == 0x80)
        size--;
    AUTO_BUFFER struct buffer cut = {0};
    buffer_printf(&cut, "%.*s...", (int)size, text);
    return cut.failed ? NULL : json_bytes(cut.data, cut.size);
}

void draft_copy(struct draft *draft, cJSON *row, const cJSON *event, const char *const *keys)
{
    for (; row && *keys; keys++) {
        const cJSON *value = member(event, *keys);
        draft->failed |=
            !json_set(row, *keys,
                      cJSON_IsString(value) ? draft_text(value->valuestring, REPORT_TEXT_MAX)
                      : value               ? cJSON_Duplicate(value, true)
                                            : cJSON_CreateNull()) ||
            !json_copy_exact(row, event, *keys, 2 * REPORT_TEXT_MAX);
    }
}
