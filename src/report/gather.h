/* Makes a run's report from its record, its log and its stage. The report is one JSON object, given
 * in docs/audit.md, from which every format is printed. Its size is bounded, however long the log
 * is. Nearly all text in it is the guest's, and is not escaped. */
#pragma once

#include <string.h>

#include "base/json.h"
#include "record/record.h"

#define REPORT_VERSION 1
#define REPORT_ROWS_MAX 1000   /* in each list */
#define REPORT_TEXT_MAX 2048   /* bytes of one text */
#define REPORT_ALIKE_MAX 25    /* findings of one rule and level */
#define REPORT_EVIDENCE_MAX 16 /* lines for one finding */
#define REPORT_ACTS_MAX 200    /* of one finding */

/* With `with_diff` it also has "diff", if the stage is still there. */
cJSON *report_make(const struct record *record, bool with_diff, struct error *err);

static inline cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static inline bool member_is(const cJSON *object, const char *key, const char *text)
{
    return strcmp(json_text(object, key, ""), text) == 0;
}

static inline cJSON *first_of(const cJSON *object, const char *key)
{
    return member(object, key) ? member(object, key)->child : NULL;
}

/* What comes from a fleet may be forged, so no item of a list is taken to be text. */
static inline const char *text_of(const cJSON *item)
{
    return cJSON_IsString(item) ? item->valuestring : "";
}

#define EACH(item, object, key)                                                                    \
    for (cJSON *item = first_of(object, key); item; item = item->next) // NOLINT(*-parentheses)

/* Adds a text to a list of them, unless it is there. Returns false if the list has `most` others.
 */
bool report_add_once(cJSON *list, const char *text, size_t most);
/* Adds a path, a URL's path or a command without what differs between runs and versions. */
void report_add_steady(struct buffer *out, const char *text);

/* The number of the program that an event or a row names, or 0. */
static inline uint32_t program_of(const cJSON *object)
{
    return (uint32_t)json_number(object, "program", 0);
}
